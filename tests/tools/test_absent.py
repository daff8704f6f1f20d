import shlex
from dataclasses import replace

import pytest

from sparsebox import InputError, load, merge
from sparsebox.data import Classes
from tests.data.dense import ABSENT, COMPLETE, PARTIAL, UNKNOWN, dense_states, plain_dataset


@pytest.fixture
def parts():
    return [plain_dataset({"a.jpg": ["cat", "dog"]}, "/pets"), plain_dataset({"b.jpg": ["car"]}, "/street")]


@pytest.mark.parametrize(
    ("absent", "car", "cat", "dog"),
    [
        (None, UNKNOWN, UNKNOWN, UNKNOWN),
        ("2:cat", UNKNOWN, ABSENT, UNKNOWN),
        ("2:cat, dog", UNKNOWN, ABSENT, ABSENT),
        ("2:all", UNKNOWN, ABSENT, ABSENT),
        (["1:all", "2:dog"], ABSENT, UNKNOWN, ABSENT),
        ("all", ABSENT, ABSENT, ABSENT),
        ("car,cat", ABSENT, ABSENT, UNKNOWN),
    ],
)
def test_the_named_classes_are_absent_in_the_named_source(parts, absent, car, cat, dog):
    assert dense_states(merge(parts, absent=absent)).tolist() == [[COMPLETE, COMPLETE, car], [cat, dog, COMPLETE]]


@pytest.mark.parametrize("name", ["cat", "animal"])
def test_a_class_goes_by_its_old_or_its_new_name(parts, name):
    merged = merge(parts, rename={"cat": "animal"}, absent=f"2:{name}", incomplete="all")
    assert dense_states(merged)[1].tolist() == [ABSENT, UNKNOWN, COMPLETE]


@pytest.mark.parametrize(
    ("absent", "message"),
    [("1:cat", "show cat"), ("2:cats", "Did you mean 'cat'"), ("3:all", "no source '3'"), ("2:", "names no class")],
)
def test_what_cannot_be_true_is_refused(parts, absent, message):
    with pytest.raises(InputError, match=message):
        merge(parts, absent=absent)


def test_all_spares_the_relatives_of_boxed_classes():
    family = plain_dataset({"a.jpg": ["animal", "cat", "tabby", "car"]}, "/family")
    names = family.classes.names
    parents = tuple({"cat": (names.index("animal"),), "tabby": (names.index("cat"),)}.get(name, ()) for name in names)
    parts = (
        replace(family, classes=Classes(names, family.classes.ids, parents)),
        plain_dataset({"b.jpg": ["cat"]}, "/b"),
    )
    states = dict(zip(names, dense_states(merge(parts, absent="2:all"))[1], strict=True))
    assert states == {"animal": PARTIAL, "cat": COMPLETE, "tabby": UNKNOWN, "car": ABSENT}
    with pytest.raises(InputError, match="show animal"):
        merge(parts, absent="2:animal")


def test_the_printed_line_runs_as_it_is(cli, parts, tmp_path):
    folders = [tmp_path / "Ann's pets", tmp_path / "a street; $HOME"]
    for part, folder in zip(parts, folders, strict=True):
        merge(part, out=folder)
    printed = cli("merge", *folders, "--rename", "dog=big dog", "--out", tmp_path / "both").out
    (line,) = (line for line in printed.splitlines() if line.lstrip().startswith("sparsebox merge"))
    again = cli(*shlex.split(line)[1:])
    assert again.code == 0 and "--absent" not in again.out and "unknown" not in again.out
    merged = load(tmp_path / "both-absent")
    assert "big dog" in merged.classes.names and not merged.gaps().any()
