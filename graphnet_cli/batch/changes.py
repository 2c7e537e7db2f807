"""`--changed-since`: the samples in which git sees a change."""

import os
import subprocess
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from graphnet_cli.batch.job import Task
from graphnet_cli.batch.selection import Selection
from graphnet_cli.diagnostics import Code, Finding, UsageError
from graphnet_cli.sample.discovery import Entry, original_of
from graphnet_cli.sample.folder import FORMAT_FILES, REQUIRED, is_sample


def select_changed(
    whole: Selection, ref: str, paths: Sequence[Path], originals: Path | None, task: Task, list_file: Path | None
) -> Selection:
    """Choose the samples whose verdict may differ from that at `ref`. Where git cannot tell, choose all."""
    roots = [*paths, *filter(None, [originals])]
    checkouts = set(map(_checkout_of, roots))
    changed = {file for checkout in checkouts for file in _changed_files(checkout, ref)}
    known = {file: is_here for checkout in checkouts for file, is_here in _known_files(checkout)}
    absent = {file.parent for file, is_here in known.items() if not is_here and file.name in REQUIRED}
    gone = {file.parent for file in changed if file.name in REQUIRED and not is_sample(file.parent)}
    whole = replace(whole, changed_since=ref, deleted=_names_below(paths, gone - absent))
    outside = {file.parent for file in changed if file.parent in absent and not is_sample(file.parent)}
    problem = Finding(Code.MISSING_FILE, f"it has changed since {ref}, but lies outside this sparse checkout")
    unseen = set() if whole.is_listed else {*_names_below(roots, outside)} - {entry.name for entry in whole.found}
    unchecked = [Entry(name, Path(), problem) for name in sorted(unseen)]

    has_changed, is_known = _touching(changed), _touching(set(known))
    sides = [[entry.path, original_of(entry, originals)] if originals else [entry.path] for entry in whole.found]
    settings = [*task.rules.files, *task.compiler_files, *filter(None, [list_file]), *_modules_beside(task, changed)]
    reasons = [f"{os.path.relpath(file)} has changed since {ref}" for file in settings if has_changed(file)]
    for root in roots:
        below = [path for side in sides for path in side if path.is_relative_to(root) and is_sample(path)]
        if below and not any(map(is_known, below)):
            reasons.append(f"git ignores the samples in {root}, and cannot see them change")
    if reasons:
        return replace(whole, chosen=[*whole.found, *unchecked], news=f"{reasons[0]}, so every sample is taken")
    chosen = [e for e, side in zip(whole.found, sides, strict=True) if e.problem or any(map(has_changed, side))]
    unconverted = [(label, path) for label, path in whole.unconverted if has_changed(path)]
    return replace(whole, chosen=[*chosen, *unchecked], unconverted=unconverted, is_listed=True)


def _touching(files: set[Path]) -> Callable[[Path], bool]:
    """Return a test of whether a file or a sample is among `files`, also by way of a link or a submodule."""
    folders = {file.parent for file in files}
    targets = files | {Path(os.path.realpath(file)) for file in files if file.is_symlink()}

    def is_touched(path: Path) -> bool:
        real = path.resolve()
        linked = (Path(os.path.realpath(real / name)) for name in FORMAT_FILES if (real / name).is_symlink())
        return real in folders or not targets.isdisjoint((real, *real.parents, *linked))

    return is_touched


def _modules_beside(task: Task, changed: set[Path]) -> Iterator[Path]:
    """Yield the changed Python files below a backend's folder, since the backend may import any of them."""
    modules = (file for file in sorted(changed) if file.suffix == ".py" and file.name not in FORMAT_FILES)
    return (file for file in modules if any(file.is_relative_to(backend.parent) for backend in task.compiler_files))


def _names_below(paths: Sequence[Path], folders: set[Path]) -> list[str]:
    roots = [path.resolve() for path in paths]
    return sorted(
        {each.relative_to(root).as_posix() for root in roots for each in folders if each.is_relative_to(root)}
    )


def _known_files(checkout: Path) -> Iterator[tuple[Path, bool]]:
    """Yield each file that git does not ignore, and whether it is checked out: git tags the others `S`."""
    lines = _git(checkout, "ls-files", "-t", "--cached", "--others", "--exclude-standard", "-z").split("\0")
    return ((checkout / line[2:], line[0] != "S") for line in lines if line)


def _checkout_of(folder: Path) -> Path:
    return Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n")).resolve()


def _changed_files(checkout: Path, ref: str) -> list[Path]:
    """List what differs from the merge base, committed or not. A renamed file counts under both its names."""
    try:
        base = _git(checkout, "merge-base", "--end-of-options", ref, "HEAD").strip()
    except UsageError as problem:
        if _git(checkout, "rev-parse", "--is-shallow-repository").strip() != "true":
            raise UsageError(f"{problem}; {ref} must name a commit that shares history with HEAD") from problem
        raise UsageError(
            f"--changed-since: {checkout} is a shallow clone, which lacks the commit where HEAD left {ref}; "
            "run `git fetch --unshallow` and fetch that branch, or give actions/checkout `fetch-depth: 0`"
        ) from problem
    names = _git(checkout, "diff", "--name-only", "--no-renames", "-z", base, "--")
    names += _git(checkout, "ls-files", "--others", "--exclude-standard", "-z")
    return [checkout / name for name in names.split("\0") if name]


def _git(folder: Path, *arguments: str) -> str:
    try:
        done = subprocess.run(["git", *arguments], cwd=folder, capture_output=True, check=False)
    except OSError as problem:
        raise UsageError(f"--changed-since needs git, which cannot be run: {problem.strerror}") from problem
    if done.returncode:
        said = " ".join(os.fsdecode(done.stderr).split()).removeprefix("fatal: ") or "it found nothing"
        raise UsageError(f"--changed-since: `git {arguments[0]}` failed in {folder}: {said}")
    return os.fsdecode(done.stdout)
