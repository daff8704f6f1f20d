import torch

from sparsebox import State
from sparsebox.sampling import Targets


def targets_of(boxes, labels, states=(State.COMPLETE,), regions=None, coverage=None):
    """Targets of one image, with a row of padding."""
    boxes = torch.tensor([*boxes, [0, 0, 0, 0]], dtype=torch.float32)
    regions = torch.tensor([*(regions or [False] * len(labels)), False])
    states = torch.tensor(states, dtype=torch.uint8)
    coverage = torch.zeros_like(states) if coverage is None else torch.tensor(coverage, dtype=torch.uint8)
    return Targets(*(part[None] for part in (boxes, torch.tensor([*labels, -1]), states, regions, coverage)))


def grid_boxes(*shape):
    """Whole-numbered boxes, so that overlaps often land exactly on a threshold."""
    corner = torch.randint(0, 12, (*shape, 2))
    return torch.cat([corner, corner + torch.randint(1, 11, (*shape, 2))], -1).float()


def random_targets(images, boxes, classes):
    labels = torch.randint(-1, classes, (images, boxes))
    return Targets(
        grid_boxes(images, boxes) * (labels >= 0)[..., None],
        labels,
        torch.randint(4, (images, classes), dtype=torch.uint8),
        torch.zeros(images, boxes, dtype=torch.bool),
        torch.randint(4, (images, classes), dtype=torch.uint8),
    )


def plain_iou(a, b):
    shared = max(0, min(a[2], b[2]) - max(a[0], b[0])) * max(0, min(a[3], b[3]) - max(a[1], b[1]))
    return shared and shared / ((a[2] - a[0]) * (a[3] - a[1]) + (b[2] - b[0]) * (b[3] - b[1]) - shared)
