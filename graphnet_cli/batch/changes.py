"""`--changed-since`: the samples in which git sees a change."""

import os
import subprocess
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path

from graphnet_cli.batch.selection import Selection
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.sample.discovery import Entry, original_of
from graphnet_cli.sample.folder import FORMAT_FILES, REQUIRED, is_sample


def select_changed(
    whole: Selection, ref: str, paths: Sequence[Path], originals: Path | None, rules_files: Sequence[Path]
) -> Selection:
    checkouts = {_checkout_of(folder) for folder in (*paths, *filter(None, [originals]))}
    changed = {file for checkout in checkouts for file in _changed_files(checkout, ref)}
    whole = replace(whole, changed_since=ref, deleted=sorted(set(_deleted_samples(changed, paths))))
    targets = changed | {Path(os.path.realpath(file)) for file in changed if file.is_symlink()}
    if rules := next((file for file in rules_files if file in targets), None):
        return replace(whole, news=f"{os.path.relpath(rules)} has changed since {ref}, so every sample is taken")
    folders = {file.parent for file in changed}

    def has_changed(sample: Path) -> bool:
        """Also by way of a link. Of a submodule, git names only the folder."""
        real = sample.resolve()
        linked = (Path(os.path.realpath(real / name)) for name in FORMAT_FILES if (real / name).is_symlink())
        return real in folders or not targets.isdisjoint((real, *real.parents, *linked))

    def is_chosen(entry: Entry) -> bool:
        original = original_of(entry, originals) if originals else entry.path
        return bool(entry.problem) or any(map(has_changed, {entry.path, original}))

    return replace(whole, chosen=list(filter(is_chosen, whole.found)), is_listed=True)


def _deleted_samples(changed: set[Path], paths: Sequence[Path]) -> Iterator[str]:
    gone = {file.parent for file in changed if file.name in REQUIRED and not is_sample(file.parent)}
    for root in (path.resolve() for path in paths):
        yield from (folder.relative_to(root).as_posix() for folder in gone if folder.is_relative_to(root))


def _checkout_of(folder: Path) -> Path:
    return Path(_git(folder, "rev-parse", "--show-toplevel").removesuffix("\n")).resolve()


def _changed_files(checkout: Path, ref: str) -> list[Path]:
    """Committed or not. A file that was renamed counts under both its names."""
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
