"""RoIAlign as one weighted gather from a flat, channels-last pyramid.

The pyramid is a table `(B, cells, C)` with a row for every cell of every level. Each output bin averages 2 x 2 bilinear
samples, so it is a weighted sum of 16 rows, its *taps*. Shape letters: B images, R boxes, C channels, S bins a side.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from sparsebox.ops.hardware import kernels

SAMPLES = 2  # along each side of a bin


class Layout(NamedTuple):
    """Where each level lies in the table. Every field holds one integer per level."""

    height: Tensor
    width: Tensor
    stride: Tensor
    start: Tensor

    @classmethod
    def of(cls, shapes: Sequence[tuple[int, int]], strides: Sequence[int], device: torch.device) -> "Layout":
        """Lay out levels of these heights and widths one after another, row by row."""
        height, width = torch.tensor(shapes, dtype=torch.int32, device=device).T.contiguous()
        cells = height * width
        return cls(height, width, height.new_tensor(strides), cells.cumsum(0).int() - cells)

    def at(self, levels: Tensor) -> "Layout":
        """Return the fields of the given levels, in their shape."""
        return Layout(self.height[levels], self.width[levels], self.stride[levels], self.start[levels])


def roi_align(table: Tensor, layout: Layout, boxes: Tensor, levels: Tensor, size: int = 7) -> Tensor:
    """Pool `(B, R, 4)` boxes from their `(B, R)` levels to `(B, R, S, S, C)`.

    Equal to torchvision's `roi_align` with `aligned=True` and `sampling_ratio=2`.
    """
    return gather(table, *bin_taps(layout, boxes, levels, size))[0].unflatten(1, (boxes.shape[1], size, size))


def bin_taps(layout: Layout, boxes: Tensor, levels: Tensor, size: int) -> tuple[Tensor, Tensor]:
    """Return the rows and the weights, both `(B, R * S * S, 16)`, that make up each bin of each box."""
    level = layout.at(levels[..., None])
    steps = (torch.arange(size * SAMPLES, device=boxes.device) + 0.5) / (size * SAMPLES)

    def along(low: Tensor, high: Tensor, cells: Tensor) -> tuple[Tensor, Tensor]:
        position = (low + (high - low) * steps) / level.stride - 0.5  # (B, R, S * 2)
        share = ((position >= -1) & (position <= cells)) / SAMPLES
        position = position.clamp(min=0).minimum(cells - 1)
        before = position.int()
        beyond = position - before
        cell = torch.stack([before, (before + 1).minimum(cells - 1)], -1)
        weight = torch.stack([(1 - beyond) * share, beyond * share], -1)
        return cell.view(*levels.shape, size, 2 * SAMPLES), weight.view(*levels.shape, size, 2 * SAMPLES)

    x1, y1, x2, y2 = boxes.split(1, -1)
    (column, across), (row, down) = along(x1, x2, level.width), along(y1, y2, level.height)
    row = level.start[..., None] + row * level.width[..., None]
    rows = row[:, :, :, None, :, None] + column[:, :, None, :, None, :]
    weights = down[:, :, :, None, :, None] * across[:, :, None, :, None, :]
    return rows.flatten(4).flatten(1, 3), weights.flatten(4).flatten(1, 3)


def gather(table: Tensor, rows: Tensor, weights: Tensor, single: Tensor | None = None) -> tuple[Tensor, Tensor]:
    """Return the weighted sums of `(B, N, taps)` rows as `(B, N, C)`, and the `(B, P)` rows `single` as `(B, P, C)`.

    Both are taken in one call so that their gradients share one buffer, which is as large as the pyramid.
    """
    single = rows[:, :0, 0] if single is None else single
    return _Gather.apply(table.contiguous(), rows.contiguous(), weights.contiguous(), single.long())


class _Gather(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, table: Tensor, rows: Tensor, weights: Tensor, single: Tensor) -> tuple[Tensor, Tensor]:
        images, cells, _ = table.shape
        single = single + torch.arange(images, device=table.device)[:, None] * cells
        ctx.save_for_backward(rows, weights, single)
        ctx.cells = cells
        return kernels(table.device).gather(table, rows, weights), table.flatten(0, 1)[single]

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None, None]:
        (rows, weights, single), (of_sums, of_single) = ctx.saved_tensors, gradients
        # Thousands of bins can add to one row, which 16 bits would round away.
        total = kernels(rows.device).scatter(of_sums.contiguous(), rows, weights, ctx.cells)
        total.flatten(0, 1).index_add_(0, single.flatten(), of_single.flatten(0, 1).float())
        return total.to(of_sums.dtype), None, None, None
