import csv
import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import yaml

from sparsebox import InputError, load, parts
from sparsebox.data import Boxes, Classes, Dataset, Images, Source
from sparsebox.formats.convert import save
from sparsebox.tools import parts as relations
from sparsebox.tools.parts_map import open_images_parts, parts_text, read_parts


def random_dataset(seed, parents=()):
    random, count = np.random.default_rng(seed), 160
    corner = random.integers(0, 8, (count, 2))
    xyxy = np.hstack([corner, corner + random.integers(1, 12, (count, 2))])
    boxes = Boxes((random.random(count) ** 2 * 30).astype(int), random.integers(5, size=count), xyxy)
    images, classes = Images(list(range(32)), [f"{n}.jpg" for n in range(32)], [[20, 20]] * 32), tuple("abcde")
    return Dataset(Classes(classes, classes, parents), images, boxes, (Source("s", "coco", Path("/"), np.zeros(5)),))


def equation_2(dataset, subjects, part, tau):
    def aiou(a, b):
        shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
        return shared / ((a[2] - a[0]) * (a[3] - a[1]))

    inside, both, with_subject = [], 0, 0
    for image in range(len(dataset)):
        boxes = dataset.boxes_of(image)
        outer, inner = boxes.xyxy[np.isin(boxes.label, subjects)], boxes.xyxy[boxes.label == part]
        with_subject += len(outer) > 0
        if len(outer) and len(inner):
            both += 1
            inside += [any(aiou(small, large) > tau for large in outer) for small in inner]
    return np.mean(inside), both / with_subject, len(inside), both


@pytest.mark.parametrize(("seed", "tau", "at_once"), [(0, 0.8, 2**16), (1, 0.5, 40), (2, 0.0, 7)])
def test_the_statistics_are_equation_2(monkeypatch, seed, tau, at_once):
    monkeypatch.setattr(relations, "_PAIRS_AT_ONCE", at_once)
    dataset = random_dataset(seed)
    pairs = parts(dataset, tau=tau).pairs
    assert len(pairs) == 20
    for pair in pairs:
        expected = equation_2(dataset, [dataset.classes.index(pair.subject)], dataset.classes.index(pair.part), tau)
        assert pair[2:6] == pytest.approx(expected)


def test_a_subject_stands_for_its_ancestors_and_is_no_part_of_them():
    dataset = random_dataset(3, parents=((), (0,), (0,), (), ()))
    pairs = {pair[:2]: pair for pair in parts(dataset).pairs}
    assert pairs["a", "d"][2:6] == pytest.approx(equation_2(dataset, [0, 1, 2], 3, 0.8))
    assert ("b", "c") in pairs and not {("a", "b"), ("b", "a")} & pairs.keys()


def test_a_dataset_without_boxes_has_no_pairs():
    assert parts(replace(random_dataset(0), boxes=Boxes.empty())).to_json()["pairs"] == []


def test_two_names_for_one_thing_and_a_few_lucky_images_are_not_proposed():
    def proposal(images, inner):
        boxes = Boxes(np.arange(images).repeat(2), [0, 1] * images, [[0, 0, 10, 10], inner] * images)
        return parts(replace(random_dataset(0), boxes=boxes)).proposal

    assert proposal(20, [1, 1, 4, 4]) == {"a": ["b"]}
    assert proposal(5, [1, 1, 4, 4]) == proposal(20, [0, 0, 10, 9.5]) == {}


def test_the_proposals_for_real_data(shared):
    assert set(parts(shared / "data/construction-safety").proposal.pop("person")) == {
        "helmet",
        "no-helmet",
        "vest",
        "no-vest",
    }
    assert parts(shared / "data/voc2007", voc_parts=True).proposal == {"person": ["head", "hand", "foot"]}
    assert parts(shared / "data/bccd").proposal == {}


def test_the_built_in_map_is_the_papers(shared):
    folder = shared / "formats/open-images"
    ids, names = zip(*csv.reader((folder / "class-descriptions-boxable.csv").open(encoding="utf-8")), strict=True)
    rows = list(csv.DictReader((folder / "paper-parts.csv").open(encoding="utf-8")))
    by_mid = open_images_parts(Classes(ids, ids))
    assert {(s, p) for s in by_mid for p in by_mid[s]} == {(row["subject_id"], row["part_id"]) for row in rows}
    by_name = open_images_parts(Classes.named(set(names)))
    assert [len(by_name[subject]) for subject in ("Person", "Car", "Door")] == [43, 3, 1]


def test_the_built_in_map_takes_the_classes_that_are_there():
    assert open_images_parts(Classes.named(["person", "tie", "car", "cat"])) == {"person": ["tie"]}
    with pytest.raises(InputError, match="None of the paper's pairs"):
        open_images_parts(Classes.named(["cat"]))


def test_any_name_survives_the_file(tmp_path):
    names = ["no", "007", "a: b", "# c", "x, y", "帽子", "it's", '"q"', "two\nlines", "- d", "*e", "null", "w" * 300]
    wanted = {name: [name, "plain"] for name in names}
    (tmp_path / "parts.yaml").write_text(
        parts_text(wanted, {(s, p): "note" for s in names for p in wanted[s]}), "utf-8"
    )
    assert read_parts("parts.yaml", tmp_path) == yaml.safe_load((tmp_path / "parts.yaml").read_text("utf-8")) == wanted


def test_the_command(scenes, tmp_path, cli):
    save(load(scenes), tmp_path / "data")
    result = cli("parts", tmp_path / "data", "--json", "--out", tmp_path / "parts.yaml")
    document = json.loads(result.out)
    assert {"subject", "part", "included", "co_occur"} <= document["pairs"][0].keys()
    assert yaml.safe_load((tmp_path / "parts.yaml").read_text()) == document["proposal"] != {}
    assert "house: door" in cli("parts", tmp_path / "data").out
    assert cli("parts", tmp_path / "data", "--out", tmp_path / "parts.yaml").code == 2
