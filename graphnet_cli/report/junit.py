"""JUnit XML: a suite per dtype and a case per sample."""

from collections import Counter
from xml.etree.ElementTree import Element, SubElement, indent, tostring

from graphnet_cli.report import text
from graphnet_cli.report.baseline import Changes, failing
from graphnet_cli.results import Report, Verdict


def to_junit(report: Report, changes: Changes | None) -> str:
    """What does not fail the run (unverified, or no worse than the baseline) is marked as skipped."""
    fails = {result.key for result in failing(report, changes)}
    root = Element("testsuites", name="graphnet")
    for dtype in sorted({result.dtype for result in report.samples}):
        suite, counts = SubElement(root, "testsuite", name=text.printable(dtype)), Counter[str]()
        for result in (result for result in report.samples if result.dtype == dtype):
            case = SubElement(suite, "testcase", classname=text.printable(dtype), name=text.printable(result.sample))
            if result.verdict is not Verdict.PASSED:
                tag = (
                    "skipped" if result.key not in fails else "error" if result.verdict is Verdict.ERROR else "failure"
                )
                SubElement(case, tag, message=text.headline(result)).text = text.diagnosis(result)
                counts[tag] += 1
        figures = {
            "tests": len(suite),
            "failures": counts["failure"],
            "errors": counts["error"],
            "skipped": counts["skipped"],
        }
        suite.attrib.update({name: str(count) for name, count in figures.items()})
    indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + tostring(root, encoding="unicode") + "\n"
