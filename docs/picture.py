"""Draw docs/report.svg from a real run: `make picture`."""

import io
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from rich.console import Console

from graphnet_cli.report.json_format import read_report
from graphnet_cli.report.terminal import print_report

ARGUMENTS = ["convert", "samples/", "--dtype", "fp16", "--no-repair"]
# Rich's own template loads a font from the web.
TEMPLATE = """<svg xml:space="preserve" viewBox="0 0 {width} {height}" xmlns="http://www.w3.org/2000/svg">
<style>
.{unique_id}-matrix {{ font-family: "DejaVu Sans Mono", Menlo, monospace; font-size: {char_height}px; }}
.{unique_id}-title {{ font: bold 18px sans-serif; }}
{styles}
</style>
<defs>{lines}</defs>
{chrome}
<g transform="translate({terminal_x}, {terminal_y})">{backgrounds}<g class="{unique_id}-matrix">{matrix}</g></g>
</svg>
"""

with TemporaryDirectory() as scratch:
    report = Path(scratch, "report.json")
    subprocess.run([sys.executable, "-m", "graphnet_cli", *ARGUMENTS, "--out", scratch, "--json", report], check=False)
    console = Console(file=io.StringIO(), width=80, record=True, force_terminal=True)
    print_report(console, read_report(report), None)
    console.save_svg("docs/report.svg", title=" ".join(["graphnet", *ARGUMENTS]), code_format=TEMPLATE, unique_id="r")
