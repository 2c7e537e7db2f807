"""`capture` and `Sample.save` replace only what graphnet wrote, and nobody has edited."""

import re
import shutil
from pathlib import Path

import pytest
from builders import PLAIN, ROOT, files, save, tree
from processes import STATIC, invoke

from graphnet_cli import api
from graphnet_cli.sample.folder import VALUES, WRITTEN

STORED = ROOT / "tests/stored/41bc858"
CAPTURE = ("capture", f"{STORED}/models.py:loud", "--out", "there")


@pytest.fixture
def sample():
    return api.load(save(Path("new"), PLAIN))


def assert_is_refused(sample, name):
    before = tree(Path("there"))
    with pytest.raises(FileExistsError, match=re.escape(f"there/{name} ")):
        sample.save("there", replace=True)
    status, output = invoke(*CAPTURE)
    assert (status, f"there/{name} " in output, tree(Path("there"))) == (2, True, before)


@pytest.mark.parametrize(
    ("theirs", "name"),
    [
        ({"model.py": b"class Mine: ..."}, "model.py"),
        ({"notes.txt": b"mine"}, "notes.txt"),
        (files("return (x,)"), "model.py"),
    ],
)
def test_a_folder_of_the_users_is_refused(sample, theirs, name):
    save(Path("there"), theirs)
    assert_is_refused(sample, name)


@pytest.mark.parametrize("name", ["model.py", "weight_meta.py", "graph_net.json", VALUES])
def test_an_edited_or_added_file_of_the_format_is_named(sample, name):
    sample.save("there")
    with Path("there", name).open("ab") as file:
        file.write(b" ")
    assert_is_refused(sample, name)


@pytest.mark.parametrize(
    ("stored", "name"),
    [
        ("samples/drawn", "model.py"),
        ("samples/drawn", VALUES),  # it has no `call`, so the file is not its own
        ("small", "model.py"),
    ],
)
def test_so_it_is_in_a_sample_of_the_last_release(sample, stored, name):
    shutil.copytree(STORED / stored, "there")
    with Path("there", name).open("ab") as file:
        file.write(b" ")
    assert_is_refused(sample, name)


@pytest.mark.parametrize("stored", ["samples/drawn", "samples/real", "out/float16/real"])
def test_an_unedited_sample_of_the_last_release_is_replaced_whole(sample, stored):
    shutil.copytree(STORED / stored, "there")
    sample.save("there", replace=True)
    assert tree(Path("there")).keys() == {*PLAIN, WRITTEN}


def test_an_unedited_sample_is_replaced_only_when_asked_and_the_users_files_stay(sample):
    api.load(save(Path("old"), files("return (x,)") | {"LICENSE": b"of the old one"})).save("there")
    for name in ("model.py", WRITTEN):  # as git may check them out
        Path("there", name).write_bytes(Path("there", name).read_bytes().replace(b"\n", b"\r\n"))
    Path("there/notes.txt").write_bytes(b"mine")
    with pytest.raises(FileExistsError):
        sample.save("there")
    sample.save("there", replace=True)
    assert tree(Path("there")) | {WRITTEN: b""} == PLAIN | {"notes.txt": b"mine", WRITTEN: b""}
    assert sorted(map(str, Path().iterdir())) == ["new", "old", "there"]


def test_an_edited_output_of_convert_is_known_by_its_receipt(sample):
    assert invoke("convert", "new", "--dtype", "bf16", "--out", "out", *STATIC)[0] == 0
    Path("out/bfloat16/new/input_meta.py").write_text("# mine")
    with pytest.raises(FileExistsError, match=r"input_meta\.py was edited"):
        sample.save("out/bfloat16/new", replace=True)
