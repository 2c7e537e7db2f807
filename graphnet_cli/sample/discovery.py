"""Find the samples below some paths, or the ones that a list names."""

from collections import deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from pathlib import Path

from graphnet_cli.diagnostics import Finding, UsageError
from graphnet_cli.options import OUTPUT_NAMES
from graphnet_cli.sample.folder import STATE_FOLDER, is_sample
from graphnet_cli.sample.lists import Root, read_list


@dataclass(frozen=True)
class Entry:
    """A sample's name, which is its path below PATH, and its folder. `problem` says why it has no folder."""

    name: str
    path: Path
    problem: Finding | None = None


@dataclass
class SampleFinder:
    """Finds samples, and keeps a warning for each folder that it passes over.

    `is_output` tells from an `--out`, a dtype and a name whether graphnet wrote that sample. Those are not taken for
    input when they lie below `out`, or below an earlier `--out` inside PATH.
    """

    out: Path | None = None
    is_output: Callable[[Path, str, str], bool] = lambda *_: False
    warnings: list[str] = field(default_factory=list)

    def discover(self, paths: Sequence[Path], list_file: Path | None = None) -> list[Entry]:
        # The folders of several dtypes hold the same names, so their samples are named as from the folder above.
        dtypes = {path.name for path in paths if path.name in OUTPUT_NAMES and not is_sample(path)}
        roots = [Root(path, f"{path.name}/" if len(dtypes) > 1 and path.name in dtypes else "") for path in paths]
        walked = (Entry(root.prefix + entry.name, entry.path) for root in roots for entry in self.walk(root.path))
        found = self._listed(roots, list_file) if list_file else walked
        entries: dict[str, Entry] = {}
        for entry in found:
            first = entries.setdefault(entry.name, entry)
            if first is not entry and not entry.problem and first.path.resolve() != entry.path.resolve():
                raise UsageError(f"{first.path} and {entry.path} are both named {entry.name}; pass a folder above both")
        if all(entry.problem for entry in entries.values()):
            listed = f" of {list_file}" if list_file else ""
            message = f"no sample{listed} found in {', '.join(map(str, paths))}; a sample's folder has a model.py"
            raise UsageError("; ".join([message, *self.warnings]))
        return sorted(entries.values(), key=lambda entry: entry.name)

    def walk(self, root: Path) -> Iterator[Entry]:
        if is_sample(root):
            yield Entry(own_name(root), root)
            return
        for path in self._folders_below(root):
            if is_sample(path) and not self._was_written_by_us(path, root):
                yield Entry(path.relative_to(root).as_posix(), path)

    def _listed(self, roots: Sequence[Root], list_file: Path) -> Iterator[Entry]:
        outs = [root.path for root in roots if not (self.out and self.out.resolve() == root.path.resolve())]
        below = [Root(out / name, f"{name}/") for out in outs for name in OUTPUT_NAMES if (out / name).is_dir()]
        for line in read_list(list_file, roots, below):
            if line.path or line.problem:
                yield Entry(line.name or own_name(line.path or Path()), line.path or Path(), line.problem)
            else:
                self.warnings.append(f"{line.name} is listed, but is a file of no sample")

    def _folders_below(self, root: Path) -> Iterator[Path]:
        """Yield each real folder once. Links wait until last, so that a sample goes by its own name if it can."""
        searched: dict[Path, Path] = {}
        pending = deque([root])
        while pending:
            folder = pending.popleft()
            real = folder.resolve()
            if real in searched or (folder != root and folder.parent.resolve().is_relative_to(real)):
                if not is_sample(folder):
                    where = f"to {searched[real]}, which is searched" if real in searched else "to a folder above it"
                    self.warnings.append(f"{folder} is not followed: it leads {where}")
                continue
            searched[real] = folder
            for path in self._subfolders(folder):
                (pending.append if path.is_symlink() else pending.appendleft)(path)
                yield path

    def _subfolders(self, folder: Path) -> Iterator[Path]:
        try:
            for path in sorted(folder.iterdir()):
                if path.is_dir():
                    if path.name != ".git" and not f"{path.name}-".startswith(f"{STATE_FOLDER}-"):
                        yield path
                elif path.is_symlink() and not path.exists() and not is_sample(folder):
                    self.warnings.append(f"{path} is not followed: it is a link that leads nowhere")
        except OSError as problem:
            raise UsageError(f"cannot read {problem.filename}: {problem.strerror}") from problem

    def _was_written_by_us(self, sample: Path, root: Path) -> bool:
        """Tell an output from an input. A PATH that is an earlier `--out`, or inside one, asks for its outputs."""
        for folder in sample.parents:
            if folder == root:
                break
            if folder.name in OUTPUT_NAMES:
                out = folder.parent
                is_current = self.out is not None and out.resolve() == self.out.resolve()
                if is_current or (out != root and (out / STATE_FOLDER).is_dir()):
                    return self.is_output(out, folder.name, sample.relative_to(folder).as_posix())
        return False


def original_of(entry: Entry, originals: Path) -> Path:
    """Return the folder below `originals` that `entry` was converted from, or where it should be."""
    if is_sample(originals):
        return originals
    dtype, _, rest = entry.name.partition("/")
    names = [entry.name, rest] if dtype in OUTPUT_NAMES and rest else [entry.name]
    expected = originals / names[-1]
    # A sample given by its own path has lost the folders above it.
    parts = entry.path.absolute().parts
    names += ["/".join(parts[start:]) for start in range(1, len(parts)) if parts[start - 1] in OUTPUT_NAMES]
    return next((originals / name for name in names if is_sample(originals / name)), expected)


def own_name(path: Path) -> str:
    return path.name if path.name not in ("", "..") else path.resolve().name
