"""Any sequence of commands and hand edits on one `--out`: no edit is lost, and what passed a rerun still does."""

import shutil
from pathlib import Path

from builders import OVERFLOWING, PLAIN, edited, rows, rules_file, save, tree
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, invariant, rule, run_state_machine_as_test
from processes import invoke

from graphnet_cli import api

VERSIONS = [OVERFLOWING, edited(OVERFLOWING, "linear(h, w)", "linear(-h, w)"), PLAIN]
OUTPUT, REPAIRS = Path("out/float16/a"), Path("out/repairs.yaml")
MODES = {
    "full": (),
    "static": ("--check", "static"),
    "no repair": ("--no-repair",),
    "timeout": ("--seed", 1, "--timeout", 1e-6),
}


class Session(RuleBasedStateMachine):
    @initialize()
    def convert_a_sample_that_needs_repair(self):
        for folder in ("in", "out"):
            shutil.rmtree(folder, ignore_errors=True)
        save(Path("in/a"), OVERFLOWING)
        self.edits = []  # the bytes of each file as a person last left it
        self.lines = []  # that a person added to repairs.yaml
        self.vouched_for = None  # the rules under which the present output passed a rerun
        self.convert("full", "default", force=False)

    @rule(
        mode=st.sampled_from(list(MODES)),
        rules=st.sampled_from(["default", "default", "rules.yaml", str(REPAIRS)]),
        force=st.sampled_from([False, False, False, True]),
    )
    def convert(self, mode, rules, force):
        before = tree(OUTPUT), REPAIRS.exists() and REPAIRS.read_bytes()
        flags = ("--rules", rules, *MODES[mode], *["--force"] * force, "--device", "cpu", "--json", "r.json")
        status, output = invoke("convert", "in", "--dtype", "fp16", "--out", "out", *flags)
        assert status in (0, 1), output
        (row,) = rows("r.json")
        if mode != "full" and not force and self.vouched_for == rules != str(REPAIRS):
            assert (tree(OUTPUT), REPAIRS.read_bytes()) == before or row["evidence"] == "cpu" == self.passes()
        elif row["verdict"] != "error" and not any("earlier run's" in note for note in row["notes"]):
            self.vouched_for = rules if (row["verdict"], row["evidence"]) == ("passed", "cpu") else None

    @rule(name=st.sampled_from(["model.py", "weight_meta.py", "graph_net.json", "notes.txt"]))
    def edit_an_output(self, name):
        if (OUTPUT / "model.py").exists():
            old = (OUTPUT / name).read_bytes() if (OUTPUT / name).exists() else b""
            new = old + (b" " if name.endswith("json") else f"# edit {len(self.edits)}\n".encode())
            (OUTPUT / name).write_bytes(new)
            self.edits = [*(edit for edit in self.edits if edit != old), new]

    @rule(is_entry=st.booleans())
    def edit_the_repairs(self, is_entry):
        entry = "- {sample: another, node: h, precision: low}  " * is_entry
        self.lines.append(f"{entry}# line {len(self.lines)}")
        text = REPAIRS.read_text()
        REPAIRS.write_text((text.replace("overrides: []", "overrides:") if is_entry else text) + self.lines[-1] + "\n")

    @rule(sample=st.sampled_from(VERSIONS))
    def change_the_original(self, sample):
        shutil.rmtree("in")
        save(Path("in/a"), sample)
        self.vouched_for = None

    def passes(self):
        result = api.validate(api.load(OUTPUT), against=api.load("in/a"), device="cpu")
        return result.verdict == "passed" and result.evidence

    @invariant()
    def no_edit_is_lost(self):
        assert set(self.edits) <= set(tree(Path("out")).values())
        assert [line for line in REPAIRS.read_text().splitlines() if line in self.lines] == self.lines

    @invariant()
    def what_passed_a_rerun_still_validates(self):
        assert not self.vouched_for or self.passes()


def test_any_sequence_of_runs_and_edits(tmp_path):
    rules_file(tmp_path, "fp32_only_functions: [F.layer_norm]")
    is_long = settings.get_current_profile_name() == "long"
    steps = settings(max_examples=100 if is_long else 3, stateful_step_count=20 if is_long else 8)
    run_state_machine_as_test(Session, settings=steps)
