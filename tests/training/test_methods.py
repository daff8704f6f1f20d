from dataclasses import replace

import numpy as np
import pytest
import torch

from sparsebox import InputError, State, load, sparsify
from sparsebox.data import Classes, Coverage, Labels
from sparsebox.data.parts_map import parts_matrix
from sparsebox.training.methods import choose_rules, with_parts
from sparsebox.training.settings import Settings

PARTS = {"car": ["wheel"]}


def rules(dataset, **settings):
    return choose_rules(dataset.split("train"), Settings(**settings), torch.device("cpu"))


def covered(dataset, **coverage):
    values = np.array([coverage.get(name, Coverage.EXHAUSTIVE) for name in dataset.classes.names])
    return replace(dataset, sources=(replace(dataset.sources[0], coverage=values),))


def test_auto_follows_the_cause_of_the_gaps(scenes):
    sparse = sparsify(scenes, 0.8, classes="wheel")
    labelled = covered(scenes, door=Coverage.IMAGE_LABELS)
    assert list(rules(scenes)) == [] and list(rules(sparse)) == list(rules(labelled)) == ["propensity"]
    assert list(rules(sparse, parts=PARTS)) == ["part-aware", "propensity"]
    assert list(rules(covered(scenes, door=Coverage.UNANNOTATED))) == ["federated"]
    assert list(rules(replace(labelled, labels=Labels([0], [3], [State.ABSENT])))) == ["federated"]


def test_auto_keeps_the_federated_rule_away_from_random_gaps(scenes):
    both = rules(sparsify(covered(scenes, door=Coverage.UNANNOTATED), 0.8, classes="wheel"), parts=PARTS)
    assert list(both) == ["federated", "part-aware", "propensity"] and both["federated"].coverages == [
        Coverage.UNANNOTATED
    ]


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
