"""Datasets that were copied, edited, or written into."""

import shutil

import pytest

from sparsebox import InputError, convert, load, show
from sparsebox.formats.reading.folders import find_images
from tests.formats.samples import (
    CORNERS,
    IMAGE,
    ROW,
    boxes_of,
    coco,
    paths_of,
    problems_of,
    states_of,
    voc,
    voc_box,
    write,
)

YOLO = {"images/train/a.jpg": IMAGE, "labels/train/a.txt": ROW, "images/val/b.jpg": IMAGE, "labels/val/b.txt": ROW}
NAMES = "names: [cat, dog]\n"


@pytest.mark.parametrize(
    "files",
    [
        {"data.yaml": NAMES + "path: HOME\ntrain: images/train\nval: images/val"},
        {"data.yaml": NAMES + "path: ../v1\ntrain: images/train\nval: images/val"},
        {"data.yaml": NAMES + "path: HOME/images\ntrain: train\nval: val"},
        {"data.yaml": NAMES + "train: HOME/images/train\nval: HOME/images/val"},
        {"data.yaml": NAMES + "train: HOME/images/train\nval: images/val"},
        {"data.yaml": NAMES + "train: one.txt", "one.txt": "HOME/images/train/a.jpg\nHOME/images/val/b.jpg"},
        {"obj.data": "train = HOME/one.txt\nnames = HOME/obj.names", "obj.names": "old\nnames"}
        | {"one.txt": "HOME/images/train/a.jpg\nHOME/images/val/b.jpg"},
    ],
)
def test_a_copy_of_yolo_data_reads_its_own_files(tmp_path, files):
    write(tmp_path / "v1", YOLO | {name: text.replace("HOME", str(tmp_path / "v1")) for name, text in files.items()})
    copy = shutil.copytree(tmp_path / "v1", tmp_path / "v2")
    write(copy, {"labels/train/a.txt": "1 .5 .5 .5 .5", "obj.names": "cat\ndog"})
    for given in (copy, copy / next(iter(files))):
        assert [box[:2] for box in boxes_of(load(given))] == [("a", "dog"), ("b", "cat")]
        assert paths_of(load(given), copy) == ["images/train/a.jpg", "images/val/b.jpg"]


def test_paths_that_are_meant_to_lead_elsewhere_do(tmp_path):
    one, other = write(tmp_path / "one", YOLO), write(tmp_path / "other", YOLO)
    write(one, {"data.yaml": f"{NAMES}train: {one}/images/train\nval: {other}/images/val"})
    assert paths_of(load(one), tmp_path) == ["one/images/train/a.jpg", "other/images/val/b.jpg"]
    write(tmp_path, {"code/data.yaml": f"{NAMES}path: {other}\ntrain: images/train", "code/train/notes.txt": "Hi"})
    assert paths_of(load(tmp_path / "code/data.yaml"), tmp_path) == ["other/images/train/a.jpg"]


def test_a_copy_below_a_folder_called_test_with_its_yaml_further_in(tmp_path):
    files = {"images/a.jpg": IMAGE, "labels/a.txt": ROW}
    write(tmp_path / "test/v1", files | {"cfg/data.yaml": f"{NAMES}path: {tmp_path}/test/v1\ntrain: images"})
    copy = shutil.copytree(tmp_path / "test/v1", tmp_path / "test/v2")
    assert paths_of(load(copy), copy) == ["images/a.jpg"]


def test_a_copy_of_coco_data_reads_its_own_images(tmp_path):
    document = coco({1: "cat"}, 1, images={1: f"{tmp_path}/v1/images/a.jpg"})
    shutil.copytree(write(tmp_path / "v1", {"annotations/a.json": document, "images/a.jpg": IMAGE}), tmp_path / "v2")
    for given in ("v2", "v2/annotations/a.json"):
        assert paths_of(load(tmp_path / given), tmp_path) == ["v2/images/a.jpg"]


@pytest.mark.parametrize("folder", ["pictures", "images", "frames/drawn", "train"])
@pytest.mark.parametrize(
    "files",
    [
        {"xml/a.xml": voc(voc_box())},
        {"all.json": coco({1: "cat"}, 1)},
        {"frames/a.txt": ROW, "data.yaml": NAMES + "train: ."},
    ],
)
def test_drawings_inside_the_input_do_not_change_it(tmp_path, files, folder):
    problems = problems_of(write(tmp_path, files | {"frames/a.jpg": IMAGE}))
    show(tmp_path, out=tmp_path / folder)
    assert (paths_of(load(tmp_path), tmp_path), problems_of(tmp_path)) == (["frames/a.jpg"], problems)
    assert find_images(tmp_path) == [tmp_path / "frames/a.jpg"]


@pytest.mark.parametrize(
    "output",
    [
        {"labels/a.txt": "1 .4 .4 .2 .2 .9", "labels/sparsebox-detections.json": {}},
        {"run/run.json": {}, "run/settings.yaml": "train: 1", "run/pseudo-labels.json": coco({1: "x"}, 1)},
        {"grid/.sparsebox-experiments": "", "grid/all.json": coco({1: "x"}, 1)},
    ],
)
def test_runs_and_detections_inside_the_input_do_not_change_it(tmp_path, output):
    write(tmp_path, {"images/a.jpg": IMAGE, "images/a.txt": ROW, "classes.txt": "cat\ndog"} | output)
    assert (boxes_of(load(tmp_path)), problems_of(tmp_path)) == ([("a", "cat", *CORNERS)], {})


def converted(root, format):
    """Return data in which `wheel` is unknown in b, and `car` is absent in c."""
    car, wheel = voc_box("car"), voc_box("wheel")
    files = {"a.xml": voc(car, wheel), "b.xml": voc(car), "c.xml": voc(wheel)}
    write(root / "in", files | {f"{name}.jpg": IMAGE for name in "abc"})
    convert(root / "in", format, root / "out", incomplete="wheel", copy_images=True)
    return root / "out"


def edit(folder, pattern, old, new):
    for file in folder.rglob(pattern):
        file.write_text(file.read_text().replace(old, new))


@pytest.mark.parametrize(
    ("format", "patterns"),
    [("yolo", ["*.yaml"]), ("coco", ["*.json"]), ("voc", ["*.xml", "labelmap.txt"]), ("voc", ["*.xml"])],
)
def test_a_renamed_class_keeps_its_states(tmp_path, format, patterns):
    out = converted(tmp_path, format)
    for pattern in patterns:
        edit(out, pattern, "wheel", "tyre")
    dataset = load(out)
    assert [states[dataset.classes.index("tyre")] for states in states_of(dataset).values()] == ["C", "U", "C"]
    assert problems_of(out)["repair renamed-class"] == 1


@pytest.mark.parametrize("names", ["[wheel, car]", "[tyre, rim, auto]", "[vehicle, car]"])
def test_classes_that_cannot_be_followed_are_refused(tmp_path, names):
    out = write(converted(tmp_path, "yolo"), {"data.yaml": f"train: images\nnames: {names}"})
    with pytest.raises(InputError, match=r"states\.parquet holds the label states of .*wheel.*merge --rename"):
        load(out)


@pytest.mark.parametrize("stem", ["B", "new"])
def test_a_renamed_image_keeps_its_gaps(tmp_path, stem):
    out = converted(tmp_path, "yolo")
    for file in list(out.rglob("b.*")):
        file.rename(file.with_stem(stem))
    assert states_of(load(out)) == {"a": "CC", stem: "CU", "c": "AC"}


def test_an_added_image_is_as_the_format_has_it(tmp_path):
    out = write(converted(tmp_path, "yolo"), {"images/train/d.jpg": IMAGE, "labels/train/d.txt": ROW})
    assert states_of(load(out)) == {"a": "CC", "b": "CU", "c": "AC", "d": "CA"}


def test_a_yaml_elsewhere_finds_the_states(tmp_path):
    settings = f"path: {converted(tmp_path, 'yolo')}\ntrain: images/train\nnames: [car, wheel]"
    assert states_of(load(write(tmp_path / "code", {"my.yaml": settings}) / "my.yaml"))["b"] == "CU"
