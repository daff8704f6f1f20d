"""Non-maximum suppression that keeps its shape."""

from torch import Tensor

from sparsebox.ops.hardware import kernels


def keep_mask(boxes: Tensor, threshold: float, labels: Tensor | None = None) -> Tensor:
    """Return `(..., N)` booleans: which of the `(..., N, 4)` boxes, best first, survive greedy suppression.

    A kept box suppresses every later one whose IoU with it is above `threshold`; with `(..., N)` labels, only those
    of its own label. Empty boxes are never kept, which makes zeros a padding.
    """
    if boxes.numel() == 0:
        return boxes[..., 0].bool()
    groups = boxes.detach().float().reshape(-1, *boxes.shape[-2:]).contiguous()
    if labels is not None:
        labels = labels.int().reshape(groups.shape[:2]).contiguous()
    return kernels(boxes.device).suppress(groups, labels, threshold).view(boxes.shape[:-1])
