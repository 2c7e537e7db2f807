"""What an output was made from, and when a later run has to leave it alone."""

from dataclasses import dataclass, replace

from graphnet_cli.batch.job import Job, Platform, Task
from graphnet_cli.diagnostics import Code
from graphnet_cli.files.receipts import Receipt
from graphnet_cli.results import Result, Verdict
from graphnet_cli.sample.folder import digest
from graphnet_cli.sample.large_files import checksum_of

# These may come of the machine or of the flags, so they do not show that a sample has changed.
_MISHAPS = (Code.TIMEOUT, Code.OUT_OF_MEMORY, Code.WORKER_DIED, Code.DEVICE_ERROR, Code.INTERNAL_ERROR)


@dataclass(frozen=True)
class Origin:
    """What the outcomes of one job were made from."""

    source: str  # the original's folder, as seen from --out
    sample: str  # a digest of its files
    key: str  # a digest of all that decides an outcome


def origin_of(job: Job, source: str, platform: Platform, timeout: float | None) -> Origin:
    task, sample = job.task, digest(job.folder.files)
    options = replace(task.options, dims=dict(sorted(task.options.dims.items())))
    rules = replace(task.rules, files=())  # a cached --out may be restored under another path
    kinds = sorted({name.partition(":")[0] for name in platform.devices})
    settings = replace(task, dtypes=(), options=options, rules=rules, compilers=()), kinds, platform.torch
    original = job.original and (job.original.path, digest(job.original.files))
    # A compiler's times hold for one model of device, and running out of time counts as its crash.
    compiler = options.compiler and (
        platform.compilers.get(options.compiler),
        sorted(platform.devices.values()),
        timeout,
    )
    everything = settings, platform.graphnet, job.name, job.folder.path, sample, original, compiler
    return Origin(source, sample, checksum_of(ascii(everything).encode()))


def plan_digest(task: Task, row: Result) -> str:
    """Digest what the user asked of this conversion, leaving out how it is checked."""
    return task.rules.for_sample(row.sample, row.dtype).digest() + ("-io" if task.options.keep_io_types else "")


def error_spares(earlier: Receipt | None, error: Result, origin: Origin | None) -> bool:
    """Tell whether an earlier output outlives an error. It does, unless its sample has changed since."""
    if origin is None:  # the sample could not be read
        return True
    return earlier.sample == origin.sample if earlier and earlier.sample else error.code in _MISHAPS


def outweighs(earlier: Receipt, row: Result, origin: Origin, task: Task) -> bool:
    """Tell whether the earlier output has had a rerun or a repair that this run does without."""
    before = earlier.result
    if task.searches_for_repairs or not before or (task.skip_unverified and before.verdict is Verdict.UNVERIFIED):
        return False
    if earlier.sample is None:  # an earlier release's receipt does not say what it was made from
        return bool(before.repairs)
    return earlier.sample == origin.sample and plan_digest(task, row) in earlier.rerun_under
