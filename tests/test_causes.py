"""Which line of a compiler's exception tells why, and which crashes share a cause. Most texts are real compilers'."""

import pytest
import torch

from graphnet_cli.compilers.causes import cause_of_mismatch, crash_of, telling_line, with_what_it_printed
from graphnet_cli.verify.compare import compare_all
from graphnet_cli.verify.metric import EAGER, Metric


def crash(text, kind=RuntimeError):
    try:
        try:
            raise kind(text)
        except kind as inner:
            raise RuntimeError("backend='mine' raised") from inner
    except RuntimeError as problem:
        return crash_of("the compiler", problem)


@pytest.mark.parametrize(
    ("message", "line"),
    [
        ("failed to compile\nin pass 3\nno kernel for gelu", "no kernel for gelu"),
        ("shapes differ\nTry to pad them", "shapes differ"),
        (
            "Build failed\n/tmp/a/b.cc:7:9: error: 'max' was not declared\n    7 | max(x)\n1 error",
            "'max' was not declared",
        ),
        (
            "tasks:\nTraceback (most recent call last):\n  File 'a.py'\nKeyError: 'gelu'\nSee the log",
            "KeyError: 'gelu'",
        ),
        ("lowering failed\n\nWhile executing %gelu : call_function\nOriginal traceback:\n x", "lowering failed"),
    ],
)
def test_the_telling_line(message, line):
    assert telling_line(message) == line


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("cannot tile [2, 12, 64] by 16", "cannot tile [7] by 8"),
        ("bad operand tensor<2x12xf16>", "bad operand tensor<300xbf16>"),
        ("cannot open /tmp/a1/k.so at 0x7f3a", "cannot open /var/cache/zz/other.so at 0x55"),
        ("cannot lower node linear_3", "cannot lower node conv2d"),
        ("no kernel for Pad node with name 'node_pad'", "no kernel for Pad node with name 'n2/Fused'"),
        ("%add_12 reads l_self_modules_a_weight_", "%x reads l_ids_"),
        ("Unsupported function types ['mish']", "Unsupported function types ['glu', 'amax']"),
        ('unknown intrinsic Op(ty=Type(), name="atan")', 'unknown intrinsic Op(ty=Type(), name="cosh")'),
        (
            "Binary operators must have the same datatype.  However, lv1 is wide",
            "Binary operators must have the same datatype. But not so inp",
        ),
        ("gelu_4 has no kernel for float16", "gelu has no kernel for bfloat16"),
    ],
)
def test_sizes_paths_addresses_and_node_names_are_no_part_of_a_cause(one, other):
    assert crash(one).cause == crash(other).cause


def test_another_operator_dtype_or_exception_is_another_cause():
    texts = ("no kernel for conv2d in float16", "no kernel for conv3d in float16", "no kernel for conv2d in float64")
    assert (
        crash("The build of this graph has failed. No memory").cause
        != crash("The build of this graph has failed. No cc").cause
    )
    assert len({crash(text, kind).cause for text in texts for kind in (TypeError, RuntimeError)}) == 6


def test_a_wrong_type_is_one_cause_in_both_dtypes_and_a_wrong_shape_another():
    def cause(got, dtype):
        eager = torch.ones(5, dtype=getattr(torch, dtype))
        (found,) = compare_all(
            {"x": eager.float()}, {"x": got}, Metric(eager.dtype, 0.1, yardstick=EAGER), {"x": eager}
        )
        return cause_of_mismatch(*found.types, dtype)

    wide = torch.ones(5)
    assert cause(wide, "float16") == cause(wide[:2], "bfloat16") != cause(wide.half(), "bfloat16")
    assert cause(wide, "float16") == "a result's type is wrong: it is float32 on cpu, and eager's is half on cpu"
    assert cause(wide.half()[None], "float16") == cause(wide.bfloat16()[:1], "bfloat16") == "a result's shape is wrong"


def test_a_diagnostic_that_was_only_printed_tells_causes_apart():
    def after(operator, types):
        printed = f"a.mlir:4:12: error: cannot legalize {operator} : ({types}) -> f32\n    ^\n"
        return with_what_it_printed(crash("JIT compilation failed. See diagnostics."), printed)

    assert after("cummin", "f16").cause == after("cummin", "bf16, i64").cause != after("index_fill", "f16").cause
    assert "cannot legalize cummin" in after("cummin", "f16").message


def test_a_printed_diagnostic_is_found_at_the_start_of_any_line():
    found = with_what_it_printed(crash("See diagnostics."), "building\n  error: no such kernel\nerror: gave up\n")
    assert found.message.endswith(", after: no such kernel")


def test_a_crash_keeps_the_whole_traceback_and_an_empty_message_gets_its_source_line():
    found = crash("", AssertionError)
    assert found.message.startswith("the compiler raises AssertionError in crash: raise kind(text)")
    assert ("AssertionError" in found.traceback, "backend='mine' raised" in found.traceback) == (True, True)
