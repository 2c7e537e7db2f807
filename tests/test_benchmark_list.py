"""`--benchmark-list`, and what reports say of the benchmark's values and of a compiler."""

import json
from dataclasses import replace
from html import unescape
from pathlib import Path

import pytest
from builders import BF16, FP16, PLAIN, edited, files, save
from processes import invoke, load

from graphnet_cli.diagnostics import Code, Finding
from graphnet_cli.report.json_format import to_json
from graphnet_cli.results import Compilation, Report, Result, Run, Shard, Verdict

FADES = files(f"return (x{' @ w' * 14},)")  # to zeros in float16, at the benchmark's fifth of the std
FORMATS = {"--json": "r.json", "--junit": "r.xml", "--markdown": "r.md", "--html": "r.html"}
TO_FILES = [word for pair in FORMATS.items() for word in pair]


def convert(*flags, dtype="fp16"):
    """The output, and the lines of the list."""
    status, output = invoke(
        "convert", "samples", "--dtype", dtype, "--device", "cpu", "--jobs", 1, "--benchmark-list", "fit.txt", *flags
    )
    assert status in (0, 1), output
    return output, Path("fit.txt").read_text().splitlines()


def all_reports(output):
    written = (Path(name).read_text() for name in ("r.xml", "r.md", "r.html"))
    return [output, *(" ".join(unescape(text).replace("\\", "").split()) for text in written)]


def test_shards_and_dtypes_add_to_one_list_that_holds_for_the_files_that_are_there():
    for name, sample in {"a/one": PLAIN, "b": PLAIN, "fades": FADES}.items():
        save(Path("samples", name), sample)
    assert convert("--shard", "1/2")[1] == ["float16/a/one"]
    assert convert("--shard", "2/2")[1] == ["float16/a/one", "float16/b"]
    Path("fit.txt").unlink()
    output, lines = convert(*TO_FILES)
    assert ("3 samples already done" in output, lines) == (True, ["float16/a/one", "float16/b"])
    assert all("in float16: 2 fit, 1 zero, 0 inaccurate" in text for text in all_reports(output))

    Path("graphnet-out/float16/b/model.py").write_text("edited")
    Path("only.txt").write_text("a/one")
    output, lines = convert("--list", "only.txt", "--dtype", "fp32", dtype="bf16")
    assert (lines, "no such fit conversion: float16/b" in output) == (["bfloat16/a/one", "float16/a/one"], True)
    # An error leaves the earlier output alone, and so its line. A change to the sample takes both away.
    assert "float16/a/one" in convert("--list", "only.txt", "--force", "--timeout", 1e-6)[1]
    Path("samples/a/one/model.py").write_bytes(edited(PLAIN, "import torch", "import os")["model.py"])
    assert "float16/a/one" not in convert("--list", "only.txt")[1]


def test_what_is_unverified_or_cannot_be_spelled_is_not_listed():
    save(Path("samples/silent"), files("return (x @ w * 0,)"))
    save(Path("samples/two\nlines"), PLAIN)
    output, lines = convert("--skip-unverified")
    assert (lines, "can spell its name" in output) == ([], True)


@pytest.mark.parametrize(
    ("flags", "words"),
    [
        (("--dtype", "fp16", "--benchmark-list", "mine.txt"), "is not a benchmark list"),
        (("--dtype", "fp16", "--benchmark-list", "r.json", "--json", "r.json"), "another flag too"),
        (("--dtype", "fp16", "--benchmark-list", "fit.txt", "--check", "static"), "makes none"),
        (("--dtype", "fp32", "--benchmark-list", "fit.txt"), "needs --dtype bf16 or fp16"),
    ],
)
def test_bad_usage_costs_no_run_and_no_file(flags, words):
    save(Path("samples/a"), PLAIN)
    Path("mine.txt").write_text("a\n")
    status, output = invoke("convert", "samples", *flags)
    assert (status, words in output, Path("mine.txt").read_text()) == (2, True, "a\n")
    assert not Path("graphnet-out").exists()


def report_of(*reports):
    for at, report in enumerate(reports):
        Path(f"{at}.json").write_text(to_json(report))
    status, output = invoke("report", *(f"{at}.json" for at in range(len(reports))), *TO_FILES)
    return status, all_reports(output)


def test_zeros_are_counted_without_the_flag_and_nothing_is_called_fit():
    plain = Result("a", FP16, Verdict.PASSED, float32_outputs=1)
    _, texts = report_of(Report([plain, replace(plain, sample="b", benchmark="zero")], runs=[Run("convert")]))
    assert all("in float16: 1 zero" in text and "0 fit" not in text for text in texts)
    (census,) = load("r.json")["census"]
    assert (census["counts"]["zero"], census["float32_outputs"]) == (1, ["a", "b"])


def compiled(name, speedup, error=0.004, code=None, compiler="<b>mine</b>"):
    verdict, finding = (Verdict.FAILED, Finding(code, "it is wrong")) if code else (Verdict.PASSED, None)
    return Result.of(name, BF16, verdict, finding, error=error, compiler=Compilation(compiler, 0.005, speedup, 3.0))


def test_merged_shards_give_the_geometric_mean_of_what_passed_and_a_plot():
    first = [compiled("a", 8.0), compiled("c", 100.0, 0.5, Code.COMPILER_INACCURATE)]
    second = [compiled("b", 0.5, 0.0), compiled("d", None, None, Code.COMPILER_CRASH)]
    shards = (Report(rows, runs=[Run("validate", shard=Shard(at, 2))]) for at, rows in enumerate((first, second), 1))
    status, texts = report_of(*shards)
    said = "<b>mine</b> in bfloat16: 2 of 4 passed, 1 inaccurate, 1 crashed. Speedup over eager: 2.00x"
    assert (status, load("r.json")["compilers"][0]["speedup"]) == (1, 2.0)
    assert all(said in text and "Speedup against error" in text for text in texts)
    page = Path("r.html").read_text()
    assert (page.count("<circle"), "<b>mine" in page) == (3, False)


def test_a_baseline_excuses_a_known_miscompilation_and_no_new_one():
    known = Report([compiled("a", 2.0), compiled("b", 2.0, 0.5, Code.COMPILER_INACCURATE)])
    Path("known.json").write_text(to_json(known))
    Path("now.json").write_text(to_json(replace(known, samples=[compiled("a", None, None, Code.COMPILER_CRASH)])))
    assert [invoke("report", name, "--baseline", "known.json")[0] for name in ("known.json", "now.json")] == [0, 1]


def test_a_report_with_an_impossible_speedup_is_refused():
    content = json.loads(to_json(Report([compiled("a", 2.0)])))
    content["samples"][0]["compiler"]["speedup"] = -1
    Path("r.json").write_text(json.dumps(content))
    assert invoke("report", "r.json")[0] == 2
