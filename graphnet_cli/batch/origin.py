"""What an output was made from, and when a later run has to leave it alone."""

from dataclasses import dataclass

from graphnet_cli.batch.job import Task
from graphnet_cli.diagnostics import Code
from graphnet_cli.files.receipts import Receipt
from graphnet_cli.results import Result, Verdict

# These may come of the machine or of the flags, so they do not show that a sample has changed.
_MISHAPS = (Code.TIMEOUT, Code.OUT_OF_MEMORY, Code.WORKER_DIED, Code.DEVICE_ERROR, Code.INTERNAL_ERROR)


@dataclass(frozen=True)
class Origin:
    """Of one sample's outcomes in this run."""

    source: str  # the original's folder, as seen from --out
    sample: str  # a digest of its files
    key: str  # a digest of all that decides an outcome


def plan_digest(task: Task, name: str, dtype: str) -> str:
    """Stands for what the user asked of this conversion, apart from how it is checked."""
    return task.rules.for_sample(name, dtype).digest() + "-io" * task.options.keep_io_types


def error_spares(earlier: Receipt | None, error: Result, origin: Origin | None) -> bool:
    """An error takes an output away only if that is of a sample which has changed since."""
    if origin is None:  # the sample could not be read
        return True
    return earlier.sample == origin.sample if earlier and earlier.sample else error.code in _MISHAPS


def outweighs(earlier: Receipt, row: Result, origin: Origin, task: Task) -> bool:
    """True if the earlier output has had a rerun or a repair that this run does without."""
    before = earlier.result
    if task.searches_for_repairs or not before or (task.skip_unverified and before.verdict is Verdict.UNVERIFIED):
        return False
    if earlier.sample is None:  # an earlier release's receipt does not say what it was made from
        return bool(before.repairs)
    return earlier.sample == origin.sample and plan_digest(task, *row.key) in earlier.rerun_under
