"""Nothing of the user's is lost, and no sample of theirs is passed over."""

import errno
import os
import shutil
from itertools import count
from pathlib import Path

import pytest
from builders import PLAIN, edited, files, rows, save, tree
from processes import STATIC, invoke, load, names

BROKEN = edited(PLAIN, "import torch", "import os")
OTHER = files("return (x @ w,)")


def convert(path="in", *flags, out="out"):
    return invoke("convert", path, "--dtype", "bf16", "--out", out, "--json", "report.json", *STATIC, *flags)


def rewrite(path, sample):
    shutil.rmtree(path)
    save(Path(path), sample)


def test_the_users_files_stay_when_a_sample_is_written_again_or_fails():
    save(Path("in/a"), PLAIN | {"LICENSE": b"of the sample"})
    theirs = {"notes.txt": b"mine", "runs/1.log": b"mine too"}
    output = save(Path("out/bfloat16/a/runs"), {"1.log": b"mine too"}).parent
    (output / "notes.txt").write_bytes(b"mine")
    assert convert()[0] == 0
    assert set(tree(output)) == {*PLAIN, "LICENSE", *theirs}
    assert "1 sample already done" in convert()[1]
    rewrite("in/a", OTHER)
    assert convert()[0] == 0
    assert set(tree(output)) == {*PLAIN, *theirs}
    rewrite("in/a", BROKEN)
    assert convert()[0] == 1
    assert tree(output) == theirs


@pytest.mark.parametrize("was_ours", [False, True])
def test_an_original_in_the_place_of_an_output_is_named_and_kept(was_ours):
    save(Path("d/a"), PLAIN)
    if was_ours:
        assert convert("d", out="d")[0] == 0
        shutil.rmtree("d/bfloat16")
    save(Path("d/bfloat16/a"), OTHER)
    for path in ("d", "d/a"):
        status, output = convert(path, out="d")
        assert (status, "d/bfloat16/a" in output) == (2, True), output
    rewrite("d/a", BROKEN)
    assert convert("d/a", out="d")[0] == 1
    assert tree(Path("d/bfloat16/a")) == OTHER


def test_outputs_beside_the_originals_are_not_taken_for_input_even_without_receipts():
    save(Path("d/a"), PLAIN)
    for _ in range(2):
        assert (convert("d", "--dtype", "fp32", out="d")[0], names("report.json")) == (0, ["a", "a"])
    shutil.rmtree("d/.graphnet/bfloat16")
    assert (convert("d", out="d")[0], names("report.json")) == (0, ["a"])


def test_the_users_samples_in_an_earlier_out_are_found():
    save(Path("in/work/mine"), PLAIN)
    assert convert("in/work", out="in/work")[0] == 0
    save(Path("in/work/float16/also mine"), PLAIN)
    assert (convert()[0], names("report.json")) == (0, ["work/float16/also mine", "work/mine"])


def test_links_to_folders_are_followed_once_and_the_rest_are_named():
    save(Path("in/group/a"), PLAIN)
    save(Path("elsewhere/deep/b"), PLAIN)
    links = {"in/linked": "../elsewhere", "elsewhere/back": "../in", "in/group/up": "../..", "in/gone": "../nowhere"}
    for link, target in links.items():
        Path(link).symlink_to(target)
    status, output = convert()
    assert (status, names("report.json")) == (0, ["group/a", "linked/deep/b"])
    assert all(f"in/{link} is not followed" in output for link in ("linked/back", "group/up", "gone"))


def test_replacing_a_sample_keeps_the_samples_below_it():
    save(save(Path("in/a"), PLAIN) / "b", PLAIN)
    assert convert()[0] == 0
    rewrite("in/a/b", PLAIN)
    Path("in/a/model.py").write_bytes(OTHER["model.py"])
    assert "1 sample already done" in convert()[1]


def test_a_damaged_receipt_is_named_and_its_sample_done_again():
    damage = {
        "cut": lambda text: text[:50],
        "deep": lambda text: "[" * 100_000,
        "nan": lambda text: text.replace('"error": null', '"error": NaN'),
        "type": lambda text: text.replace('"error": null', '"error": "none"'),
        "stranger": lambda text: text.replace('"sample": "stranger"', '"sample": "cut"'),
    }
    for name in damage:
        save(Path("in", name), PLAIN)
    assert convert()[0] == 0
    before = tree(Path("out"))
    for receipt in Path("out/.graphnet/bfloat16").iterdir():
        receipt.write_text(damage[load(receipt)["result"]["sample"]](receipt.read_text()))
    status, output = convert()
    assert (status, output.count("is damaged"), tree(Path("out"))) == (0, len(damage), before)


def test_a_full_disk_is_a_clear_error_and_leaves_the_earlier_output(monkeypatch):
    save(Path("in/a"), PLAIN)
    assert convert()[0] == 0
    before = tree(Path("out/bfloat16"))
    rewrite("in/a", OTHER)

    def open_on_a_full_disk(path, mode="r", *more, **settings):
        if mode == "wb":
            path.touch()
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return really_open(path, mode, *more, **settings)

    really_open = Path.open
    monkeypatch.setattr(Path, "open", open_on_a_full_disk)
    status, output = convert()
    assert (status, "No space left" in output, tree(Path("out/bfloat16"))) == (2, True, before)


def test_after_a_kill_at_any_rename_the_next_run_has_the_users_files(monkeypatch):
    """The state of the disk before each rename is what a kill there would leave."""
    save(Path("in/a"), PLAIN)
    assert convert()[0] == 0
    for name in ("notes.txt", "todo.txt"):
        Path("out/bfloat16/a", name).write_text("mine")
    rewrite("in/a", OTHER)
    rename, moments = Path.rename, count()
    with monkeypatch.context() as patch:
        patch.setattr(
            Path, "rename", lambda *paths: shutil.copytree("out", f"killed {next(moments)}") and rename(*paths)
        )
        assert convert()[0] == 0
    assert next(moments) == 4
    for out in Path().glob("killed *"):
        assert (convert(out=out)[0], tree(out)) == (0, tree(Path("out")))


def test_fp32_copies_the_original_and_skip_unverified_writes_only_what_passed():
    save(Path("in/good"), PLAIN)
    assert convert("in", "--dtype", "fp32", "--dtype", "fp16")[0] == 0
    assert not any(row["notes"] for row in rows("report.json"))
    assert tree(Path("out/float32/good")) == PLAIN
    assert [row["dtype"] for row in load("report.json")["samples"]] == ["bfloat16", "float16", "float32"]
    assert invoke("validate", "out", "--against", "in", *STATIC)[0] == 0

    save(Path("in/silent"), files("return (x @ w * 0,)"))
    save(Path("in/unrunnable"), files("return ((x @ w).view(7),)"))
    for flags, written in ([], ["good", "silent"]), (["--skip-unverified"], ["good"]):
        status, output = convert("in", "--check", "run", "--device", "cpu", *flags)
        assert (status, sorted(path.name for path in Path("out/bfloat16").iterdir())) == (0, written)
        assert f"{len(written)} converted sample" in output
        assert [row["verdict"] for row in load("report.json")["samples"]] == ["passed", "unverified", "unverified"]
