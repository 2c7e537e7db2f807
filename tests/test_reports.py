"""The report in each format, baselines, and merging."""

import io
import json
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

import pytest
from builders import ROOT
from click.testing import CliRunner
from markdown_it import MarkdownIt
from rich.console import Console

from graphnet_cli.cli.main import main
from graphnet_cli.diagnostics import CURES, Code, Finding, Location
from graphnet_cli.report.json_format import read_report, to_json
from graphnet_cli.report.junit import to_junit
from graphnet_cli.report.markdown import to_markdown
from graphnet_cli.report.terminal import print_report
from graphnet_cli.results import Repair, Report, Result, Verdict

HOSTILE = "[bold red]x[/] <img src=a> ``|\x1b[2J\n# y"


def result(name, verdict, code=Code.CRASH):
    finding = Finding(code, f"it broke in {name}", Location(f"{name}/model.py", 7), "linear", f"y = f({name!r})")
    return Result.of(name, "bfloat16", Verdict(verdict), None if verdict == "passed" else finding, evidence="cpu")


def printed(report):
    console = Console(file=io.StringIO(), width=80)
    print_report(console, report, None)
    return console.file.getvalue()


def report_command(*arguments, **reports):
    for name, verdicts in reports.items():
        Path(f"{name}.json").write_text(to_json(Report([result(*pair) for pair in verdicts.items()])))
    return CliRunner().invoke(main, ["report", *arguments])


def test_failures_are_grouped_and_fit_80_columns():
    text = printed(
        Report([result(f"sample{index}", "failed") for index in range(40)] + [result("odd", "error", Code.TIMEOUT)])
    )
    assert "crash in linear: 40 failed" in text
    assert "failed[crash]: it broke in sample0\n  --> sample0/model.py:7\n" in text
    assert "not on a GPU" in " ".join(text.split())
    assert max(map(len, text.splitlines())) <= 80
    assert "\x1b" not in text


def test_names_from_samples_stay_plain_text():
    repaired = replace(result(HOSTILE + "2", "passed"), repairs=(Repair(HOSTILE, (HOSTILE,)),), notes=(HOSTILE,))
    report = Report([result(HOSTILE, "failed"), repaired])
    assert "[bold red]x[/]" in printed(report)
    assert "\x1b" not in printed(report)
    html = MarkdownIt("commonmark").render(to_markdown(report, None))
    assert "<img" not in html
    assert "<h1>" not in html
    assert (
        ElementTree.fromstring(to_junit(report, None)).find(".//testcase").get("name").startswith("[bold red]x[/] <img")
    )


def test_junit_counts_each_verdict():
    report = Report([result(verdict, verdict) for verdict in Verdict])
    suite = ElementTree.fromstring(to_junit(report, None))[0]
    assert suite.attrib == {"name": "bfloat16", "tests": "4", "failures": "1", "errors": "1", "skipped": "1"}
    assert ElementTree.fromstring(to_junit(replace(report, strict=True), None))[0].get("failures") == "2"


@pytest.mark.parametrize(
    ("verdict", "flags", "status"),
    [("passed", [], 0), ("unverified", [], 0), ("unverified", ["--strict"], 1), ("failed", [], 1), ("error", [], 1)],
)
def test_exit_status(verdict, flags, status):
    assert report_command("now.json", *flags, now={"a": verdict}).exit_code == status


@pytest.mark.parametrize(
    ("now", "status", "line"),
    [
        ({"old": "failed", "good": "passed"}, 0, "0 worse, 0 better"),
        ({"old": "passed"}, 0, "better: old (bfloat16): failed -> passed"),
        ({"good": "error"}, 1, "worse: good (bfloat16): passed -> error"),
        ({"new": "failed"}, 1, "worse: new (bfloat16): new -> failed"),
    ],
)
def test_a_baseline_fails_only_what_got_worse(now, status, line):
    done = report_command("now.json", "--baseline", "before.json", now=now, before={"old": "failed", "good": "passed"})
    assert done.exit_code == status
    assert line in done.output


def test_a_partial_report_never_passes(tmp_path):
    (tmp_path / "cut.json").write_text(to_json(Report([result("a", "passed")], complete=False)))
    done = report_command("cut.json")
    assert (done.exit_code, "partial" in done.output) == (1, True)


@pytest.mark.parametrize(
    "content", ["", "[]", '{"schema": 2, "samples": []}', '{"schema": 1, "samples": [{"sample": 1}]}']
)
def test_what_is_no_report_is_a_usage_error(content, tmp_path):
    (tmp_path / "odd.json").write_text(content)
    done = report_command("odd.json")
    assert (done.exit_code, "odd.json" in done.output) == (2, True)


def test_a_stored_schema_1_report_opens_whole():
    path = ROOT / "tests/stored/report-schema-1.json"
    stored, again = json.loads(path.read_text()), json.loads(to_json(read_report(path)))
    assert len(stored["samples"]) == len(again["samples"]) > 0
    for old, new in zip(stored["samples"], again["samples"], strict=True):
        old["repairs"] = [step | {"precision": "float32", "line": None} for step in old["repairs"]]  # it had neither
        assert old.items() <= new.items()


def test_every_code_has_a_cure():
    assert set(CURES) == set(Code)


def corpus():
    """As trying as a whole dataset gets: 60 repairs, 100 notes, 25 unverified for six reasons, and 4 failures."""
    reason = "values reach 1.29e+05, and float16 ends at 65504"
    for index in range(589):
        name = f"transformers-auto-model/hf-tiny-model-private_tiny-random-Model{index}"
        row = replace(result(name, "passed"), error=0.004, low_flops=0.99, casts=3, values="drawn", scale=1.0)
        if index < 60:
            yield replace(row, repairs=(Repair(reason, tuple(f"add_{at}" for at in range(index + 1))),))
        elif index < 160:
            note = f"{'abcde'[index % 5]}: rounding its weights alone moves the outputs by {index / 7e3:.3g}"
            yield replace(row, notes=(note,), scale=0.2)
        elif index < 185:
            yield replace(result(name, "unverified", list(Code)[index % 6]), op=f"op{index}", notes=(reason,) * 3)
        elif index < 189:
            yield replace(result(name, "failed", list(Code)[6 + index % 3]), op=f"op{index}", notes=(reason,) * 3)
        else:
            yield row


def test_a_whole_dataset_fits_a_screen_and_all_shows_the_rest():
    rows = list(corpus())
    Path("corpus.json").write_text(to_json(Report(rows)))
    text = report_command("corpus.json").output
    # On 80 columns, and with room for the two lines that `convert` adds.
    assert sum(len(line) // 81 + 1 for line in text.splitlines()) <= 58
    assert all(str(row.code) in text for row in rows if row.code)
    assert "failed[" in text
    assert "1 node widened, 99.0% of FLOPs low, 3 casts: values reach" in " ".join(text.split())
    assert max(map(len, text[text.index("repaired: ") :].splitlines())) <= 80
    assert "on drawn values (100 with the weights scaled down, to 0.2 at the least)" in " ".join(text.split())
    everything = report_command("corpus.json", "--all").output
    assert [everything.count(word) for word in ("repaired: ", "note: ", "help: ")] == [60, 100, 29]


def test_a_sample_with_no_flops_has_no_share_of_them():
    rows = [replace(result("none", "passed"), flops=0, low_flops=1.0), replace(result("some", "passed"), low_flops=0.5)]
    Path("pieces.json").write_text(to_json(Report(rows)))
    text = report_command("pieces.json", "--json", "again.json").output
    assert ("100.0%" in text, text.count("50.0%")) == (False, 2)
    assert read_report(Path("again.json")).samples == rows
