import numpy as np
import pytest
import torch
from torchvision.ops import box_iou

from sparsebox import aiou, iou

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
