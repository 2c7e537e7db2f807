"""The functions that the parent calls in a worker, by name. Each job is done here from end to end."""

import gc
import math
import os
import socket
import traceback
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any

import torch

from graphnet_cli.batch import patterns
from graphnet_cli.batch.job import Job, Outcome, Platform, Task, errors_for, source_digest
from graphnet_cli.compilers.sandbox import Sandbox
from graphnet_cli.compilers.steps import CompiledSample
from graphnet_cli.diagnostics import Code, Finding, SampleError, UsageError, first_line
from graphnet_cli.explanation import Explanation
from graphnet_cli.options import HALF_NAMES, Options
from graphnet_cli.pipeline.convert import convert_sample
from graphnet_cli.pipeline.explain import explain
from graphnet_cli.pipeline.validate import validate_copy, validate_sample
from graphnet_cli.results import Result, Verdict
from graphnet_cli.rules.resolved import check_rules
from graphnet_cli.rules.ruleset import RuleSet
from graphnet_cli.run.cards import resolve_devices
from graphnet_cli.run.devices import measured_memory
from graphnet_cli.run.devices import settle_on as settle_on  # the parent calls it by name
from graphnet_cli.run.faults import BLOCKING_SWITCH
from graphnet_cli.run.memory import TooLarge
from graphnet_cli.run.placement import HOST
from graphnet_cli.run.session import inference_session
from graphnet_cli.sample.folder import Folder
from graphnet_cli.sample.modules import enclosing_modules
from graphnet_cli.sample.sample import ParsedSample, arguments_of, marked_files, names_of, parse_sample
from graphnet_cli.torch_private.dynamo_guards import keep_dynamo_unloaded

_sandboxes: dict[str, Sandbox] = {}  # by the spelling of `--compiler`
_on_trial: list[CompiledSample] = []  # the one whose compiler the parent is leading this worker through


def warm_up() -> None:
    """Set up a process that does nothing but jobs."""
    # More threads would change the order of sums, and with it the bytes, from one --jobs to another.
    torch.set_num_threads(1)
    # The first meta kernel imports sympy. That time is no sample's to pay from its --timeout.
    gc.disable()  # what is imported stays, so collecting meanwhile only takes time
    keep_dynamo_unloaded()
    torch.empty(1, device="meta").add(1)
    gc.freeze()
    gc.enable()


def probe(
    task: Task, device: str, most_devices: int | None, sharers: int = 1, timeout: float | None = None
) -> Platform:
    """Say what this machine has. Raises `UsageError` for rules, a device or a compiler that it cannot serve."""
    check_rules(task.rules)
    is_static, left_out = task.options.check == "static", list[str]()
    devices = {} if is_static else resolve_devices(device, task.dtypes, most_devices, left_out.append)
    for compiler in task.compilers or filter(None, [task.options.compiler]):
        _sandboxes[compiler] = Sandbox(compiler, next(iter(devices)), sharers, timeout)
        _sandboxes[compiler].start()
    compilers = {name: f"{sandbox.version} {sandbox.digest}" for name, sandbox in _sandboxes.items()}
    host = f"{socket.gethostname()} {os.environ.get('CUDA_VISIBLE_DEVICES')}"  # under Ray, every GPU is cuda:0
    return Platform(str(torch.__version__), source_digest(), devices, host, tuple(left_out), compilers)


def run_job(job: Job, device: str) -> list[Outcome]:
    return _guarded(_as_the_task_says, job, device)


def run_job_blocking(job: Job, device: str) -> list[Outcome]:
    """Run a job, waiting for the GPU at each node, so that a fault names its line. The process stays slow."""
    os.environ[BLOCKING_SWITCH] = "1"
    return run_job(job, device)


def execute(job: Job, device: str) -> list[Outcome]:
    """Run a job as `run_job` does, but raise an exception where that would give an `error` row."""
    return _on_device(_as_the_task_says, job, device)


def try_compiler(job: Job, device: str, step: str) -> list[Outcome]:
    """Take one step of `CompiledSample`. The parent asks for each in turn, so that timing has the device to itself."""

    def work(job: Job, device: torch.device) -> list[Outcome]:
        if step == "prepare":
            assert job.original
            pair, options = (parse_sample(job.folder), parse_sample(job.original)), job.task.options
            _on_trial[:] = [CompiledSample(job.name, *pair, options, _sandboxes[str(options.compiler)])]
        sample = _on_trial.pop() if step == "finish" else _on_trial[0]
        return [Outcome(getattr(sample, step)(), warning=sample.caveat_on_times if step == "finish" else None)]

    return _guarded(work, job, device)


def _guarded(work: Callable[[Job, torch.device], list[Outcome]], job: Job, device: str) -> list[Outcome]:
    try:
        return [replace(each, result=_without_non_finite(each.result)) for each in _on_device(work, job, device)]
    except SampleError as problem:
        is_too_large = isinstance(problem, TooLarge)
        return [replace(each, is_too_large=is_too_large) for each in errors_for(job.name, job.task, problem.finding)]
    except UsageError:
        raise
    except Exception as problem:
        return errors_for(job.name, job.task, _unexpected(problem))


def _on_device(work: Callable[[Job, torch.device], list[Outcome]], job: Job, device_name: str) -> list[Outcome]:
    device = torch.device(device_name)
    with inference_session(), measured_memory(device if job.task.options.check == "run" else HOST) as peak:
        outcomes = work(job, device)
        if (most := peak()) is None:
            return outcomes
    return [replace(each, result=replace(each.result, device=device_name, peak_memory=most)) for each in outcomes]


def explain_folder(
    folder: Folder, dtype: str, rules: RuleSet, options: Options, device: str, is_timed: bool
) -> Explanation:
    warm_up()  # on more threads, a verdict near its bound could differ from `convert`'s
    resolved = check_rules(rules)
    name = resolved.name_at(Path(folder.path), dtype)
    where = torch.device(first_device(device, (dtype,), options))
    with inference_session():
        (conversion,) = convert_sample(name, parse_sample(folder), [dtype], resolved, options, where)
        return explain(conversion, where if is_timed else None)


def first_device(asked: str, dtypes: tuple[str, ...], options: Options) -> str:
    return "cpu" if options.check == "static" else next(iter(resolve_devices(asked, dtypes, most=1)))


def _as_the_task_says(job: Job, device: torch.device) -> list[Outcome]:
    return _validate(job, device) if job.task.command == "validate" else _convert(job, device)


def _validate(job: Job, device: torch.device) -> list[Outcome]:
    original = parse_sample(job.original) if job.original else None
    return [Outcome(validate_sample(job.name, parse_sample(job.folder), original, job.task.options, device)[0])]


def _convert(job: Job, device: torch.device) -> list[Outcome]:
    task, sample = job.task, parse_sample(job.folder)
    halves = [dtype for dtype in task.dtypes if dtype in HALF_NAMES and dtype != sample.converted_to]
    conversions = halves and convert_sample(job.name, sample, halves, check_rules(task.rules), task.options, device)
    outcomes = [Outcome(conversion.result, conversion.files()) for conversion in conversions or ()]
    outcomes += [_copied(job, sample, dtype, device) for dtype in task.dtypes if dtype not in halves]
    if task.skip_unverified:
        outcomes = [each if each.result.verdict is Verdict.PASSED else Outcome(each.result) for each in outcomes]
    matched = _matched_patterns(task.rules, sample)
    return [replace(outcome, matched=matched) for outcome in outcomes]


def _copied(job: Job, sample: ParsedSample, dtype: str, device: torch.device) -> Outcome:
    """Check and copy a sample that needs no conversion: to `float32`, or to the dtype that it already has."""
    result = validate_copy(job.name, sample, dtype, job.task.options, device)
    files = marked_files(sample, result.code) if result.code and dtype in HALF_NAMES else job.folder.files
    return Outcome(result, files if result.verdict.is_written else None)


def _matched_patterns(rules: RuleSet, sample: ParsedSample) -> tuple[str, ...]:
    arguments = [name for node in arguments_of(sample.graph) for name in names_of(node)]
    nodes = [name for node in sample.graph.nodes for name in names_of(node)]
    matched = patterns.matching(rules, "name", arguments) | patterns.matching(rules, "node", nodes)
    if any(rule.modules for rule in rules.overrides):
        paths = {path for node in sample.graph.nodes for path in enclosing_modules(node)}
        matched |= patterns.matching(rules, "module", paths)
    return tuple(sorted(matched))


def _without_non_finite(result: Result) -> Result:
    """Replace each figure that is inf or NaN by None, since JSON cannot spell them."""
    figures = {name: value for name, value in vars(result).items() if isinstance(value, float)}
    nulls: dict[str, Any] = {name: None for name, value in figures.items() if not math.isfinite(value)}
    return replace(result, **nulls)


def _unexpected(problem: Exception) -> Finding:
    frames = traceback.extract_tb(problem.__traceback__)[-3:]
    notes = tuple(f"in {frame.name}, {Path(frame.filename).name}:{frame.lineno}" for frame in frames)
    return Finding(Code.INTERNAL_ERROR, f"{type(problem).__name__}: {first_line(problem)}", notes=notes)
