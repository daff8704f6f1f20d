"""The feature pyramid, and the grid of anchors on it."""

from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.nn.functional import interpolate

from sparsebox.ops import Layout
from sparsebox.ops.compilation import exporting

STRIDES = (4, 8, 16, 32, 64)


def level_shapes(height: int, width: int) -> list[tuple[int, int]]:
    """Return each level's height and width for a batch of this size."""
    # Not `-(-height // stride)`: in an exported graph, the division of sizes rounds towards zero.
    return [((height + stride - 1) // stride, (width + stride - 1) // stride) for stride in STRIDES]


class Pyramid(nn.Module):
    """Joins the backbone's four maps from the top down, and subsamples the coarsest for a fifth."""

    def __init__(self, widths: Sequence[int], channels: int) -> None:
        super().__init__()
        self.lateral = nn.ModuleList(nn.Conv2d(width, channels, 1) for width in widths)
        self.output = nn.ModuleList(nn.Conv2d(channels, channels, 3, padding=1) for _ in widths)
        for name, parameter in self.named_parameters():
            if name.endswith("weight"):
                nn.init.kaiming_uniform_(parameter, a=1)
            else:
                nn.init.zeros_(parameter)

    def forward(self, features: list[Tensor], height: int, width: int) -> list[Tensor]:
        levels: list[Tensor] = []
        above = None
        for index, shape in reversed(list(enumerate(level_shapes(height, width)[:-1]))):
            joined = self.lateral[index](features[index])
            if joined.shape[2:] != shape:  # A plain transformer has one stride only.
                joined = interpolate(joined, shape, mode="bilinear").to(joined.dtype)
            above = joined if above is None else _add_doubled(joined, above)
            levels.insert(0, self.output[index](above))
        return [*levels, levels[-1][..., ::2, ::2]]


def _add_doubled(fine: Tensor, coarse: Tensor) -> Tensor:
    """Add `coarse` at twice its size. Broadcasting spares the upsampled copy, which autocast would make in float32."""
    if exporting():  # onnxruntime is quicker at this, and so is tracing.
        return fine + interpolate(coarse, scale_factor=2.0)
    blocks = fine.permute(0, 2, 3, 1).unflatten(2, (-1, 2)).unflatten(1, (-1, 2))  # (B, H, 2, W, 2, C)
    joined = blocks + coarse.permute(0, 2, 3, 1)[:, :, None, :, None]
    return joined.flatten(3, 4).flatten(1, 2).permute(0, 3, 1, 2)


def as_rows(level: Tensor) -> Tensor:
    """Return `(B, C, H, W)` as `(B, H * W, C)`, which costs nothing in channels-last."""
    return level.permute(0, 2, 3, 1).flatten(1, 2)


class Grid(NamedTuple):
    """All that follows from the size of a batch.

    Attributes:
        layout: Where each level lies in the flat pyramid.
        anchors: `(cells * shapes, 4)`, cell by cell.
        neighbours: `(cells, 9)` the rows of each cell's 3 x 3 patch; -1 beyond the edge.
    """

    layout: Layout
    anchors: Tensor
    neighbours: Tensor


@lru_cache(maxsize=64)
def grid(height: int, width: int, scales: tuple[float, ...], ratios: tuple[float, ...], device: torch.device) -> Grid:
    """Return the grid for one size. It is cached, so a step copies no constants to the device."""
    shapes = level_shapes(height, width)
    halves = torch.tensor([[scale / ratio**0.5 / 2, scale * ratio**0.5 / 2] for scale in scales for ratio in ratios])
    anchors, neighbours, start = [], [], 0
    for (rows, columns), stride in zip(shapes, STRIDES, strict=True):
        centres = torch.cartesian_prod(torch.arange(rows), torch.arange(columns)).flip(1)[:, None] + 0.5
        anchors.append(torch.cat([centres - halves, centres + halves], -1).flatten(0, 1) * stride)
        cells = torch.arange(start, start + rows * columns).view(rows, columns)
        framed = nn.functional.pad(cells, (1, 1, 1, 1), value=-1)
        neighbours.append(framed.unfold(0, 3, 1).unfold(1, 3, 1).reshape(-1, 9))
        start += rows * columns
    # Each corner is stored apart, so that overlaps with many anchors read memory in order.
    corners = torch.cat(anchors).T.contiguous().to(device)
    return Grid(Layout.of(shapes, STRIDES, device), corners.T, torch.cat(neighbours).int().to(device))
