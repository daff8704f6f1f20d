import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from sparsebox import aiou, iou
from sparsebox.boxes import nearby

BOXES = [[0, 0, 300, 300], [400, 400, 700, 800], [150, 0, 300, 300]]


@pytest.mark.parametrize(
    "boxes",
    [
        BOXES,
        *(np.array(BOXES, kind) for kind in (np.uint16, np.int16, np.float16, np.float32)),
        *(torch.tensor(BOXES, dtype=kind) for kind in (torch.int16, torch.float16, torch.float64)),
    ],
)
def test_overlaps_are_right_in_any_type(boxes):
    np.testing.assert_allclose(iou(boxes, boxes), box_iou(*[torch.tensor(BOXES).float()] * 2))
    assert aiou(boxes, boxes).tolist() == [[1, 0, 0.5], [0, 1, 0], [1, 0, 1]]


def test_no_boxes_and_empty_boxes_overlap_nothing():
    assert iou([], BOXES).shape == (0, 3) and iou([[5, 5, 5, 5]], [[5, 5, 5, 5]]).tolist() == [[0]]


def test_nearby_yields_each_row_once_and_every_overlapping_pair():
    random = np.random.default_rng(0)
    a, b = (np.c_[at, at + random.exponential(8, at.shape)] for at in np.split(random.uniform(0, 99, (500, 2)), [300]))
    shared, seen = np.zeros((300, 200)), np.zeros(300)
    for rows, others in nearby(a, b, 8):
        shared[np.ix_(rows, others)] = iou(a[rows], b[others])
        seen[rows] += 1
    assert (seen == 1).all() and (shared == iou(a, b)).all()
