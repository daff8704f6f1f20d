import numpy as np
import pytest

from sparsebox import InputError, load
from tests.formats.samples import (
    CORNERS,
    IMAGE,
    boxes_of,
    paths_of,
    problems_of,
    splits_of,
    states_of,
    voc,
    voc_box,
    write,
)

CAT = voc(voc_box())


@pytest.mark.parametrize(
    ("xml", "image"),
    [
        ("Annotations/a.xml", "JPEGImages/a.jpg"),
        ("annotations/a.xml", "images/a.png"),
        ("ANNOTATIONS/a.XML", "Images/a.JPG"),
        ("a.xml", "a.jpeg"),
        ("a.jpg.xml", "a.jpg"),
        ("VOCdevkit/VOC2007/Annotations/a.xml", "VOCdevkit/VOC2007/JPEGImages/a.jpg"),
        ("xml/a.xml", "holiday/a.jpg"),
    ],
)
def test_layout(tmp_path, xml, image):
    dataset = load(write(tmp_path, {xml: CAT, image: IMAGE}))
    assert (boxes_of(dataset), paths_of(dataset, tmp_path)) == ([("a", "cat", *CORNERS)], [image])


def test_the_xml_name_wins_over_a_stale_filename(tmp_path):
    files = {"a.xml": voc(filename="b.jpg"), "c.xml": voc(filename="C:\\old\\d.jpg")}
    write(tmp_path, files | {"a.jpg": IMAGE, "b.jpg": IMAGE, "d.jpg": IMAGE})
    assert paths_of(load(tmp_path), tmp_path) == ["a.jpg", "d.jpg"]


def test_an_image_is_never_taken_from_another_split(tmp_path):
    write(tmp_path, {"train/a.xml": CAT, "train/a.jpg": IMAGE, "val/a.xml": CAT, "val/b.xml": CAT, "val/b.jpg": IMAGE})
    assert not load(tmp_path, "val").path(0).exists()


def test_split_lists(tmp_path):
    lists = {"train": "a\n\n", "Validation": "b.jpg\r\nlost\r\n", "trainval": "a\nb", "cat_train": "a  1\nb -1"}
    write(tmp_path, {f"ImageSets/Main/{name}.txt": text for name, text in lists.items()})
    write(tmp_path, {f"Annotations/{name}.xml": CAT for name in "abc"})
    assert splits_of(load(tmp_path)) == {"train": ["a"], "val": ["b"], "trainval": ["a", "b"]}
    assert problems_of(tmp_path) == {"warning missing-annotation": 1, "warning no-split": 1}
    assert splits_of(load(tmp_path / "ImageSets/Main/train.txt")) == {"train": ["a"]}


def test_split_lists_beside_the_folders(tmp_path):
    lists = {"train.txt": "./images/a.jpg ./annotations/a.xml", "valid.txt": "images/b.jpg", "label_list.txt": "cat"}
    write(tmp_path, lists | {"annotations/a.xml": CAT, "annotations/b.xml": CAT})
    assert splits_of(load(tmp_path)) == {"train": ["a"], "val": ["b"]}


def test_numbers_keep_their_fraction_and_flags_are_read(tmp_path):
    objects = voc_box(" cat\n", ("20.", " 10.7 ", "60,5", 30), "<difficult>1</difficult>"), voc_box(more="<difficult/>")
    dataset = load(write(tmp_path, {"a.xml": voc(*objects)}))
    assert boxes_of(dataset)[0] == ("a", "cat", 20, 10.7, 60.5, 30)
    assert dataset.boxes.difficult.tolist() == [True, False]


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16", "iso-8859-1"])
def test_the_declared_encoding_holds(tmp_path, encoding):
    text = f'<?xml version="1.0" encoding="{encoding.removesuffix("-sig")}"?>{voc(voc_box("café"))}'
    assert load(write(tmp_path, {"a.xml": text.encode(encoding)})).classes.names == ("café",)


def test_tags_in_another_case_lose_no_box(tmp_path):
    mixed = voc(voc_box(), voc_box("dog", tag="Object", more="<Difficult>1</Difficult>"))
    dataset = load(write(tmp_path, {"a.xml": mixed, "b.xml": CAT.upper()}))
    assert [box[1] for box in boxes_of(dataset)] == ["cat", "dog", "CAT"]
    assert dataset.boxes.difficult.tolist() == [False, True, False]


def test_parts_are_classes_on_request_and_unknown_in_images_without_any(tmp_path):
    def person(*parts):
        return voc(voc_box("person", more="".join(voc_box(part, (1, 2, 3, 4), tag="part") for part in parts)))

    write(tmp_path, {"a.xml": person("head", "hand"), "b.xml": person("head"), "c.xml": person()})
    assert boxes_of(load(tmp_path)) == [(name, "person", *CORNERS) for name in "abc"]
    dataset = load(tmp_path, voc_parts=True)
    assert dataset.classes.names == ("person", "hand", "head")
    assert states_of(dataset) == {"a": "CCC", "b": "CAC", "c": "CUU"}


@pytest.mark.parametrize("entity", ['"cat"', 'SYSTEM "secret.txt"'])
def test_entities_are_refused_and_never_read(tmp_path, entity):
    write(
        tmp_path, {"a.xml": f"<!DOCTYPE annotation [<!ENTITY e {entity}>]>{voc(voc_box('&e;'))}", "secret.txt": "1234x"}
    )
    with pytest.raises(InputError, match=r"a\.xml: It declares XML entities") as refusal:
        load(tmp_path)
    assert "1234x" not in str(refusal.value)


def test_every_fault_is_listed_at_once(tmp_path):
    faulty = voc(voc_box(""), voc_box(corners=(1, 2, 3)), voc_box(more="<difficult>maybe</difficult>"), voc_box())
    write(tmp_path, {"a.xml": faulty, "b.xml": CAT[:-20], "c.xml": "<project/>", "d.xml": ""})
    found = {(problem.kind, problem.file[-5:], problem.record) for problem in load(tmp_path, strict=False).problems}
    assert found == {
        ("no-class", "a.xml", "object 1 (no name)"),
        ("bad-number", "a.xml", "object 2 (cat)"),
        ("bad-flag", "a.xml", "object 3 (cat)"),
        ("unreadable-file", "b.xml", ""),
        ("other-file", "c.xml", ""),
        ("unreadable-file", "d.xml", ""),
    }


@pytest.mark.parametrize("degrees", [30, 90, 200])
def test_turned_boxes_are_the_extent_of_their_corners(tmp_path, degrees):
    cvat = f"<attributes><attribute><name>rotation</name><value>{degrees}</value></attribute></attributes>"
    turned = f"<robndbox><cx>40</cx><cy>20</cy><w>20</w><h>10</h><angle>{np.radians(degrees)}</angle></robndbox>"
    objects = voc_box(corners=(30, 15, 50, 25), more=cvat), f"<object><name>cat</name>{turned}</object>"
    points = 40 + 20j + np.array([10 + 5j, 10 - 5j, -10 + 5j, -10 - 5j]) * np.exp(1j * np.radians(degrees))
    extent = [points.real.min(), points.imag.min(), points.real.max(), points.imag.max()]
    np.testing.assert_allclose(load(write(tmp_path, {"a.xml": voc(*objects)})).boxes.xyxy, [extent] * 2)
    assert problems_of(tmp_path) == {"repair rotated-box": 2}


def test_objects_inside_a_wrapper_are_read(tmp_path):
    write(tmp_path, {"a.xml": voc("<objects>", voc_box(), voc_box("dog"), "</objects>")})
    assert boxes_of(load(tmp_path)) == [("a", "cat", *CORNERS), ("a", "dog", *CORNERS)]
