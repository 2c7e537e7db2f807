"""The Python API: halve a model; load a sample, convert it, validate it. The names in `__all__` are the public ones.

Keyword arguments mean what the flags of the same names do. Everything runs in the calling process.
"""

import warnings
from collections.abc import Callable, Mapping
from os import PathLike
from pathlib import Path
from typing import Any, Literal, TypeVar, cast

import torch

from graphnet_cli.batch.job import Job, Task
from graphnet_cli.batch.selection import require_known, symbols_of
from graphnet_cli.batch.worker import execute, first_device
from graphnet_cli.capture.module import SampleModule
from graphnet_cli.diagnostics import SampleError, UsageError
from graphnet_cli.files.saving import save_sample
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.model.half.halving import Halving
from graphnet_cli.options import Options, half_name, output_name
from graphnet_cli.results import Result, Verdict
from graphnet_cli.rules.loader import load_rules
from graphnet_cli.rules.resolved import check_rules
from graphnet_cli.run.session import inference_session
from graphnet_cli.sample.folder import VALUES, Folder, read_folder
from graphnet_cli.sample.large_files import FileOnDisk
from graphnet_cli.sample.sample import parse_sample

__all__ = ["Result", "Sample", "SampleError", "UsageError", "Verdict", "convert", "half", "load", "validate"]


Model = TypeVar("Model", bound=torch.nn.Module)


def half(
    model: Model,
    examples: list[Any],
    dtype: object,
    tolerance: float | Literal["autocast"] | None = None,
    metric: Callable[[Any, Any], Any] | None = None,
    rules: str | PathLike[str] = "default",
) -> tuple[Model | None, Result]:
    """Return a copy of `model` with its matrices in `dtype`, checked and repaired, and its row. If it fails, None.

    Args:
        model: a float32 module on the CPU or on one CUDA card. It is left as it was.
        examples: calls to check the copy on, each a tensor, a tuple or a dict of keywords. With none, `rules` are
            applied unchecked.
        dtype: `"fp16"` or `"bf16"`.
        tolerance: the relative L2 error of each result, or `"autocast"` for 1.1 times that of `torch.autocast`.
        metric: takes the model's result and the copy's, and returns the error that `tolerance` bounds.
        rules: a preset or a rules file, such as a saved `result.cure`.

    Example:
        half, result = api.half(model.eval(), [x], "fp16")
        assert half is not None, result.message
        Path("cure.yaml").write_text(result.cure)
    """
    halving = Halving(model, examples, half_name(dtype), check_rules(load_rules(str(rules))), metric)
    halved = halving.run(tolerance)
    for message in halving.warnings:
        warnings.warn(f"graphnet: {message}", stacklevel=2)
    return cast(Model | None, halved.module), halved.result


class Sample:
    """A sample's files, held in memory but for its stored values. `load` and `convert` make one."""

    def __init__(self, name: str, folder: Folder) -> None:
        self.name = name
        self._folder = folder

    def save(self, path: str | PathLike[str], replace: bool = False) -> None:
        """Write the sample to a new folder, or with `replace` in place of an unedited one that graphnet wrote.

        Raises `FileExistsError` rather than overwrite anything else.
        """
        path = Path(path)
        save_sample(path, self._folder.files, replace)
        if VALUES in self._folder.files:  # the file that they were read from may just have been replaced
            self._folder = Folder(self._folder.path, self._folder.files | {VALUES: FileOnDisk.at(path / VALUES)})

    def module(self) -> torch.nn.Module:
        """Return a module that runs the sample on its stored values. It is called as the captured model was."""
        with inference_session():
            return SampleModule(prepare_as_recorded(parse_sample(self._folder)))


def load(path: str | PathLike[str]) -> Sample:
    """Read the sample in a folder, as data. Raises `SampleError` if it is damaged or refused."""
    folder = read_folder(Path(path))
    with inference_session():
        parse_sample(folder)
    return Sample(Path(path).resolve().name, folder)


def convert(
    sample: Sample,
    dtype: object,
    *,
    rules: str | PathLike[str] = "default",
    repair: bool = True,
    keep_io_types: bool = False,
    check: Literal["run", "static"] = "run",
    device: str = "auto",
    tolerance: float | None = None,
    seed: int = 0,
    dims: Mapping[str, int] | None = None,
    strict: bool = False,
) -> tuple[Sample | None, Result]:
    """Convert to `dtype` (`"bf16"`, `torch.float16`, ...) and check the result. The sample is None if that failed."""
    options = Options(check, repair, keep_io_types, tolerance, seed, dims or {}, strict)
    task = Task("convert", (output_name(dtype),), options, load_rules(str(rules)))
    return _execute(Job(task, sample.name, sample._folder), device)


def validate(
    sample: Sample,
    *,
    against: Sample | None = None,
    check: Literal["run", "static"] = "run",
    device: str = "auto",
    tolerance: float | None = None,
    seed: int = 0,
    dims: Mapping[str, int] | None = None,
    strict: bool = False,
) -> Result:
    """Check a sample as it is; with `against`, compare it with that original too."""
    task = Task("validate", (), Options(check, tolerance=tolerance, seed=seed, dims=dims or {}, strict=strict))
    return _execute(Job(task, sample.name, sample._folder, against._folder if against else None), device)[1]


def _execute(job: Job, device: str) -> tuple[Sample | None, Result]:
    options = job.task.options
    if options.check not in ("run", "static"):
        raise UsageError(f"check is {options.check!r}, not 'run' or 'static'")
    require_known(options.dims, symbols_of(job.original or job.folder))
    (outcome,) = execute(job, first_device(device, job.task.dtypes, options))
    return Sample(job.name, Folder(job.name, outcome.files)) if outcome.files else None, outcome.result
