"""`--compiler`: a wrong compiler gets its code, and one that only differs from eager passes."""

import runpy
import shlex
import shutil
import subprocess
import sys
import threading
from itertools import count
from pathlib import Path

import backends
import psutil
import pytest
import torch
from backends import with_result
from builders import (
    BF16,
    FP16,
    PLAIN,
    ROOT,
    W,
    X,
    constraints,
    converted,
    edited,
    files,
    parse,
    rows,
    save,
    size,
    tensor,
    weight,
)
from processes import have_ended, invoke, invoke_verbatim, load, start_fork_server, wait_until
from torch.nn.functional import gelu

from graphnet_cli.batch.turns import Turns
from graphnet_cli.compilers import sandbox, timing
from graphnet_cli.compilers.backends import digest_of_backend, load_backend
from graphnet_cli.compilers.calls import other_sizes
from graphnet_cli.compilers.causes import CompilerCrash
from graphnet_cli.compilers.sandbox import Sandbox
from graphnet_cli.compilers.script import reproducer_of
from graphnet_cli.compilers.server import Server
from graphnet_cli.compilers.steps import CompiledSample
from graphnet_cli.diagnostics import UsageError
from graphnet_cli.inputs.cases import cases_of
from graphnet_cli.inputs.typed_sample import prepare_as_recorded
from graphnet_cli.options import Options
from graphnet_cli.run.session import inference_session
from graphnet_cli.sample.folder import read_folder

LAYERS = files("a = F.linear(x, w)\nb = a.tanh()\nc = F.gelu(b)\nd = F.linear(c, w)\ne = d * 2\nreturn (e,)")
GELU = files("return (F.gelu(x @ w),)", x=tensor(32, 16), w=tensor(16, 256, std=0.25))
SEVENTH = torch.zeros(256, dtype=torch.bfloat16).index_fill(0, torch.tensor(7), 0.03)
SERVED = files("return (F.gelu(x @ w),)", x=X, w=weight(16, 16, std=0.25))
SIZED = files(
    "h = x @ w\ng = F.gelu(h.view(s0, 4, 4))\nreturn (g.tanh(),)",
    constraints({"S0": 5}, x="S0, 16"),
    s0=size(5),
    x=tensor(5, 16),
    w=weight(16, 16, std=0.25),
)
HERE = ("--against", "originals", "--device", "cpu")


def planted(name):
    return f"{backends.__file__}:{name}"


def save_pairs(**samples):
    for name, sample in samples.items():
        save(Path("originals", name), sample)
        save(Path("half", name), converted(sample).files())


class InThisProcess(Sandbox):
    """Spares a test the seconds that a process takes to start. torch's `eager` is exempt from `not-compiled` too."""

    def __init__(self, backend, is_for_debugging):
        super().__init__("planted", "cpu")
        self.server, self.is_for_debugging = Server(), is_for_debugging
        self.server.backend, self.server.device = backend, torch.device("cpu")

    def start(self):
        pass

    def call(self, method, *args):
        kind, answer = self.server.answer(method, *args)
        if kind == "crash":
            raise CompilerCrash(*answer)
        return answer


def steps_of(backend, sample=LAYERS, conversion=None, is_timed=False, may_run_eagerly=True, **options):
    pair = parse(conversion or converted(sample).files()), parse(sample)
    with inference_session():
        steps = CompiledSample("sample", *pair, Options(**options), InThisProcess(backend, may_run_eagerly))
        if (row := steps.prepare()).compiler:
            steps.compile()
            row = (is_timed and steps.time(), steps.finish())[-1]
    return steps, row


def judge(*arguments, **options):
    return steps_of(*arguments, **options)[1]


def sound(graph, example_inputs):
    return graph.forward


def test_a_compiler_that_is_more_accurate_than_eager_passes():
    row = judge(backends.in_float32)
    assert (row.verdict, row.profile) == ("passed", None)
    assert 0 < row.error < row.compiler.eager_error


def test_other_roundings_of_the_same_size_pass_in_thousands_of_rows():
    in_halves = backends.with_gelu(lambda x: x * 0.5 * (1 + (x * 0.5**0.5).erf()))
    sample = files("return (F.gelu(x @ w) @ w,)", x=tensor(4096, 8), w=tensor(8, 8, std=0.35))
    assert judge(in_halves, sample).verdict == "passed"


def test_three_percent_is_within_the_tolerance_and_still_wrong():
    row = judge(backends.three_percent_off)
    assert (row.verdict, row.code, row.notes[0][:8]) == ("failed", "compiler-inaccurate", "12 of 12")
    assert 3 * row.compiler.eager_error < row.error < 0.05


def test_where_a_rows_error_is_not_that_of_its_message_the_message_gives_both():
    calls = count()
    row = judge(with_result(lambda y: y * (1.5 if next(calls) == 7 else 1.1)))
    assert (row.error, row.message[-32:]) == (pytest.approx(0.5, abs=0.01), "(the worst single call's is 0.5)")


@pytest.mark.parametrize("spoiled", [lambda x: gelu(x) * (1 + SEVENTH), lambda x: gelu(x) + SEVENTH])
def test_a_column_that_the_norm_hides_is_seen(spoiled):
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
def test_another_dtype_another_shape_and_nan_are_wrong(change, words):
    row = judge(with_result(change))
    assert (row.code, words in row.message, row.error) == ("compiler-inaccurate", True, None)


def test_a_masks_fill_is_held_to_eagers():
    sample = files("y = x @ w\nreturn (y.masked_fill(torch.ones(4, 16).triu(1).bool(), -inf),)")
    assert judge(sound, sample).verdict == "passed"
    assert judge(with_result(lambda y: y.clamp(min=-50)), sample).code == "compiler-inaccurate"


def run_script(steps, backend):
    """Return what the reproducer raises with this backend, if anything."""
    script = Path("small/repro.py")
    script.parent.mkdir(exist_ok=True)
    script.write_bytes(reproducer_of(steps.trial, steps.trial.fault)["repro.py"].replace(b"'planted'", b"BACKEND"))
    torch.compiler.reset()
    try:
        runpy.run_path(str(script), {"BACKEND": backend})
    except Exception as problem:
        return f"{type(problem).__name__}: {problem}"


MASKED = files("return (x @ w * keep,)", x=X, w=weight(16, 16), keep=tensor(1, 16, dtype="int64", data=[1] * 16))
STATEFUL = files("y = x @ w\nstate += y\nreturn (y,)", x=X, w=W, state=X)
FAULTS = {  # the backend, the sample and options, what the row says, and what the reproducer says
    "a kept result": (backends.reuses_its_buffer, SERVED, {}, "output 0 was overwritten", "overwrote"),
    "an input": (backends.writes_to(torch.Tensor), SERVED, {}, "argument x was written to", "wrote to"),
    "a weight": (backends.writes_to(torch.nn.Parameter), SERVED, {}, "argument w was written to", "wrote to"),
    "a lost write": (backends.with_values(torch.clone), STATEFUL, {}, "argument state", "is wrong"),
    "a frozen mask": (backends.keeps_first(torch.int64), MASKED, {}, "in call 2, with other inputs", "is wrong"),
    "the third call": (backends.wrong_from_call(3, lambda y: y * torch.nan), SERVED, {}, "in call 3", "is wrong"),
    "a warm path": (backends.wrong_from_call(20), SERVED, {"is_timed": True}, "in the timed calls", "is wrong"),
    "strides": (backends.ignores_strides, SERVED, {}, "with strided inputs", "is wrong"),
    "loud weights": (backends.overflows, SERVED, {}, "with matrices 8 times as loud", "inf or NaN"),
    "a size": (backends.keeps_the_traced_size, SIZED, {"dynamic": True}, "at another size (S0=10)", "is wrong"),
    "a dtype": (with_result(lambda y: y.double()), SERVED, {}, "is float64", "torch.float64"),
    "a column": (backends.with_gelu(lambda x: gelu(x) + SEVENTH), GELU, {}, "column 7", "[[7]]"),
    "a hidden exception": (backends.hides, SERVED, {}, "Dynamo hides", "Unsupported"),
    "a fallback": (sound, SERVED, {"may_run_eagerly": False}, "2 of eager's 2 kernels", "aten::gelu"),
}


@pytest.mark.parametrize(("backend", "sample", "options", "words", "raised"), FAULTS.values(), ids=FAULTS)
def test_a_row_names_the_call_at_fault_and_the_script_makes_that_call(backend, sample, options, words, raised):
    steps, row = steps_of(backend, sample, **options)
    assert words in row.message
    assert raised in run_script(steps, backend)
    if row.code != "not-compiled":
        assert (row.verdict, run_script(steps, "eager")) == ("failed", None)


def test_a_compiler_may_freeze_the_weights_which_come_as_parameters():
    def freezing(graph, example_inputs):
        ((at, frozen),) = ((at, w.clone()) for at, w in enumerate(example_inputs) if type(w) is torch.nn.Parameter)
        return lambda *values: graph(*values[:at], frozen, *values[at + 1 :])

    assert judge(freezing, SERVED, is_timed=True).verdict == "passed"


def test_a_dynamic_build_is_compiled_once_and_called_at_three_sizes():
    sizes = []
    row = judge(backends.with_gelu(lambda x: sizes.append(len(x)) or gelu(x)), SIZED, dynamic=True)
    assert (row.verdict, set(sizes), row.notes) == ("passed", {5, 10, 6}, ())
    assert "it has no symbols" in judge(sound, SERVED, dynamic=True).notes[0]


def test_a_recorded_batch_of_one_gets_two_other_sizes():
    sample = files("return (x @ w,)", constraints({"S0": 1, "S1": 4}, x="S0, S1, 16"), x=tensor(1, 4, 16), w=W)
    typed = prepare_as_recorded(parse(sample))
    cases = other_sizes(typed, cases_of(typed, 0)[0], {})
    assert [dict(case.dims) for case in cases] == [{"S0": 2, "S1": 8}, {"S0": 3, "S1": 5}]


def test_a_sample_saved_in_half_is_held_to_float32():
    body = "return (F.gelu(x @ w).float().softmax(-1).to(torch.bfloat16) @ w,)"
    half = files(body, x=tensor(4, 16, dtype=BF16), w=tensor(16, 16, dtype=BF16))
    row = judge(with_result(lambda y: y), half)
    assert (row.verdict, row.compiler.eager_error > 1e-3) == ("passed", True)


@pytest.mark.parametrize(("replaced", "code"), [(1, "not-compiled"), (4, None)])
def test_eagers_bits_are_a_fallback_only_while_nine_tenths_of_its_kernels_run(replaced, code):
    sample = files("x = x @ w\n" + "x = -x\n" * (19 - replaced) + "x = F.gelu(x)\n" * replaced + "return (x,)")
    table = gelu(torch.arange(-(2**15), 2**15).short().view(torch.bfloat16))
    row = judge(
        backends.with_gelu(lambda x: table[x.view(torch.int16).int() + 2**15]),
        sample,
        may_run_eagerly=False,
        is_timed=True,
    )
    assert (row.code, row.compiler.speedup is None) == (code, bool(code))


@pytest.mark.parametrize(("largest", "code"), [(6, "compiler-inaccurate"), (12, None)])
def test_matrices_get_eight_times_as_loud(largest, code):
    sample = files("return (F.gelu(x @ w),)", x=tensor(1, 1, data=[1.0]), w=weight(1, 8, data=[1.0] * 8))
    assert judge(backends.with_gelu(lambda x: gelu(x).where(x < largest, torch.inf)), sample).code == code


def test_a_fault_says_whether_float32_has_it_too():
    only_in_half = with_result(lambda y: y if y.dtype == torch.float32 else y * 2)
    found = [
        judge(each, SERVED).compiler.in_float32
        for each in (only_in_half, backends.raises, with_result(torch.neg), sound)
    ]
    assert found == [False, True, True, None]


def test_a_backend_that_lacks_its_package_at_the_first_call_is_no_fault_of_the_sample():
    with pytest.raises(UsageError, match="Please install the-compiler"):
        judge(backends.needs_a_package)
    assert judge(backends.at_gelu(lambda: backends.needs_a_package(None, None))).code == "compiler-crash"


@pytest.mark.parametrize(("misses", "code"), [(5, "near-ties"), (6, "compiler-inaccurate")])
def test_other_choices_in_under_half_of_the_calls_are_no_verdict_on_the_compiler(misses, code):
    sample, calls = files("return (x @ w, (x > 0).sum(1))"), count()
    row = judge(with_result(lambda y: y if y.is_floating_point() or next(calls) >= misses else y + 1), sample)
    assert (row.code, row.notes[0]) == (code, f"{misses} of 12 calls miss; they are judged together")


@pytest.mark.parametrize(
    ("backend", "words"),
    [
        (backends.raises, "the compiler raises NotImplementedError in cannot_lower: no lowering for <gelu>"),
        (backends.hides, "Dynamo hides that the compiler raises UnsupportedOperatorException"),
        (lambda graph, _: None, "a backend returns a callable, not NoneType"),
        (with_result(lambda y: y @ y), "the compiled graph raises RuntimeError"),
    ],
)
def test_an_exception_is_a_crash(backend, words):
    row = judge(backend)
    assert (row.verdict, row.code, row.error, words in row.message) == ("failed", "compiler-crash", None, True)


def test_dynamo_cannot_pass_eager_off_as_the_compiler(monkeypatch):
    with torch._dynamo.config.patch(suppress_errors=True):
        assert judge(backends.raises).message.startswith("Dynamo hides that the compiler raises NotImplementedError")
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    row = judge(sound)
    assert (row.code, row.message.partition(":")[0]) == ("not-compiled", "Dynamo never called the compiler")


def test_a_broken_graph_is_noted():
    row = judge(sound, files("y = x @ w\nreturn (y * k.item(),)", x=X, w=W, k=tensor(dtype="float64", data=[2.0])))
    assert (row.verdict, "into 2 part(s)" in row.notes[0]) == ("passed", True)


def test_what_eager_does_not_pass_or_draws_at_random_is_not_compiled():
    wrong = edited(converted(LAYERS).files(), "* 2", "* 3")
    row = judge(backends.raises, conversion=wrong)
    assert (row.code, row.compiler, "not compiled" in row.notes[-1]) == ("graph-changed", None, True)
    assert judge(sound, files("return (F.dropout(x, 0.5) @ w,)")).code == "not-compared"
    assert judge(sound, files("unused = torch.rand([])\nreturn (x @ w,)")).verdict == "passed"


def test_the_module_means_what_the_sample_does_on_this_device():
    body = """
        torch._C._set_grad_enabled(True)
        n = s0
        n += 1
        signs = (-1) ** torch.arange(16, device=device(type="cuda", index=0))
        return ((x.cuda() @ w * signs).to("cuda:0")[: n - s0], x[:n])
    """
    row = judge(sound, files(body, s0=size(4), x=X, w=W))
    assert (row.verdict, row.error) == ("passed", row.compiler.eager_error)


def test_a_float32_sample_may_differ_in_its_last_digits():
    assert judge(with_result(lambda y: y * (1 + 1e-6)), conversion=LAYERS).verdict == "passed"
    assert judge(backends.three_percent_off, conversion=LAYERS).code == "compiler-inaccurate"


def test_a_dead_process_costs_one_sample_and_the_next_is_compiled_and_timed():
    save_pairs(a=LAYERS, b=files("return ((x @ w).tanh() @ w,)"))
    status, output = invoke("validate", "half", *HERE, "--compiler", planted("kills"), "--jobs", 1, "--json", "r.json")
    killed, passed = rows("r.json")
    assert (status, killed["code"], "SIGSEGV" in killed["message"]) == (1, "compiler-crash", True)
    assert passed["verdict"] == "passed"
    assert ("Segmentation fault" in killed["compiler"]["traceback"], killed["compiler"]["in_float32"]) == (True, True)
    assert passed["compiler"]["speedup"] == pytest.approx(
        passed["compiler"]["eager_seconds"] / passed["compiler"]["seconds"], rel=0.01
    )
    assert load("r.json")["compilers"][0]["speedup"] == pytest.approx(passed["compiler"]["speedup"], abs=1e-3)
    assert f"graphnet reduce half/a --against originals/a --device cpu --compiler {planted('kills')}" in output


def test_a_backend_reaches_neither_the_reference_nor_the_runner_of_the_log(capsys):
    start_fork_server()
    box, pair = Sandbox(planted("spoils_torch"), "cpu"), (parse(converted(SERVED).files()), parse(SERVED))
    for _ in range(2):
        with inference_session():
            steps = CompiledSample("a", *pair, Options(), box)
            assert (steps.prepare().code, steps.compile().code) == (None, "compiler-inaccurate")
    box.stop()
    assert "| ::error::from the backend ##\\[error]too" in capsys.readouterr().err.splitlines()


def test_a_hang_is_a_crash_and_takes_the_helpers_and_the_temporary_folder_along():
    start_fork_server()
    box = Sandbox(planted("hangs"), "cpu")
    with inference_session():
        steps = CompiledSample("a", parse(converted(SERVED).files()), parse(SERVED), Options(), box)
        steps.prepare()
        box.start()
        ask, note = box.call, Path("helper.pid")

        def until_it_hangs(method, *args):
            box.timeout = 0.1 if method == "call" else None
            return ask(method, *args)

        box.call, waiting = until_it_hangs, sandbox.wait
        with pytest.MonkeyPatch.context() as patch:  # the clock starts once the backend has started its helper
            patch.setattr(
                sandbox,
                "wait",
                lambda ends, limit: (
                    limit and wait_until(lambda: note.exists() and note.read_text()),
                    waiting(ends, limit),
                )[1],
            )
            row = steps.compile()
    pid, folder = note.read_text().split()
    assert (row.code, "hangs" in row.message, Path(folder).exists()) == ("compiler-crash", True, False)
    assert wait_until(lambda: not psutil.pid_exists(int(pid)) or have_ended([psutil.Process(int(pid))])())


def test_the_time_limit_holds_for_the_import():
    start_fork_server()
    Path("slow.py").write_text("import time\ntime.sleep(600)")
    with pytest.raises(UsageError, match="cannot be imported: the compiler hangs"):
        Sandbox("slow.py:backend", "cpu", timeout=0.2).start()


def test_a_process_that_has_kept_too_much_memory_is_replaced():
    start_fork_server()
    box = Sandbox("eager", "cpu")
    box.start()
    first = box.process.pid
    box.start()
    assert (box.process.pid, box.version) == (first, f"torch {torch.__version__}")
    box.memory -= 2**31
    box.start()
    assert box.process.pid != first
    box.stop()


def test_a_misspelt_function_is_named():
    with pytest.raises(UsageError, match="did you mean 'raises'"):
        load_backend(planted("raise"))


def test_a_receipt_goes_by_the_backends_neighbours_too():
    Path("mine.py").write_text("def backend(graph, inputs):\n    import kernels.norms")
    Path("kernels").mkdir()
    digests = [(Path("kernels/norms.py").write_text(text), digest_of_backend("mine.py:backend"))[1] for text in "aab"]
    assert digests[0] == digests[1] != digests[2]


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--against", "half", "--compiler", "inducter"), "graphnet, inductor"),
        (("--against", "half", "--compiler", ""), "give a backend's name"),
        (("--compiler", "inductor"), "needs --against"),
        (("--against", "half", "--compiler", "inductor", "--check", "static"), "makes none"),
    ],
)
def test_bad_usage(flags, words):
    save_pairs(a=PLAIN)
    status, output = invoke("validate", "half", "--device", "cpu", *flags)
    assert (status, words in output) == (2, True), output


def test_a_fault_at_another_size_is_reduced_to_its_call_in_a_folder_that_can_be_sent():
    save_pairs(a=SIZED)
    shutil.copy(backends.__file__, "mine.py")
    flags = ("--compiler", "mine.py:keeps_the_traced_size", "--dynamic")
    status, output = invoke_verbatim("reduce", "half/a", *HERE, *flags, "--out", "small")
    assert (status, "failed[compiler-inaccurate]" in output, "1 of 4 calls" in output) == (0, True, True), output
    assert set(flags) <= set(shlex.split(output.splitlines()[-1]))
    Path("mine.py").unlink()
    script = Path("small").rename("sent") / "repro.py"
    assert ("graphnet_cli" in script.read_text(), torch.__version__ in script.read_text()) == (False, True)
    done = subprocess.run([sys.executable, script], capture_output=True, text=True)
    assert done.stderr.endswith("the compiled result is wrong\n")


def test_the_script_runs_on_stored_values():
    shutil.copytree(ROOT / "tests/stored/41bc858/out/float16/real", "small")
    shutil.copytree(ROOT / "tests/stored/41bc858/samples/real", "small/original")
    sample, original = (read_folder(Path(name)).files for name in ("small", "small/original"))
    steps, row = steps_of(off := with_result(lambda y: y * 1.03), original, sample)
    assert (row.code, row.values, row.dtype) == ("compiler-inaccurate", "real", FP16)
    assert (run_script(steps, "eager"), "is wrong" in run_script(steps, off)) == (None, True)


def test_times_are_medians_after_warming_up():
    rounds = [(9, 99), (9, 99), (6, 2), (6, 2), (70, 1), (6, 50), (6, 2)]
    assert timing.medians(rounds.__getitem__, 1000) == (6, 2)
    assert timing.medians(rounds.__getitem__, 100) == (9, 99)  # a slow eager must not use up the time limit


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux confines a thread to a core")
def test_every_thread_is_timed_on_one_core_and_gets_the_others_back():
    before, done = psutil.Process().cpu_affinity(), threading.Event()
    (thread := threading.Thread(target=done.wait)).start()
    with timing.on_one_core([]):
        confined = [psutil.Process(each).cpu_affinity() for each in (None, thread.native_id)]
    after = psutil.Process(thread.native_id).cpu_affinity()
    done.set()
    assert (len(confined[0]), confined[1], after) == (1, confined[0], before)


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
