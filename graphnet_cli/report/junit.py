"""JUnit XML: a suite per dtype and compiler with a case per sample, and a suite for what concerns the whole run."""

from xml.etree.ElementTree import Element, SubElement, indent, tostring

from graphnet_cli.report import speedups, text
from graphnet_cli.report.baseline import Changes, failing
from graphnet_cli.report.causes import causes
from graphnet_cli.report.remarks import figures, remarks, warnings
from graphnet_cli.results import Report, Verdict

_COUNTED = {"tests": "testcase", "failures": "*/failure", "errors": "*/error", "skipped": "*/skipped"}


def to_junit(report: Report, changes: Changes | None) -> str:
    """Write a test case for each row. One that neither passed nor fails the run is marked as skipped."""
    fails = {result.key for result in failing(report, changes)}
    worse = {change.result.key: change for change in changes.worse} if changes else {}
    root = Element("testsuites", name="graphnet")
    for name, results in text.suites(report.samples).items():
        suite = SubElement(root, "testsuite", name=name)
        for result in results:
            case = _case(suite, result.sample, result.seconds or 0.0)
            if result.verdict is not Verdict.PASSED:
                tag = "error" if result.verdict is Verdict.ERROR else "failure"
                mark = SubElement(case, tag if result.key in fails else "skipped", message=text.headline(result))
                traceback = result.compiler.traceback if result.compiler else None
                mark.text = "\n".join([text.diagnosis(result), *map(text.printable, (traceback or "").splitlines())])
                mark.set("type", text.printable((result.compiler and result.compiler.cause) or str(result.code)))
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
    summary = [*figures(report), *speedups.plain_plot(report.samples)]
    for cause in (cause for cause in causes(report.samples) if cause.is_a_compilers):
        summary += ["", f"{cause.title}: {len(cause.rows)} failed", text.headline(cause.first), cause.command or ""]
    if summary:
        SubElement(suite, "system-out").text = "\n".join(summary)
    if said:
        SubElement(suite, "system-err").text = "\n".join(map(text.printable, said))
    if len(suite):
        root.append(suite)


def _case(suite: Element, name: str, seconds: float) -> Element:
    return SubElement(
        suite, "testcase", classname=suite.attrib["name"], name=text.printable(name), time=f"{seconds:.3f}"
    )
