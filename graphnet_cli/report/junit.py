"""JUnit XML: a suite per dtype with a case per sample, and a suite for what concerns the whole run."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from graphnet_cli.report import speedups, text
from graphnet_cli.report.baseline import Changes, failing
from graphnet_cli.report.remarks import figures, remarks, warnings
from graphnet_cli.results import Report, Verdict

_COUNTED = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}


def to_junit(report: Report, changes: Changes | None) -> str:
    """What does not fail the run (unverified, or no worse than the baseline) is marked as skipped."""
    fails = {result.key for result in failing(report, changes)}
    worse = {change.result.key: change for change in changes.worse} if changes else {}
    root = Element("testsuites", name="graphnet")
    for dtype in sorted({result.dtype for result in report.samples}):
        suite = SubElement(root, "testsuite", name=text.printable(dtype))
        for result in (result for result in report.samples if result.dtype == dtype):
            case = _case(suite, result.sample, result.seconds or 0.0)
            if result.verdict is not Verdict.PASSED:
                tag = (
                    "skipped" if result.key not in fails else "error" if result.verdict is Verdict.ERROR else "failure"
                )
                SubElement(case, tag, message=text.headline(result)).text = text.diagnosis(result)
            elif result.key in fails:
                SubElement(case, "failure", message=f"worse than the baseline: {worse[result.key]}")
    _add_whole_run(root, report, changes)
    for suite in root:
        suite.attrib.update({name: str(len(suite.findall(path))) for name, path in _COUNTED.items()})
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"


def _add_whole_run(root: Element, report: Report, changes: Changes | None) -> None:
    suite, said = Element("testsuite", name="run"), warnings(report, changes)
    for remark in remarks(report, changes):
        if remark.fails_as:
            failure = SubElement(_case(suite, remark.fails_as, 0.0), "failure", message=remark.message)
            failure.text = "\n".join(map(text.printable, remark.items))
        else:
            said += [remark.message, *remark.items]
    if summary := [*figures(report), *speedups.plain_plot(report.samples)]:
        SubElement(suite, "system-out").text = "\n".join(summary)
    if said:
        SubElement(suite, "system-err").text = "\n".join(map(text.printable, said))
    if len(suite):
        root.append(suite)


def _case(suite: Element, name: str, seconds: float) -> Element:
    return SubElement(
        suite, "testcase", classname=suite.attrib["name"], name=text.printable(name), time=f"{seconds:.3f}"
    )
