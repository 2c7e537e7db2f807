"""`--compiler`: a wrong compiler gets its code, and one that only differs from eager passes."""

import runpy
import shlex
import shutil
import threading
from itertools import count
from pathlib import Path
from types import SimpleNamespace

import backends
import psutil
import pytest
import torch
from builders import BF16, CPU, PLAIN, ROOT, W, X, converted, edited, files, parse, rows, save, size, tensor
from processes import have_ended, invoke, invoke_verbatim, load, start_fork_server, wait_until
from torch.nn.functional import gelu

from graphnet_cli.batch.compiling import try_compiler
from graphnet_cli.batch.crew import Worker, employed
from graphnet_cli.batch.job import Job, Outcome, Task, errors_for
from graphnet_cli.batch.slots import LocalSlot
from graphnet_cli.batch.turns import Turns
from graphnet_cli.compilers import timing, trial
from graphnet_cli.compilers.script import print_script
from graphnet_cli.compilers.steps import CompiledSample
from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.options import Options
from graphnet_cli.results import Result, Verdict
from graphnet_cli.run.session import inference_session
from graphnet_cli.sample.folder import Folder, read_folder

LAYERS = files("a = F.linear(x, w)\nb = a.tanh()\nc = F.gelu(b)\nd = F.linear(c, w)\ne = d * 2\nreturn (e,)")
GELU = files("return (F.gelu(x @ w),)", x=tensor(32, 16), w=tensor(16, 256, std=0.25))
SEVENTH = torch.zeros(256, dtype=torch.bfloat16).index_fill(0, torch.tensor(7), 0.03)
HERE = ("--against", "originals", "--device", "cpu")


def planted(name):
    return f"{backends.__file__}:{name}"


def save_pairs(**samples):
    for name, sample in samples.items():
        save(Path("originals", name), sample)
        save(Path("half", name), converted(sample).files())


@pytest.fixture
def judge(monkeypatch):
    """In this process, and without the timing."""

    def judge(backend, sample=LAYERS, conversion=None, **options):
        monkeypatch.setattr(trial, "load_backend", lambda name: backend)
        pair = parse(conversion or converted(sample).files()), parse(sample)
        with inference_session():
            steps = CompiledSample("sample", *pair, Options(compiler="planted", **options), CPU)
            row = steps.prepare()
            row = steps.compile() if row.verdict == "passed" else row
            return steps.confirm() if row.code in ("compiler-inaccurate", "near-ties") else row

    return judge


def sound(graph, example_inputs):
    return graph.forward


def with_result(change):
    return lambda graph, example_inputs: lambda *values: [change(each) for each in graph(*values)]


def test_a_compiler_that_is_more_accurate_than_eager_passes(judge):
    row = judge(backends.in_float32)
    assert (row.verdict, row.profile) == ("passed", None)
    assert 0 < row.error < row.compiler.eager_error


def test_other_roundings_of_the_same_size_pass_in_thousands_of_rows(judge):
    in_halves = backends.with_gelu(lambda x: x * 0.5 * (1 + (x * 0.5**0.5).erf()))
    sample = files("return (F.gelu(x @ w) @ w,)", x=tensor(4096, 8), w=tensor(8, 8, std=0.35))
    assert judge(in_halves, sample).verdict == "passed"


def test_three_percent_is_within_the_tolerance_and_still_wrong(judge):
    row = judge(backends.three_percent_off)
    assert (row.verdict, row.code, row.notes[0][:8]) == ("failed", "compiler-inaccurate", "12 of 12")
    assert 3 * row.compiler.eager_error < row.error < 0.05


@pytest.mark.parametrize("spoiled", [lambda x: gelu(x) * (1 + SEVENTH), lambda x: gelu(x) + SEVENTH])
def test_a_column_that_the_norm_hides_is_seen(judge, spoiled):
    row = judge(backends.with_gelu(spoiled), GELU)
    assert (row.code, "column 7" in row.message) == ("compiler-inaccurate", True)
    assert row.error < 2 * row.compiler.eager_error


@pytest.mark.parametrize(
    ("change", "words"),
    [
        (lambda y: y.float(), "output 0 is float32 [4, 16] on cpu, and eager's is bfloat16"),
        (lambda y: y[None], "[1, 4, 16]"),
        (lambda y: y.index_fill(1, torch.tensor(0), torch.nan), "inf or NaN"),
    ],
)
def test_another_dtype_another_shape_and_nan_are_wrong(judge, change, words):
    row = judge(with_result(change))
    assert (row.code, words in row.message, row.error) == ("compiler-inaccurate", True, None)


def test_a_masks_fill_is_held_to_eagers(judge):
    sample = files("y = x @ w\nreturn (y.masked_fill(torch.ones(4, 16).triu(1).bool(), -inf),)")
    assert judge(sound, sample).verdict == "passed"
    assert judge(with_result(lambda y: y.clamp(min=-50)), sample).code == "compiler-inaccurate"


def test_a_write_to_an_argument_that_is_left_out_is_wrong(judge):
    sample = files("y = x @ w\nstate += y\nreturn (y,)", x=X, w=W, state=X)
    assert judge(sound, sample).verdict == "passed"
    row = judge(lambda graph, _: lambda *values: graph(*(value.clone() for value in values)), sample)
    assert (row.code, "argument state" in row.message) == ("compiler-inaccurate", True)


def test_a_fault_that_shows_only_after_the_first_calls_is_seen(judge, monkeypatch):
    monkeypatch.setattr("graphnet_cli.inputs.cases._MOST_DRAWS", 1)  # as for a large graph
    calls = count()
    assert judge(with_result(lambda y: y * torch.nan if next(calls) > 1 else y)).code == "compiler-inaccurate"


def test_one_other_choice_in_many_draws_is_no_verdict_on_the_compiler(judge):
    sample, calls = files("return (x @ w, (x > 0).sum(1))"), count()
    once = with_result(lambda y: y if y.is_floating_point() or next(calls) else y + 1)
    assert judge(once, sample).code == "near-ties"
    assert judge(with_result(lambda y: y if y.is_floating_point() else y + 1), sample).code == "compiler-inaccurate"


@pytest.mark.parametrize(
    ("backend", "words"),
    [
        (backends.raises, "the compiler raises NotImplementedError in cannot_lower: no lowering for <gelu>"),
        (backends.hides, "Dynamo hides that the compiler raises UnsupportedOperatorException"),
        (lambda graph, _: None, "a backend returns a callable, not NoneType"),
        (with_result(lambda y: y @ y), "the compiled graph raises RuntimeError"),
    ],
)
def test_an_exception_is_a_crash(judge, backend, words):
    row = judge(backend)
    assert (row.verdict, row.code, row.error, words in row.message) == ("failed", "compiler-crash", None, True)


def test_dynamo_cannot_pass_eager_off_as_the_compiler(judge, monkeypatch):
    with torch._dynamo.config.patch(suppress_errors=True):
        assert judge(backends.raises).message.startswith("Dynamo hides that the compiler raises NotImplementedError")
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    assert judge(sound).message.startswith("Dynamo never called the compiler")


def test_a_broken_graph_is_noted(judge):
    row = judge(sound, files("y = x @ w\nreturn (y * k.item(),)", x=X, w=W, k=tensor(dtype="float64", data=[2.0])))
    assert (row.verdict, "into 2 part(s)" in row.notes[0]) == ("passed", True)


def test_what_eager_does_not_pass_or_draws_at_random_is_not_compiled(judge):
    wrong = edited(converted(LAYERS).files(), "* 2", "* 3")
    row = judge(backends.raises, conversion=wrong)
    assert (row.code, row.compiler, "not compiled" in row.notes[-1]) == ("graph-changed", None, True)
    assert judge(sound, files("return (F.dropout(x, 0.5) @ w,)")).code == "not-compared"
    assert judge(sound, files("unused = torch.rand([])\nreturn (x @ w,)")).verdict == "passed"


def test_the_module_means_what_the_sample_does_on_this_device(judge):
    body = """
        torch._C._set_grad_enabled(True)
        n = s0
        n += 1
        signs = (-1) ** torch.arange(16, device=device(type="cuda", index=0))
        return ((x.cuda() @ w * signs).to("cuda:0")[: n - s0], x[:n])
    """
    row = judge(sound, files(body, s0=size(4), x=X, w=W))
    assert (row.verdict, row.error) == ("passed", row.compiler.eager_error)


def test_a_float32_sample_may_differ_in_its_last_digits(judge):
    assert judge(with_result(lambda y: y * (1 + 1e-6)), conversion=LAYERS).verdict == "passed"
    assert judge(backends.three_percent_off, conversion=LAYERS).code == "compiler-inaccurate"


def test_a_dead_process_costs_one_sample_and_the_next_is_compiled_and_timed():
    save_pairs(a=LAYERS, b=PLAIN)
    status, output = invoke("validate", "half", *HERE, "--compiler", planted("kills"), "--jobs", 1, "--json", "r.json")
    killed, passed = rows("r.json")
    assert (status, killed["code"], "SIGSEGV" in killed["message"]) == (1, "compiler-crash", True)
    assert passed["verdict"] == "passed"
    assert list(passed["compiler"]) == ["name", "eager_error", "speedup", "compile_seconds"]
    assert load("r.json")["compilers"][0]["speedup"] == pytest.approx(passed["compiler"]["speedup"], abs=1e-3)
    assert f"graphnet reduce half/a --against originals/a --device cpu --compiler {planted('kills')}" in output


def test_a_compiler_may_start_helpers_and_they_end_with_its_worker():
    pair = Folder("a", converted(LAYERS).files()), Folder("original", LAYERS)
    job, note = Job(Task("validate", (), Options(compiler=planted("hangs"))), "a", *pair), Path("helper.pid")
    start_fork_server()
    worker = Worker(LocalSlot(), "cpu")
    with employed([worker]) as threads:
        worker.start(job.task)
        attempt = threads.submit(worker.run, job, None)
        wait_until(lambda: attempt.done() or (note.exists() and note.read_text()))
        helper = psutil.Process(int(note.read_text()))
    assert wait_until(have_ended([helper]))


@pytest.mark.parametrize(
    ("at", "mishap", "code"),
    [
        ("prepare_trial", Code.TIMEOUT, "timeout"),
        ("prepare_trial", Code.WORKER_DIED, "worker-died"),
        ("compile_trial", Code.TIMEOUT, "compiler-crash"),
        ("compile_trial", Code.OUT_OF_MEMORY, "out-of-memory"),
        ("time_trial", Code.WORKER_DIED, "compiler-crash"),
        ("time_trial", Code.TIMEOUT, None),
    ],
)
def test_a_hang_or_a_death_is_the_compilers_only_while_it_is_at_work(at, mishap, code):
    job = Job(Task("validate", (), Options(compiler="planted")), "a", Folder("a", {}))

    def step(function, alone=False):
        assert alone == (function == "time_trial")
        (error,) = errors_for("a", job.task, Finding(mishap, "it is gone"))
        return error if function == at else Outcome(Result("a", BF16, Verdict.PASSED))

    assert try_compiler(job, step).result.code == code


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--against", "half", "--compiler", "inducter"), "inductor, openxla"),
        (("--against", "half", "--compiler", planted("raise")), "did you mean 'raises'"),
        (("--against", "half", "--compiler", ""), "give a backend's name"),
        (("--compiler", "inductor"), "needs --against"),
        (("--against", "half", "--compiler", "inductor", "--check", "static"), "makes none"),
    ],
)
def test_bad_usage(flags, words):
    save_pairs(a=PLAIN)
    status, output = invoke("validate", "half", "--device", "cpu", *flags)
    assert (status, words in output) == (2, True), output


def run_script(path, **changes):
    """Its exit status, or message."""
    main = runpy.run_path(str(path))["main"]
    main.__wrapped__.__globals__.update(changes)
    torch.compiler.reset()
    with pytest.raises(SystemExit) as stop:
        main()
    return stop.value.code


def test_misread_bits_are_reduced_to_their_call_with_a_script_that_stands_alone():
    save_pairs(a=LAYERS)
    status, output = invoke_verbatim(
        "reduce", "half/a", *HERE, "--compiler", planted("misreads_bits"), "--out", "small"
    )
    assert (status, "failed[compiler-inaccurate]" in output, "1 of 5 calls" in output) == (0, True, True), output
    assert shlex.split(output.splitlines()[-1])[-2:] == ["--compiler", planted("misreads_bits")]
    script = Path("small/repro.py")
    assert ("gelu" in script.read_text(), "graphnet_cli" in script.read_text()) == (True, False)
    assert "as a whole" in run_script(script)
    assert run_script(script, BACKEND="eager") == 0


def test_the_script_sees_a_wrong_column_and_a_hidden_exception(judge):
    pair, row = (parse(converted(GELU).files()), parse(GELU)), judge(backends.three_percent_off, GELU)
    Path("repro.py").write_text(print_script(*pair, row, planted("hides"), 0, CPU))
    assert "slice 7 of axis 1" in run_script("repro.py", BACKEND=backends.with_gelu(lambda x: gelu(x) + SEVENTH))
    with pytest.raises(AssertionError, match="ran eagerly"):
        run_script("repro.py")


def test_the_script_runs_on_stored_values(judge):
    shutil.copytree(ROOT / "tests/stored/41bc858/out/float16/real", "small")
    shutil.copytree(ROOT / "tests/stored/41bc858/samples/real", "small/original")
    sample, original = (read_folder(Path(name)).files for name in ("small", "small/original"))
    off = with_result(lambda y: y * 1.03)
    row = judge(off, original, sample)
    assert (row.code, row.values) == ("compiler-inaccurate", "real")
    Path("small/repro.py").write_text(print_script(parse(sample), parse(original), row, "eager", 0, CPU))
    assert (run_script("small/repro.py"), "FAILS" in run_script("small/repro.py", BACKEND=off)) == (0, True)


def test_a_speedup_is_of_medians_after_warming_up(monkeypatch):
    clock = SimpleNamespace(seconds=0.0)
    monkeypatch.setattr(timing, "time", SimpleNamespace(perf_counter=lambda: clock.seconds))

    def taking(*seconds):
        left = iter(seconds)
        return lambda: setattr(clock, "seconds", clock.seconds + next(left))

    assert timing.speedup(taking(9, 9, 6, 6, 70, 6, 6), taking(99, 99, 2, 2, 1, 50, 2), list, CPU) == 3


def test_a_worker_that_takes_times_waits_for_the_device_and_goes_before_newcomers():
    turns, order = Turns(), []

    def work(name, device, alone):
        with turns.take(device, alone):
            order.append(name)

    timer, newcomer = (
        threading.Thread(target=work, args=(name, "gpu 0", name == "timer")) for name in ("timer", "new")
    )
    with turns.take("gpu 0"):
        timer.start()
        wait_until(lambda: turns.wanting_quiet["gpu 0"])
        newcomer.start()
        work("elsewhere", "gpu 1", True)
    timer.join()
    newcomer.join()
    assert order == ["elsewhere", "timer", "new"]
