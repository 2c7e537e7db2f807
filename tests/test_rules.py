"""Rules files: their errors, and what extends what."""

import textwrap

import pytest
from builders import SAMPLES, W, X, convert, converted, files, graphnet, rules_file, wide

from graphnet_cli.diagnostics import UsageError
from graphnet_cli.rules.loader import PRESETS, load_rules
from graphnet_cli.rules.printer import print_override, print_rules
from graphnet_cli.rules.resolved import check_rules, effective_rules

MISTAKES = {
    "fp32_only_function: [torch.exp]": (3, "did you mean 'fp32_only_functions'"),
    "fp32_only_functions:\n  - torch.exp\n  - torch.nn.functional.softmx": (
        5,
        "did you mean 'torch.nn.functional.softmax'",
    ),
    "fp32_only_functions: [torch.gelu]": (3, "did you mean 'torch.nn.functional.gelu'"),
    "fp32_only_functions: [torch.load]": (3, "no tensor function"),
    "fp32_only_functions: [torch.exp]\nfp32_only_functions: [torch.log]": (4, "duplicate key"),
    "low_precision_functions: [x.exp_]\nfp32_only_functions: [torch.exp]": (4, "both FP32-only and low"),
    "preserved_parameters:\n  - {function: F.layer_norm, arguments: [wieght]}": (4, "did you mean 'weight'"),
    "preserved_parameters:\n  - {function: F.layer_norm}": (4, "`function` with `arguments`"),
    "preserved_parameters:\n  - name: *pos*": (4, "quote a pattern"),
    "overrides:\n  - {node: a, precision: float23}": (4, "did you mean 'float32'"),
    "overrides:\n  - {precision: float32}": (4, "give `node`, `module` or `up_to`"),
    "overrides:\n  - {up_to: a, precision: low}": (4, "must be float32"),
    "keep_upcasts: always": (3, "true or false"),
    "overrides: [": (3, "not valid YAML"),
    "fp32_only_functions: !!python/object/apply:os.getcwd [[]]": (3, "expected a name"),
}


@pytest.mark.parametrize(("text", "expected"), MISTAKES.items())
def test_a_mistake_is_named_with_its_line(text, expected, tmp_path):
    line, hint = expected
    with pytest.raises(UsageError) as caught:
        check_rules(load_rules(rules_file(tmp_path, text)))
    assert f"rules.yaml:{line}: " in str(caught.value)
    assert hint in str(caught.value)


@pytest.mark.parametrize(
    ("text", "hint"),
    [
        ("", "empty"),
        ("version: 2", "version 1"),
        ("extends: mine.yaml", "extends itself"),
        ("extends: defualt", "'default'"),
    ],
)
def test_a_file_that_cannot_start_says_why(text, hint, tmp_path):
    (tmp_path / "mine.yaml").write_text(text)
    with pytest.raises(UsageError, match=hint):
        load_rules("mine.yaml")


def test_a_file_wins_over_what_it_extends(tmp_path):
    (tmp_path / "team").mkdir()
    (tmp_path / "team/base.yaml").write_text("extends: conservative")
    (tmp_path / "team/mine.yaml").write_text("extends: base.yaml\nlow_precision_functions: [Tensor.exp_]")
    functions = check_rules(load_rules("team/mine.yaml")).functions
    assert not functions["exp"].wide
    assert functions["log"].wide
    assert [path.name for path in load_rules("team/mine.yaml").files] == ["base.yaml", "mine.yaml"]


def test_a_file_can_switch_off_what_it_extends(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: subgraphs\nkeep_upcasts: false")
    assert load_rules("subgraphs").keep_upcasts
    assert not load_rules("mine.yaml").keep_upcasts


@pytest.mark.parametrize("preset", PRESETS)
def test_what_show_prints_is_a_rules_file_that_means_the_same(preset, tmp_path):
    def meaning(name):
        policy = check_rules(load_rules(name))
        return {name: rule.wide for name, rule in policy.functions.items()}, {
            f: set(a) for f, a in policy.preserved_arguments.items()
        }

    (tmp_path / "shown.yaml").write_text(print_rules(effective_rules(load_rules(preset))))
    assert meaning("shown.yaml") == meaning(preset)
    assert bool(load_rules("shown.yaml").keep_upcasts) == bool(load_rules(preset).keep_upcasts)
    assert not load_rules(preset).preserved_names


def test_up_to_keeps_all_that_leads_to_a_node_and_nothing_else(tmp_path):
    body = "h = x @ w\nmore = x @ u\nh.add_(more)\npicks = h.argmax(1)\ny = h @ v\nreturn (picks, y)"
    sample, rules = (
        files(body, x=X, w=W, u=W, v=W),
        rules_file(tmp_path, "overrides: [{up_to: pick*, precision: fp32}]"),
    )
    (tmp_path / "shown.yaml").write_text(print_rules(load_rules(rules)))
    for file in (rules, "shown.yaml"):
        kept = wide(converted(sample, rules=file))
        assert kept >= {"x", "w", "u", "h", "more"}
        assert kept.isdisjoint({"v", "y"})
    typo = rules_file(tmp_path, "overrides: [{sample: sample, up_to: pix, precision: float32}]")
    assert "no node is named pix" in convert(sample, rules=typo, check="static").result.notes[0]


@pytest.mark.parametrize("name", ["true", " a: [b] #*\n'\"", "a name  " * 30, "a/\u6a21\u578b\udc80" * 20])
def test_a_printed_override_fits_its_width_and_names_just_its_sample(name, tmp_path):
    nodes = ("topk", "long_name" * 20)
    printed = print_override("conservative", name, "float16", "up_to", nodes)
    assert max(map(len, printed.splitlines())) <= 70
    (tmp_path / "pasted.yaml").write_text(textwrap.indent(printed, " " * 8))
    rules = load_rules("pasted.yaml")
    (rule,) = rules.overrides
    assert (rule.applies_to(name, "float16"), rule.applies_to(name + "x", "float16")) == (True, False)
    assert (rule.up_to, rules.functions) == (nodes, load_rules("conservative").functions)


def test_bad_rules_end_a_conversion_with_status_2(tmp_path):
    done = graphnet(
        "convert", SAMPLES, "--dtype", "bf16", "--rules", rules_file(tmp_path, "fp32_only_functions: [torch.epx]")
    )
    assert done.returncode == 2
    assert "rules.yaml:3" in done.stderr
    assert "Traceback" not in done.stderr
