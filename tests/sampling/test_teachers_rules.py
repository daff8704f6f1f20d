"""The paper's comparison methods, each against a direct loop over its definition."""

import math

import pytest
import torch

from sparsebox.sampling import Extra, IgnoreExtra, SoftSampling, Targets
from sparsebox.sampling.matching import relabel, sample_proposals
from tests.sampling.cases import grid_boxes, plain_iou, random_targets


def with_extra(images, classes):
    labels = torch.randint(-1, classes, (images, 7))
    extra = Extra(
        grid_boxes(images, 7) * (labels >= 0)[..., None], labels, (torch.rand(images, 7) < 0.6) & (labels >= 0)
    )
    return random_targets(images, 3, classes)._replace(extra=extra)


@pytest.mark.parametrize("seed", range(6))
def test_ignoring_extra_boxes_is_the_end_of_algorithm_2(seed):
    torch.manual_seed(seed)
    targets, proposals = with_extra(3, 5), grid_boxes(3, 80)
    weights = IgnoreExtra()(proposals, targets)
    assert set(weights.unique().tolist()) == {0, 1}
    for image in range(3):
        pseudo = list(zip(targets.extra.boxes[image].tolist(), targets.extra.labels[image].tolist(), strict=True))
        for proposal, row in zip(proposals[image].tolist(), weights[image], strict=True):
            ignored = {label for box, label in pseudo if plain_iou(proposal, box) > 0.5}
            assert set((row == 0).nonzero()[:, 0].tolist()) == ignored


def test_an_extra_box_spares_the_ancestors_of_its_class_too():
    man_implies_person = torch.tensor([[1, 0, 0], [1, 1, 0], [0, 0, 1]]).bool()
    box = torch.tensor([[[0, 0, 9, 9.0]]])
    targets = random_targets(1, 1, 3)._replace(extra=Extra(box, torch.tensor([[1]]), torch.tensor([[False]])))
    assert IgnoreExtra(man_implies_person)(box, targets).tolist() == [[[0, 0, 1]]]
    assert IgnoreExtra()(box, targets._replace(extra=None)).eq(1).all()


@pytest.mark.parametrize("seed", range(6))
def test_positive_extra_boxes_relabel_the_sample_and_do_not_steer_it(seed):
    torch.manual_seed(seed)
    targets, proposals, keys = with_extra(3, 5), grid_boxes(3, 200), torch.rand(3, 203)
    sample = sample_proposals(proposals, targets, keys, 150)
    assert sample.chosen.equal(sample_proposals(proposals, targets._replace(extra=None), keys, 150).chosen)
    after, positive = relabel(sample, targets.extra, torch.eye(5).bool())
    assert after.boxes.equal(sample.boxes) and after.valid.equal(sample.valid) and positive.any()
    for image in range(3):
        extra = zip(*(column[image].tolist() for column in targets.extra), strict=True)
        sure = [(box, label) for box, label, flag in extra if flag]
        for at, proposal in enumerate(sample.boxes[image].tolist()):
            box, label = max(sure, key=lambda pair: plain_iou(proposal, pair[0]), default=([0] * 4, -1))
            gained = plain_iou(proposal, box) > 0.5 and not sample.foreground[image, at]
            assert positive[image, at].nonzero()[:, 0].tolist() == ([label] if gained else [])
            assert after.foreground[image, at] == (gained or sample.foreground[image, at])
            assert after.matched[image, at].tolist() == (box if gained else sample.matched[image, at].tolist())


@pytest.mark.parametrize("seed", range(4))
def test_soft_sampling_is_wus_formula(seed):
    torch.manual_seed(seed)
    targets, proposals = random_targets(3, 3, 4), grid_boxes(3, 80)
    weights = SoftSampling()(proposals, targets).expand(3, 80, 4)
    for image in range(3):
        for proposal, row in zip(proposals[image].tolist(), weights[image].tolist(), strict=True):
            overlap = max(plain_iou(proposal, box) for box in targets.boxes[image].tolist())
            weight = 1 if overlap >= 0.5 else 0.25 + 0.75 * math.exp(-50 * math.exp(-20 * overlap))
            assert row == pytest.approx([weight] * 4, abs=1e-5)


def test_targets_are_padded_from_lists_without_dropping_a_box():
    boxes, labels = [grid_boxes(0), grid_boxes(5)], [torch.zeros(0).long(), torch.arange(5)]
    targets = Targets.of(boxes, labels, [torch.zeros(5, dtype=torch.uint8)] * 2, step=4)
    assert targets.labels.tolist() == [[-1] * 8, [0, 1, 2, 3, 4, -1, -1, -1]]
    assert targets.boxes[1, :5].equal(boxes[1]) and not targets.boxes[0].any() and not targets.regions.any()
