"""The manual's commands and programs work, and its tables are complete."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import pytest
from builders import BF16, ROOT, SAMPLES, converted, graphnet, validate
from processes import invoke_verbatim

from graphnet_cli import __version__
from graphnet_cli.cli.main import main
from graphnet_cli.diagnostics import CURES
from graphnet_cli.results import Result
from graphnet_cli.sample.folder import read_folder

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def blocks(page, language):
    return re.findall(rf"```{language}\n(.*?)```", page.read_text(), re.DOTALL)


def anchors(page):
    titles = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
    return [re.sub(r"[^\w -]", "", title.lower()).replace(" ", "-") for title in titles]


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_commands_programs_and_links_work(page, tmp_path):
    for folder in ("samples", "examples"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    output = ""
    for line in "".join(blocks(page, "sh")).splitlines():
        if line.startswith("graphnet "):
            status, printed = invoke_verbatim(*shlex.split(line, comments=True)[1:])
            assert status == int("# exits 1" in line), line + printed
            output += printed
    for shown in blocks(page, "text"):
        assert shown in output
    for program in blocks(page, "python"):
        if "graphnet" in program:
            exec(program, {})
        else:  # it reads files, and must need nothing of ours for that
            without_us = "import sys; sys.modules['graphnet_cli'] = None\n"
            subprocess.run([sys.executable, "-c", without_us + program], check=True)
    for link, anchor in re.findall(r"\]\((?!https:)([^)#]*)#?([^)]*)", page.read_text()):
        target = page.parent / (link or page.name)
        assert anchor in anchors(target) if anchor else target.exists()


def test_every_flag_code_and_field_is_in_the_manual():
    commands, failures, formats = (
        (ROOT / f"docs/{name}.md").read_text() for name in ("commands", "failures", "formats")
    )
    for command in main.commands.values():
        assert all(flag in commands for option in command.params for flag in option.opts if flag.startswith("--"))
    assert all(f"`{code}`" in failures and cure in failures for code, cure in CURES.items())
    assert all(f"`{field}`" in formats for field in Result.__dataclass_fields__)
    assert blocks(ROOT / "docs/rules.md", "yaml") == [(ROOT / "examples/rules.yaml").read_text()]


def test_version_and_completion():
    assert __version__ in graphnet("--version").stdout
    words = {"_GRAPHNET_COMPLETE": "bash_complete", "COMP_WORDS": "graphnet convert --dtype b", "COMP_CWORD": "3"}
    script = Path(sys.executable).with_name("graphnet")
    assert subprocess.check_output([script], env=os.environ | words, text=True).strip() == "plain,bf16"


def test_a_stored_sample_and_stored_rules_still_open():
    original, stored = read_folder(SAMPLES / "masked_encoder").files, ROOT / "tests/stored"
    result = validate(read_folder(stored / "converted-1").files)
    assert (result.verdict, result.dtype) == ("passed", BF16)
    assert converted(original, rules=stored / "rules-1.yaml").result.casts > 0
