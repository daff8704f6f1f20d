from dataclasses import replace

import numpy as np
import pytest
import torch

from sparsebox import InputError, State, load, sparsify, train
from sparsebox.data import Classes, Coverage, Labels
from sparsebox.experiments.grid import BUILT_IN
from sparsebox.reports.history import read_history
from sparsebox.sampling.rules import RULES
from sparsebox.tools.parts_map import parts_matrix
from sparsebox.training import DetectionDataset, DetectionLoader
from sparsebox.training.methods import choose_rules, with_parts
from sparsebox.training.presets import PRESETS
from sparsebox.training.settings import Settings
from sparsebox.training.teachers.self_training import SelfTraining
from tests.toy import TINY

PARTS = {"car": ["wheel"]}


def rules(dataset, **settings):
    return choose_rules(dataset.split("train"), Settings(**settings), torch.device("cpu"))


def covered(dataset, **coverage):
    values = np.array([coverage.get(name, Coverage.EXHAUSTIVE) for name in dataset.classes.names])
    return replace(dataset, sources=(replace(dataset.sources[0], coverage=values),))


def test_auto_weighs_every_kind_of_gap_by_propensity(scenes):
    sparse = sparsify(scenes, 0.8, classes="wheel")
    labelled = covered(scenes, door=Coverage.IMAGE_LABELS)
    assert list(rules(scenes)) == [] and list(rules(sparse)) == list(rules(labelled)) == ["propensity"]
    assert list(rules(sparse, parts=PARTS)) == ["part-aware", "propensity"]
    assert list(rules(covered(scenes, door=Coverage.UNANNOTATED))) == ["propensity"]
    assert list(rules(replace(labelled, labels=Labels([0], [3], [State.ABSENT])))) == ["propensity"]


def test_auto_ignores_gaps_only_when_federated_is_named(scenes):
    data = sparsify(covered(scenes, door=Coverage.UNANNOTATED), 0.8, classes="wheel")
    assert list(rules(data, parts=PARTS)) == ["part-aware", "propensity"]
    assert list(rules(data, method="auto,federated")) == ["federated"]


def test_baseline_has_no_rules_whatever_the_gaps(scenes):
    assert rules(covered(scenes, wheel=Coverage.UNANNOTATED), method="baseline", parts=PARTS) == {}


@pytest.mark.parametrize(
    ("parts", "message"),
    [
        ({"car": []}, "names no part"),
        ({"car": ["wheels"]}, "no class 'wheels'. Did you mean 'wheel'"),
        ({"Car": ["wheel"]}, "no class 'Car'. Did you mean 'car'"),
        (PARTS, r"can never fire: every part \(wheel\) is verified.*--incomplete"),
    ],
)
def test_a_parts_map_that_can_never_fire_is_refused(scenes, parts, message):
    with pytest.raises(InputError, match=message):
        rules(scenes, method="part-aware", parts=parts)


def test_without_a_map_part_aware_uses_the_proposal_and_prints_it(scenes, caplog):
    assert with_parts(scenes, Settings(method="part-aware")).parts["house"] and "- door  # included 100%" in caplog.text
    assert with_parts(scenes, Settings()).parts == {}
    with pytest.raises(InputError, match="needs a parts map"):
        with_parts(scenes.split("val"), Settings(method="part-aware"))


def test_a_subject_without_boxes_is_refused(scenes):
    no_cars = load(replace(scenes, boxes=scenes.boxes[scenes.boxes.label != 0]), incomplete="all")
    with pytest.raises(InputError, match="no training image has a box of car"):
        rules(no_cars, parts=PARTS)


def test_a_subjects_parts_apply_to_its_subclasses():
    classes = Classes(("person", "man", "hat"), (0, 1, 2), ((), (0,), ()))
    assert np.argwhere(parts_matrix({"person": ["hat"]}, classes)).tolist() == [[0, 2], [1, 2]]


def test_a_new_rule_needs_only_its_line_in_the_table(scenes, tmp_path, monkeypatch, caplog):
    monkeypatch.setitem(RULES, "lenient", lambda known: lambda proposals, targets, scores: torch.zeros_like(scores))
    run = train(scenes, tmp_path / "run", method="lenient", **TINY | {"steps": 1})
    assert "Method: lenient" in caplog.text and read_history(run).ignored["lenient"] > 0


def test_the_help_names_every_method_preset_and_grid(cli):
    words = " ".join(cli("train", "--help").out.split()).replace("- ", "-")
    assert [name for name in [*RULES, *PRESETS] if name not in words] == []
    words = cli("compare", "--help").out
    assert [grid.stem for grid in BUILT_IN.iterdir() if grid.stem not in words] == []


def test_auto_names_its_rules_and_only_the_classes_that_have_gaps(scenes, caplog):
    data = scenes.split("train")
    data = covered(data, car=Coverage.IMAGE_LABELS, door=Coverage.IMAGE_LABELS)
    doors = data.boxes.label == data.classes.index("door")
    kept = data.boxes[~doors | (data.boxes.image == data.boxes.image[doors][0])]
    carless = np.setdiff1d(np.arange(len(data)), kept.image[kept.label == 0])
    labels = Labels(carless, np.zeros_like(carless), np.full(len(carless), State.ABSENT))
    examples = DetectionDataset(replace(data, boxes=kept, labels=labels))
    SelfTraining(examples, DetectionLoader(examples), rules(examples.data), Settings())
    assert "Method: auto, which uses the propensity rule" in caplog.text and "never checked for door." in caplog.text
