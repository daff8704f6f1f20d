"""Which images are trained on, in every format."""

import json

import pytest

from sparsebox import InputError, load, merge, split
from sparsebox.formats.reading.split_names import split_in
from tests.formats.samples import IMAGE, ROW, coco, problems_of, splits_of, voc, voc_box, write

CAT = voc(voc_box())
HEADER = "ImageID,LabelName,XMin,XMax,YMin,YMax\n"


def coco_of(names, name="cat"):
    return coco({1: name}, *({"image_id": id} for id in names), images={id: f"{id}.jpg" for id in names})


def table_of(names, name="cat"):
    return HEADER + "".join(f"{id},{name},0.1,0.5,0.1,0.5\n" for id in names)


def folder_of(folder, names, content, suffix):
    return {f"{folder}/{id}{end}": own for id in names for end, own in ((suffix, content), (".jpg", IMAGE))}


def trained(dataset, name=None):
    return "".join(sorted(dataset.images.id.take(dataset.training_rows(name)).to_pylist()))


BESIDE_VAL = {
    "COCO": {"annotations.json": coco_of("abc"), "instances_val.json": coco_of("v")},
    "COCO, the whole": {"annotations.json": coco_of("abcv"), "instances_val.json": coco_of("v")},
    "COCO, CVAT's name": {"instances_default.json": coco_of("abc"), "instances_val.json": coco_of("v")},
    "COCO, deeper": {"train/labels/all.json": coco_of("abc"), "val.json": coco_of("v")},
    "Open Images": {"boxes.csv": table_of("abc"), "validation-annotations-bbox.csv": table_of("v")},
    "VOC folders": folder_of("photos", "abc", CAT, ".xml") | folder_of("val", "v", CAT, ".xml"),
    "VOC list": folder_of("Annotations", "abcv", CAT, ".xml") | {"ImageSets/Main/val.txt": "V"},
    "VOC trainval": folder_of("Annotations", "abcv", CAT, ".xml")
    | {"ImageSets/Main/val.txt": "v", "ImageSets/Main/trainval.txt": "a\nb\nc\nv"},
    "YOLO folders": folder_of("photos", "abc", ROW, ".txt") | folder_of("valid", "v", ROW, ".txt"),
    "YOLO YAML": folder_of("photos", "abc", ROW, ".txt")
    | folder_of("other", "v", ROW, ".txt")
    | {"data.yaml": "names: [cat]\ntrain: gone\nval: other"},
    "YOLO, val inside train": folder_of("all", "abc", ROW, ".txt")
    | folder_of("all/some", "v", ROW, ".txt")
    | {"data.yaml": "names: [cat]\ntrain: all\nval: all/some"},
    "text": folder_of("photos", "abc", "cat 50 30 10 5", ".txt") | folder_of("val", "v", "cat 50 30 10 5", ".txt"),
}


@pytest.mark.parametrize("layout", BESIDE_VAL)
def test_the_images_beside_val_are_the_training_images(tmp_path, layout):
    dataset = load(write(tmp_path, BESIDE_VAL[layout]))
    assert (trained(dataset), trained(dataset, "val")) == ("abc", "v")


IN_FOLDERS = {"a": "images/Train/a.jpg", "b": "images/Train/b.jpg", "v": "images/valid/v.jpg"}
PICTURES = dict.fromkeys(IN_FOLDERS.values(), IMAGE)
IMPLIED = {
    "VOC, by folders": PICTURES | {f"Annotations/{id}.xml": CAT for id in "abv"},
    "COCO, by folders": PICTURES | {"all.json": coco({1: "cat"}, {"image_id": "a"}, images=IN_FOLDERS)},
    "Open Images, by folders": PICTURES | {"boxes.csv": table_of("abv")},
    "COCO, by lists": {"all.json": coco_of("abv"), "train.txt": "a.jpg\nb.jpg", "valid.txt": "photos\\V.JPG"},
    "YOLO, by lists of stems": folder_of("photos", "abv", ROW, ".txt")
    | {"ImageSets/Main/train.txt": "a\nb", "ImageSets/Main/val.txt": "v"},
}


@pytest.mark.parametrize("layout", IMPLIED)
def test_annotations_without_splits_take_those_of_their_images(tmp_path, layout):
    assert splits_of(load(write(tmp_path, IMPLIED[layout]))) == {"train": ["a", "b"], "val": ["v"]}
    assert len(load(tmp_path, "val")) == 1


def test_one_image_folder_with_the_name_of_a_split_makes_none(tmp_path):
    document = coco({1: "cat"}, 1, images={1: "test_site/a.jpg", 2: "main_site/b.jpg"})
    assert not load(write(tmp_path, {"all.json": document})).splits


def test_split_and_merge_keep_the_images_beside_val(tmp_path):
    write(tmp_path / "one", BESIDE_VAL["COCO"])
    write(tmp_path / "two", {"all.json": coco_of("x", "dog")})
    assert sorted(map(len, split(tmp_path / "one", val=1).splits.values())) == [1, 1, 2]
    assert trained(merge([tmp_path / "one", tmp_path / "two"])) == "abcx"
    assert splits_of(load(tmp_path / "one", "train")) == {"train": ["a", "b", "c"]}


def test_a_held_out_picture_under_another_id_is_not_trained_on(tmp_path):
    whole = coco({1: "cat"}, 1, images={1: "a.jpg", 2: "v.jpg"})
    write(tmp_path, {"all.json": whole, "val.json": coco_of("v"), "a.jpg": IMAGE, "v.jpg": IMAGE})
    assert splits_of(load(tmp_path)) == {"train": ["1"], "val": ["v"]}


@pytest.mark.parametrize("name", ["val", "test", "minival", "holdout"])
def test_a_held_out_split_is_trained_on_only_by_name(tmp_path, name):
    dataset = load(write(tmp_path, folder_of(name, "v", CAT, ".xml")))
    with pytest.raises(InputError, match=f"no training split. Choose one with --split: {name}"):
        dataset.training_rows()
    assert trained(dataset, name) == "v"


WHOLE = json.dumps(coco_of("abc"))


@pytest.mark.parametrize(
    ("name", "content"),
    [
        *(("instances_train.json", WHOLE[:length]) for length in (0, 1, 30, len(WHOLE) - 5)),
        ("instances_train.json", b"\0" * 100),
        ("instances_train.json", WHOLE.encode("utf-16")),
        ("test/_annotations.coco.json", WHOLE[:30]),
        ("pets.json", WHOLE[:30]),
        ("train-annotations-bbox.csv", ""),
        ("train-annotations-bbox.csv", HEADER[:20]),
        ("train-annotations-bbox.csv", table_of("abc")[:-9]),
        ("validation-annotations-human-imagelabels.csv", "ImageID,Sou"),
        ("test.csv", ""),
        ("test.csv", HEADER[:20]),
        ("test.csv", HEADER.replace("YMax", "Bottom")),
        ("train/a.xml", ""),
        ("photos/a.xml", b"\0" * 100),
    ],
    ids=lambda value: repr(value)[:40],
)
def test_a_damaged_file_of_any_split_is_refused(tmp_path, name, content):
    sound = {"json": {"val.json": coco_of("v")}, "csv": {"val.csv": table_of("v")}, "xml": {"val/v.xml": CAT}}
    with pytest.raises(InputError, match=name):
        load(write(tmp_path, sound[name.rpartition(".")[2]] | {name: content}))


@pytest.mark.parametrize("names", [("bus", "car", "train"), ("flask", "train", "test_tube"), ("train", "test tube")])
@pytest.mark.parametrize("format", ["voc", "yolo", "coco"])
def test_a_folder_of_a_class_is_no_split(tmp_path, names, format):
    for label, (name, id) in enumerate(zip(names, "abc", strict=False)):
        files = {
            "voc": folder_of(name, id, voc(voc_box(name)), ".xml"),
            "yolo": folder_of(name, id, f"{label} .5 .5 .5 .5", ".txt") | {"classes.txt": "\n".join(names)},
            "coco": {f"{name}/labels.json": coco_of(id, name)},
        }
        write(tmp_path, files[format])
    assert (load(tmp_path).splits, trained(load(tmp_path))) == ({}, "abc"[: len(names)])


def test_railways_may_have_splits(tmp_path):
    railway = voc(voc_box("train"))
    write(tmp_path, folder_of("train/train", "a", railway, ".xml") | folder_of("val/train", "v", railway, ".xml"))
    assert splits_of(load(tmp_path)) == {"train": ["a"], "val": ["v"]}


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        ("val/freight_train", "val"),
        ("train/test_tube", "train"),
        ("train/val_images", "val"),
        ("train/instances_val.json", "val"),
        ("my_test/train", "train"),
        ("trainval/train", "train"),
        ("eval", "eval"),
        ("dev", "dev"),
        ("Validate", "val"),
        ("TestImages", "test"),
        ("evaluation of cats", None),
    ],
)
def test_which_name_of_a_path_tells_the_split(path, expected):
    assert split_in(*path.split("/")) == expected


def test_a_lone_train_folder_among_others_is_a_doubt(tmp_path):
    write(tmp_path, folder_of("train", "a", CAT, ".xml") | folder_of("bus", "bc", CAT, ".xml"))
    with pytest.raises(InputError, match="train looks like the training split, but nothing says what the other 2"):
        load(tmp_path)


@pytest.mark.parametrize(
    "files",
    [
        {"train.json": coco_of("a"), "val.json": coco_of("v"), "more.json": coco_of("bc")},
        {
            "instances_train.json": coco_of("a"),
            "instances_val.json": coco_of("v"),
            "instances_more.json": coco_of("bc"),
        },
        folder_of("Annotations", "abc", CAT, ".xml") | {"ImageSets/Main/train.txt": "a"},
        folder_of("Annotations", "abc", CAT, ".xml") | {"ImageSets/Main/day.txt": "a"},
        folder_of("all", "abc", ROW, ".txt") | {"data.yaml": "names: [cat]\ntrain: one.txt", "one.txt": "all/a.jpg"},
    ],
)
def test_images_in_no_split_are_counted(tmp_path, files):
    assert trained(load(write(tmp_path, files))) == "a"
    assert problems_of(tmp_path)["warning no-split"] == 2


def test_a_file_with_a_name_is_not_the_only_split(tmp_path):
    assert trained(load(write(tmp_path, {"instances_day.json": coco_of("a"), "night.json": coco_of("b")}))) == "ab"


def test_annotations_that_lie_deeper_are_named(tmp_path, caplog):
    assert len(load(write(tmp_path, {"all.json": coco_of("a"), "more/b.json": coco_of("b")}))) == 1
    assert "b.json: Annotations nearer the top were read" in caplog.text
