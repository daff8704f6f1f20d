"""Boxes as offsets from reference boxes: the shift of the centre in reference sizes, and the log of the size ratio."""

import math

import torch
from torch import Tensor

_MAX_LOG_RATIO = math.log(1000 / 16)
_MIN_SIDE = 1e-2  # keeps the deltas of padding finite


def encode(references: Tensor, boxes: Tensor) -> Tensor:
    """Return the deltas that turn `references` into `boxes`."""
    (origin, unit), (centre, size) = _centre_and_size(references), _centre_and_size(boxes)
    return torch.cat([(centre - origin) / unit, (size / unit).log()], -1)


def decode(references: Tensor, deltas: Tensor, sizes: Tensor) -> Tensor:
    """Apply `(B, R, 4)` deltas, and clip the boxes to images of `(B, 2)` heights and widths."""
    origin, unit = _centre_and_size(references)
    centre = origin + deltas[..., :2] * unit
    half = unit * deltas[..., 2:].clamp(max=_MAX_LOG_RATIO).exp() / 2
    # A diverged network must reach the check of the loss, not index memory with NaN.
    boxes = torch.cat([centre - half, centre + half], -1).nan_to_num()
    return boxes.clamp(min=0).minimum(sizes.flip(1).repeat(1, 2)[:, None])


def _centre_and_size(boxes: Tensor) -> tuple[Tensor, Tensor]:
    low, high = boxes[..., :2], boxes[..., 2:]
    return (low + high) / 2, (high - low).clamp(min=_MIN_SIDE)
