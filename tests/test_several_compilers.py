"""Reports on compilers: rows for each, receipts, causes, merges and baselines."""

import json
import re
from pathlib import Path
from xml.etree import ElementTree

import pytest
import torch
from builders import PLAIN, converted, edited, save
from processes import invoke, invoke_verbatim, load

BACKENDS = """
def sound(graph, _):
    open("compiled.log", "a").write("sound\\n")
    return lambda *arguments: graph(*arguments)

def broken(graph, _):
    open("compiled.log", "a").write("broken\\n")
    raise NotImplementedError("no lowering")
"""


def test_each_compiler_gets_a_row_and_a_second_run_compiles_nothing():
    half = converted(PLAIN).files()
    for name, sample in ("a", half), ("wrong", edited(half, "relu", "gelu")):
        save(Path("in", name), PLAIN), save(Path("half", name), sample)
    Path("ours.py").write_text(BACKENDS)

    def run(*functions):
        Path("compiled.log").write_text("")
        compilers = [word for function in functions for word in ("--compiler", f"ours.py:{function}")]
        flags = ("--out", "kept", "--device", "cpu", "--jobs", 1, "--json", "r.json")
        status, output = invoke("validate", "half", "--against", "in", *compilers, *flags)
        assert status == 1, output
        return set(Path("compiled.log").read_text().split()), [
            row | {"seconds": 0} for row in load("r.json")["samples"]
        ]

    compiled, rows = run("sound", "broken")
    assert (compiled, load("r.json")["torch"]) == ({"sound", "broken"}, torch.__version__)
    assert [(row["sample"], row["asked_compiler"], bool(row["compiler"])) for row in rows] == [
        ("a", "ours.py:broken", True),
        ("a", "ours.py:sound", True),
        ("wrong", "ours.py:broken", False),
        ("wrong", "ours.py:sound", False),
    ]
    assert "--compiler ours.py:broken" in rows[0]["commands"][-1]
    assert run("broken", "sound") == (set(), rows)
    Path("ours.py").write_text(BACKENDS.replace("no lowering", "still none"))
    assert run("broken")[0] == {"broken"}


def test_the_receipts_of_validate_follow_the_original_and_leave_those_of_convert_alone():
    save(Path("in/a"), PLAIN)
    flags = ("--out", "half", "--check", "static", "--jobs", 1)
    convert, validate = ("convert", "in", "--dtype", "bf16", *flags), ("validate", "half", "--against", "in", *flags)
    runs = (convert, validate, validate, convert, (*validate, "--force"))
    assert ["already done" in invoke(*run)[1] for run in runs] == [False, False, True, True, False]
    Path("in/a/model.py").write_bytes(edited(PLAIN, "relu", "gelu")["model.py"])
    assert invoke(*validate)[0] == 1


def row(sample, compiler="tvm", cause=None, in_float32=False, calls=9, speedup=1.0):
    found = {"name": compiler, "cause": cause, "calls": calls, "speedup": speedup}
    if not cause:
        return {"sample": sample, "dtype": "float16", "verdict": "passed", "compiler": found}
    failure = {"verdict": "failed", "code": "compiler-crash", "message": f"{cause} at size {calls}"}
    failure |= {"compiler": found | {"in_float32": in_float32}, "commands": [f"graphnet reduce {sample}"]}
    return row(sample) | failure


def write(name, *rows, **run):
    compilers = sorted({each["compiler"]["name"] for each in rows})
    runs = [{"command": "validate", "options": {"compiler": compilers if compilers[1:] else compilers[0]}} | run]
    Path(name).write_text(
        json.dumps({"schema": 1, "samples": rows, "runs": runs, "complete": run.get("finished", True)})
    )


@pytest.mark.parametrize("passes", [0, 40])
def test_every_format_gives_each_cause_with_its_count_and_command_and_those_in_half_first(passes, monkeypatch):
    write(
        "r.json",
        *(row(f"any{at}", cause="no such op", in_float32=True) for at in range(3)),
        row("rare", cause="bad cast"),
        row("large", cause="bad add", calls=50),
        row("small", cause="bad add", calls=2),
        *(row(f"good{at}") for at in range(passes)),
    )
    monkeypatch.setenv("GITHUB_ACTIONS", "true")
    output = invoke_verbatim("report", "r.json", "--markdown", "r.md", "--junit", "r.xml")[1]
    terminal, _, annotations = output.partition("::error")
    junit = ElementTree.parse("r.xml").find(".//system-out").text
    for shown in (terminal, annotations, junit, Path("r.md").read_text()):
        titles = re.findall(r"(only in half precision|in float32 too)(?:: |%3A |` \()(\d)", shown)
        assert titles == [("only in half precision", "2"), ("only in half precision", "1"), ("in float32 too", "3")]
        assert re.findall(r"compiler-crash]: ([a-z ]+\d)", shown) == [
            "bad add at size 2",
            "bad cast at size 9",
            "no such op at size 9",
        ]
        assert re.findall(r"graphnet reduce (\w+)", shown) == ["small", "rare", "any0"]


def test_two_compilers_reports_merge_side_by_side():
    write("tvm.json", row("a", cause="bad add"), row("b"))
    write("iree.json", row("a", "iree", speedup=2.0), row("b", "iree"))
    status, output = invoke("report", "tvm.json", "iree.json", "--json", "both.json")
    assert (status, len(load("both.json")["samples"]), "warning" in output) == (1, 4, False)
    assert "a fp16 2.00x crash b fp16 1.00x 1.00x" in output
    assert re.search(r"iree float16 2 0 0 0 .* tvm float16 1 0 1 0", output)


def test_compilers_go_by_the_shortest_names_that_tell_them_apart():
    compilers = ["a/tvm_backend.py:run", "inductor", "new/x.py:f", "old/x.py:f", "ours.py:fast", "ours.py:safe"]
    write("r.json", *(row("a", compiler) for compiler in compilers))
    header = invoke_verbatim("report", "r.json")[1].splitlines()[0].split()
    assert header == ["sample", "dtype", "tvm", "inductor", "new/x.py:f", "old/x.py:f", "ours:fast", "ours:safe"]


def test_each_compilers_shards_must_add_up():
    write("1.json", row("a"), shard={"index": 1, "count": 2})
    write("2.json", row("b", "iree"), shard={"index": 2, "count": 2})
    assert invoke("report", "1.json", "2.json")[0] == 1


def test_a_baseline_is_matched_by_compiler_and_a_much_slower_row_fails_nothing():
    write("before.json", row("a", cause="bad add"), row("a", "iree"), row("b", speedup=3.0), row("c", speedup=1.5))
    write("now.json", row("a", cause="bad cast"), row("b"), row("c"))
    status, output = invoke("report", "now.json", "--baseline", "before.json", "--strict")
    assert (status, "also has rows in iree" in output) == (0, True)
    assert "Much slower than the baseline: 1 b (float16, tvm): speedup 3.00x -> 1.00x" in output
    assert "Causes that the baseline lacks: 1 compiler-crash in tvm, only in half precision: bad cast" in output
    write("now.json", row("a", "iree", cause="bad add"))
    assert invoke("report", "now.json", "--baseline", "before.json")[0] == 1


@pytest.mark.parametrize("is_resumable", [False, True])
def test_only_a_run_that_kept_receipts_is_said_to_resume(is_resumable):
    write("cut.json", row("a"), finished=False, is_resumable=is_resumable)
    assert ("to resume" in invoke("report", "cut.json")[1]) == is_resumable
