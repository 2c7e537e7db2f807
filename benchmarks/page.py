"""Measure the HTML report of a whole dataset: its size, and how long Chromium takes to open, filter and sort it.

    python benchmarks/page.py

It needs the `dev` extra, and chromium and chromedriver on PATH. An action is timed from its event until the browser
has drawn the next frame. The CPU time of the page's own thread is given too, since a busy machine hardly changes it.
"""

import sys
import time
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from graphnet_cli.report.baseline import compare
from graphnet_cli.report.html import to_html
from graphnet_cli.report.json_format import to_json
from graphnet_cli.results import Report

sys.path.insert(0, str(Path(__file__).parent.parent / "tests"))
from pages import chromium, many_compiled_rows, many_rows, visit

ROWS = 5000
REPORTS = {
    "with plots, 30% of them failed and worse than the baseline": many_rows(ROWS, 0.3),
    "with plots, all of them failed and worse than the baseline": many_rows(ROWS, 1.0),
    "of five compilers side by side, a quarter of them failed": many_compiled_rows(ROWS),
}
TIMED = """
const [selector, value, done] = arguments;
const control = document.querySelector(selector), start = performance.now();
if (value === null) control.click();
else { control.value = value; for (const kind of ["input", "change"]) control.dispatchEvent(new Event(kind)); }
requestAnimationFrame(() => setTimeout(() => done(performance.now() - start)));
"""
TYPED = "layer_modules_12 softmax"
ACTIONS = {
    "a key in the search": [("[name=search]", TYPED[:length]) for length in (*range(1, len(TYPED) + 1), 0)],
    "a filter": [("[name=verdict]", verdict) for verdict in ("failed", "passed", "") * 4],
    "a sort": [(f"[data-sort={field}]", None) for field in ("sample", "error", "code", "verdict") * 3],
    "opening a row": [(f"#samples tbody tr:nth-child({at}) button", None) for at in range(12, 0, -1)],
}


def cpu_seconds(browser):
    metrics = browser.execute_cdp_cmd("Performance.getMetrics", {})["metrics"]
    return next(metric["value"] for metric in metrics if metric["name"] == "ThreadTime")


def main():
    with TemporaryDirectory() as folder, chromium() as browser:
        for at, (title, rows) in enumerate(REPORTS.items()):
            report, page = Report(list(rows)), Path(folder, f"{at}.html")
            start = time.process_time()
            page.write_text(to_html(report, compare(report, Report())), encoding="utf-8")
            print(f"{len(report.samples):,} rows {title}")
            print(f"  the page: {page.stat().st_size / 1e6:.2f} MB, made in {time.process_time() - start:.1f} s of CPU")
            print(f"  the JSON: {len(to_json(report)) / 1e6:.1f} MB")
            visit(browser, page)
            print(f"  opening it: {browser.execute_script('return performance.now()'):.0f} ms")
            browser.execute_cdp_cmd("Performance.enable", {})
            for name, steps in ACTIONS.items():
                start = cpu_seconds(browser)
                times = [browser.execute_async_script(TIMED, *step) for step in steps]
                cpu = 1000 * (cpu_seconds(browser) - start) / len(steps)
                print(f"  {name}: median {median(times):.0f} ms, worst {max(times):.0f} ms; mean CPU {cpu:.0f} ms")


if __name__ == "__main__":
    main()
