import math

import pytest
import torch

from sparsebox import State
from sparsebox.data import Coverage
from sparsebox.sampling import Federated, PartAware, Subclasses, sigmoid_loss
from tests.sampling.cases import grid_boxes, random_targets, targets_of


def algorithm_1(proposals, boxes, labels, verified, parts, tau):
    def aiou(a, b):
        shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
        return shared / ((a[2] - a[0]) * (a[3] - a[1]))

    ignored = [set() for _ in proposals]
    for i, proposal in enumerate(proposals):
        for box, label in zip(boxes, labels, strict=True):
            if aiou(proposal, box) > tau and label in parts:
                for part in parts[label]:
                    if part not in verified:
                        ignored[i].add(part)
    return ignored


@pytest.mark.parametrize("seed", range(12))
def test_part_aware_is_algorithm_1(seed):
    torch.manual_seed(seed)
    tau, classes = (0.5, 0.75, 0.8)[seed % 3], 6
    targets, proposals, matrix = random_targets(3, 8, classes), grid_boxes(3, 60), torch.rand(classes, classes) < 0.3
    parts = {subject: row.nonzero()[:, 0].tolist() for subject, row in enumerate(matrix) if row.any()}
    weights = PartAware(matrix, tau)(proposals, targets)
    assert set(weights.unique().tolist()) == {0, 1}
    for image in range(3):
        verified = {c for c in range(classes) if targets.states[image, c] in (State.COMPLETE, State.ABSENT)}
        given = (tensor[image].tolist() for tensor in (proposals, targets.boxes, targets.labels))
        ours = [set((row == 0).nonzero()[:, 0].tolist()) for row in weights[image]]
        assert ours == algorithm_1(*given, verified, parts, tau)


def test_federated_ignores_unknown_and_partial_classes_image_by_image():
    torch.manual_seed(0)
    targets, proposals = random_targets(5, 2, 9), grid_boxes(5, 3)
    everywhere = Federated()(proposals, targets).expand(5, 3, 9)
    merged_only = Federated([Coverage.UNANNOTATED])(proposals, targets).expand(5, 3, 9)
    for image in range(5):
        for label in range(9):
            gap = targets.states[image, label] in (State.UNKNOWN, State.PARTIAL)
            merged = targets.coverage[image, label] == Coverage.UNANNOTATED
            assert everywhere[image, :, label].tolist() == [not gap] * 3
            assert merged_only[image, :, label].tolist() == [not (gap and merged)] * 3


def test_a_box_of_an_inner_class_gives_no_loss_for_its_subclasses():
    person_above_man = torch.tensor([[False, True], [False, False]])
    targets = targets_of([[0, 0, 10, 10], [20, 20, 30, 30]], [0, 1], [State.COMPLETE] * 2)
    proposals = torch.tensor([[[0, 0, 10, 9], [20, 20, 30, 30], [40, 40, 50, 50.0]]])
    assert Subclasses(person_above_man)(proposals, targets)[0].tolist() == [[1, 0], [1, 1], [1, 1]]


def test_the_loss_worked_by_hand():
    probability = torch.tensor([[0.9, 0.2], [0.3, 0.6], [0.5, 0.5], [0.7, 0.7]])
    positive = torch.tensor([[True, False], [False, False], [False, False], [False, False]])
    # The positive's weight of 0 has no effect. The third proposal is ignored but counted; the last is padding.
    weights = torch.tensor([[0, 1], [0.5, 0], [0, 0], [1, 1]])
    logits = probability.logit().requires_grad_()
    loss = sigmoid_loss(logits, positive, torch.tensor([True, True, True, False]), weights)
    assert loss.item() == pytest.approx(-(math.log(0.9) + math.log(0.8) + 0.5 * math.log(0.7)) / 3)
    loss.backward()
    assert (logits.grad != 0).tolist() == [[True, True], [True, False], [False, False], [False, False]]


def test_a_loss_without_samples_is_a_zero_in_the_graph():
    logits, nothing = torch.randn(4, 2, requires_grad=True), torch.zeros(4, 2, dtype=torch.bool)
    loss = sigmoid_loss(logits, nothing, nothing[:, 0])
    assert loss.item() == 0 and loss.requires_grad
