"""Class names and side files, as people and their tools save them."""

import pytest

from sparsebox import InputError, load, merge
from tests.formats.samples import ROW, coco, problems_of, splits_of, states_of, voc, voc_box, write

NAME = "café au lait"
SPELLINGS = ["cafe\u0301 au lait", "café\xa0au\xa0lait "]
BOXES = "ImageID,LabelName,XMin,XMax,YMin,YMax\na,cat,0,1,0,1\nb,dog,0,1,0,1\n"


@pytest.mark.parametrize("name", SPELLINGS)
def test_names_that_look_the_same_are_one_class_in_every_format(tmp_path, name):
    files = {
        "voc/a.xml": voc(voc_box(name), voc_box(NAME)),
        "coco/a.json": coco({1: name}, 1),
        "yolo/classes.txt": name,
        "yolo/labels/a.txt": ROW,
        "text/a.txt": f"{name} 1 2 30 40",
        "open/a.csv": BOXES.replace("cat", name).replace("dog", NAME),
    }
    sources = sorted(write(tmp_path, files).iterdir())
    merged = merge(sources, box_format="xyxy", incomplete=name)
    assert (merged.classes.names, len(merged.boxes)) == ((NAME,), 7)
    assert merge(sources, box_format="xyxy", rename=f"{name}=drink").classes.names == ("drink",)


@pytest.mark.parametrize(
    "text",
    ["0,cat\n1,dog", "id,name\n1,dog\n0,cat", "cat,0\ndog,1", "name;id\ncat;0\ndog;1", "index,label\n0,cat\n1,dog"],
)
def test_a_class_table_has_its_columns_in_either_order(tmp_path, text):
    write(tmp_path, {"set/labels/a.txt": ROW, "names.csv": text})
    classes = load(tmp_path / "set", names=tmp_path / "names.csv").classes
    assert dict(zip(classes.ids, classes.names, strict=True)) == {0: "cat", 1: "dog"}


@pytest.mark.parametrize("text", ["Our classes\n# From: CVAT\nbackground:0,0,0::\ndog:::\ncat:1,2,3::", "dog\ncat"])
def test_a_label_map_gives_only_its_classes(tmp_path, text):
    assert load(write(tmp_path, {"a.xml": voc(voc_box()), "labelmap.txt": text})).classes.names == ("dog", "cat")


def test_open_images_side_files_may_have_more_columns(tmp_path):
    files = {
        "train-bbox.csv": BOXES,
        "train-labels.csv": "ImageID,LabelName,Confidence,Note\na,dog,0,seen twice\n",
        "image-ids-valset-od.csv": "ImageID,Note\nb,ours\n",
        "image-ids-valset-vrd.csv": "ImageID\na\n",
        "train-images-with-rotation.csv": "ImageID,Rotation\nc,0\n",
    }
    dataset = load(write(tmp_path, files))
    assert (states_of(dataset), splits_of(dataset)) == ({"a": "CA", "b": "UC"}, {"train": ["a"], "val": ["b"]})


@pytest.mark.parametrize(
    ("files", "kind"),
    [
        ({"train.json": coco({1: "cat"}, 1), "val.json": ""}, "warning empty-file"),
        ({"Annotations/a.xml": voc(voc_box()), "ImageSets/Main/val.txt": "\n"}, "warning empty-file"),
        ({"train.csv": BOXES, "val.csv": BOXES.replace("XMax", "Right")}, "error unreadable-file"),
        (
            {"train.json": coco({1: "cat"}, 1), "val.json": '// ours\n{"images": [], "annotations": []}'},
            "error unreadable-file",
        ),
    ],
)
def test_a_split_that_cannot_be_read_never_goes_missing_silently(tmp_path, files, kind):
    assert problems_of(write(tmp_path, files))[kind] == 1


@pytest.mark.parametrize(
    ("files", "message"),
    [
        ({"a.json": ""}, r"a\.json is empty"),
        ({"a.csv": BOXES.replace("ImageID", "File")}, r"a\.csv has no column ImageID"),
        ({"labels/a.txt": ROW, "obj.names": "", "obj.data": "names = obj.names"}, r"obj\.names names no class"),
    ],
)
def test_a_folder_is_refused_with_the_file_at_fault(tmp_path, files, message):
    with pytest.raises(InputError, match=message):
        load(write(tmp_path, files))
