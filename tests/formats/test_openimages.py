import pytest

from sparsebox import InputError, load
from sparsebox.formats.sizes import with_sizes
from tests.formats.samples import (
    IMAGE,
    boxes_of,
    paths_of,
    splits_of,
    states_of,
    write,
)

HEADER = "ImageID,LabelName,XMin,XMax,YMin,YMax,IsGroupOf\n"
BOXES = HEADER + "0012e456,/m/cat,0.25,0.75,0.125,0.5,0\n"
LABELS = "ImageID,Source,LabelName,Confidence\n"
CAT = ("0012e456", "/m/cat", 0.25, 0.125, 0.75, 0.5)


def tree(name, *below):
    return {"LabelName": name, "Subcategory": list(below)}


@pytest.mark.parametrize(
    "text",
    [
        BOXES,
        "\ufeff" + BOXES.replace("\n", "\r\n") + "\r\n,,,,,,\r\n",
        "My boxes\n\n" + BOXES.replace("\n", "\n\n", 1),
        BOXES.replace(",", ";").replace(".", ","),
        BOXES.replace(",", "\t"),
        BOXES.replace(",", ", "),
        BOXES.lower() + "  \n",
        'ymax,ymin,xmax,xmin,Label Name,Image_ID\n"0,5","0,125","0,75","0,25",/m/cat,0012e456.jpg',
        "ImageID,Source,LabelName,Confidence,XMin,XMax,YMin,YMax,IsOccluded,IsTruncated,IsGroupOf,IsDepiction,IsInside,"
        "XClick1X\n0012e456,xclick,/m/cat,1,0.25,0.75,0.125,0.5,1,1,0,1,1,0.3",
    ],
)
def test_tables_as_people_save_them(tmp_path, text):
    dataset = load(write(tmp_path, {"boxes.csv": text}))
    assert (len(dataset), boxes_of(dataset), dataset.boxes.crowd.tolist()) == (1, [CAT], [False])


def test_an_unknown_group_flag_counts_as_a_group(tmp_path):
    rows = "".join(f"a,x,0,1,0,1,{flag}\n" for flag in ("1", "0", "-1", "", "1.0"))
    assert load(write(tmp_path, {"boxes.csv": HEADER + rows})).boxes.crowd.tolist() == [1, 0, 1, 0, 1]


def test_states_follow_the_image_level_labels(tmp_path):
    labels = LABELS + "0012e456,v,/m/dog,0\n0012e456,v,/m/cat,0\nb,v,/m/dog,1.0\nc,v,/m/sky,1\n"
    write(
        tmp_path,
        {"boxes.csv": BOXES, "labels.csv": labels, "names.csv": "LabelName,DisplayName\n/m/cat,Cat\nDog,/m/dog"},
    )
    dataset = load(tmp_path / "boxes.csv", labels=tmp_path / "labels.csv", names=tmp_path / "names.csv")
    assert (dataset.classes.names, dataset.classes.ids) == (("Cat", "Dog"), ("/m/cat", "/m/dog"))
    assert states_of(dataset) == {"0012e456": "CA", "b": "UC", "c": "UU"}


def test_the_2018_challenge_holds_out_its_listed_images(tmp_path):
    files = {
        "challenge-2018-train-annotations-bbox.csv": BOXES + "b,/m/cat,0,1,0,1,0\n",
        "challenge-2018-train-annotations-human-imagelabels.csv": LABELS + "c,v,/m/cat,0\n",
        "challenge-2018-image-ids-valset-od.csv": "ImageID\nb\nc\n",
        "challenge-2018-class-descriptions-500.csv": "/m/cat,Cat\n/m/pet,Pet\n",
        "class-descriptions.csv": "/m/cat,Feline\n/m/pet,Pet\n/m/sky,Sky\n",
        "train-annotations-machine-imagelabels.csv": LABELS + "c,machine,/m/cat,0.7\n",
        "bbox_labels_500_hierarchy.json": tree("/m/0bl9f", tree("/m/pet", tree("/m/cat"))),
        "train_0/0012e456.jpg": IMAGE,
        "train_b/b.jpg": IMAGE,
    }
    dataset = load(write(tmp_path, files))
    assert splits_of(dataset) == {"train": ["0012e456"], "val": ["b", "c"]}
    assert (dataset.classes.names, dataset.classes.parents) == (("Cat", "Pet"), ((1,), ()))
    assert paths_of(dataset, tmp_path)[:2] == ["train_0/0012e456.jpg", "train_b/b.jpg"]
    assert boxes_of(with_sizes(dataset.split("train"))) == [("0012e456", "Cat", 20, 5, 60, 20)]


def test_a_part_is_no_child(tmp_path):
    top = tree("root", tree("/m/pet") | {"Part": [tree("/m/cat")]})
    assert load(write(tmp_path, {"boxes.csv": BOXES, "tree.json": top})).classes.parents == ((), ())


def chain(depth):
    return tree("/m/cat") if not depth else tree(f"level {depth}", chain(depth - 1))


@pytest.mark.parametrize(
    ("top", "message"),
    [
        (tree("root", tree("/m/cat", tree("b", tree("/m/cat")))), "cycle"),
        (tree("root", tree("/m/cat", tree("/m/cat"))), "cycle"),
        (chain(70), "deeper than 64 levels"),
        ('{"Subcategory": [' * 50_000, "nested too deeply"),
        (tree("root", tree("b")), "lacks the classes /m/cat"),
        (tree("root", "/m/cat"), "write each class as"),
    ],
    ids=["cycle", "own child", "deep", "very deep", "lacking", "malformed"],
)
def test_a_bad_hierarchy_is_refused(tmp_path, top, message):
    write(tmp_path, {"boxes.csv": BOXES, "tree.json": top})
    with pytest.raises(InputError, match=rf"tree\.json.*{message}"):
        load(tmp_path / "boxes.csv", hierarchy=tmp_path / "tree.json")


@pytest.mark.parametrize(
    ("row", "message"),
    [
        ("b,x,10,200,10,90,0", "line 4: .*probably in pixels"),
        ("b,x,0,one,0,1,0", "line 4: .*lacks a number"),
        ("b,x,0,,0,1,0", "line 4: .*lacks a number"),
        (",x,0,1,0,1,0", "line 4: .*ImageID"),
        ("b,x,0,1,0,1,maybe", "line 4: .*IsGroupOf"),
        ("b,x,0,1", "Row #4: Expected 7 columns"),
    ],
)
def test_a_bad_row_is_refused_by_its_line(tmp_path, row, message):
    with pytest.raises(InputError, match=rf"boxes\.csv.*{message}"):
        load(write(tmp_path, {"boxes.csv": f"{BOXES}\n{row}\n"}))


def test_machine_labels_are_no_verification(tmp_path):
    write(tmp_path, {"boxes.csv": BOXES, "guessed.csv": LABELS + "a,machine,/m/cat,0.7\n"})
    with pytest.raises(InputError, match=r"guessed\.csv, line 2: Confidence is 0\.7"):
        load(tmp_path / "boxes.csv", labels=tmp_path / "guessed.csv")


def test_an_image_of_a_sorted_file_may_span_two_blocks(tmp_path):
    rows = "".join(f"image{row // 7_000:040},cat,0,1,0,1,0\n" for row in range(140_000))
    dataset = load(write(tmp_path, {"boxes.csv": HEADER + rows}))
    assert dataset.images.id.to_pylist() == [f"image{image:040}" for image in range(20)]
    assert dataset.boxes.image.tolist() == [row // 7_000 for row in range(140_000)]


def test_many_blocks_and_many_faults(tmp_path):
    rows = "".join(f"image{row % 70_001:020},class{row % 7},0.5,0.5,0.25,0.75,0\n" for row in range(100_000))
    dataset = load(write(tmp_path, {"boxes.csv": HEADER + rows}), strict=False)
    assert (len(dataset), dataset.boxes_of(29_998).label.tolist()) == (70_001, [29_998 % 7, 99_999 % 7])
    empty = [problem for problem in dataset.problems if problem.kind == "empty-box"]
    assert len(empty) <= 50
    assert sum(problem.count for problem in empty) == 100_000
