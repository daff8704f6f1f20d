"""The kernels of an exported graph: operators that torch only traces, and what they become in ONNX.

onnxscript compiles the functions marked `script`, whose types are those of ONNX.
Shape letters: G groups, N boxes, K labels.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from onnxscript import FLOAT, INT32, INT64, graph, script
from onnxscript import opset18 as op
from torch import Tensor

OPSET = op.version
_CHUNK = 49  # sums at a time, whose rows then fit in a core's cache

torch.library.define("sparsebox::suppress", "(Tensor boxes, Tensor labels, float threshold) -> Tensor")
torch.library.define("sparsebox::gather", "(Tensor table, Tensor rows, Tensor weights) -> Tensor")
torch.library.register_fake("sparsebox::suppress", lambda boxes, labels, _: boxes.new_empty(labels.shape))
torch.library.register_fake(
    "sparsebox::gather", lambda table, rows, _: table.new_empty(*rows.shape[:2], 1, table.shape[1])
)


def suppress(boxes: Tensor, labels: Tensor | None, threshold: float) -> Tensor:
    """Run greedy suppression on each of `(G, N, 4)` groups."""
    labels = torch.zeros(boxes.shape[:2]) if labels is None else labels
    return torch.ops.sparsebox.suppress(boxes, labels.long(), threshold) > 0


def gather(table: Tensor, rows: Tensor, weights: Tensor) -> Tensor:
    """Return the weighted sums of rows of one image's table."""
    _, sums, taps = rows.shape
    chunk = math.gcd(sums, _CHUNK)
    return torch.ops.sparsebox.gather(
        table.squeeze(0), rows.view(-1, chunk, taps), weights.view(-1, chunk, 1, taps)
    ).view(1, sums, -1)


@script()
def _suppress(boxes: FLOAT, labels: INT64, threshold: float) -> FLOAT:
    """NonMaxSuppression wants a score for each label and box. Ours are ranks, and 0 where a box is no candidate."""
    x1, y1, x2, y2 = op.Split(op.Transpose(boxes, perm=[0, 2, 1]), axis=1, num_outputs=4)  # (G, 1, N)
    count = op.Gather(op.Shape(labels), 1)
    ranks = op.Where(op.And(x2 > x1, y2 > y1), op.CastLike(op.Range(count, 0, -1), boxes), 0.0)
    present, _first, _inverse, _counts = op.Unique(labels)
    scores = op.Where(op.Unsqueeze(labels, [1]) == op.Unsqueeze(present, [1]), ranks, 0.0)  # (G, K, N)
    kept = op.NonMaxSuppression(boxes, scores, count, op.Constant(value_float=threshold), 0.5)
    ones = op.Expand(1.0, op.Shape(kept, end=1))
    return op.ScatterND(op.ConstantOfShape(op.Shape(labels)), op.Gather(kept, [0, 2], axis=1), ones)


@script()
def _gather(table: FLOAT, rows: INT32, weights: FLOAT) -> FLOAT:
    """All rows at once would take 800 MB for 1,000 proposals, and RoiAlign, which reads planes, is slower."""

    @graph()
    def chunk(own_rows, own_weights):
        return op.MatMul(own_weights, op.Gather(table, own_rows))

    return op.Scan(rows, weights, body=chunk, num_scan_inputs=2)


@script()
def _sigmoid(logits: FLOAT) -> FLOAT:
    """onnxruntime's own is an approximation that reorders scores near 0 and 1."""
    return op.Reciprocal(1.0 + op.Exp(-logits))


TRANSLATIONS: dict[Callable[..., Any], Callable[..., Any]] = {
    torch.ops.sparsebox.suppress.default: _suppress,
    torch.ops.sparsebox.gather.default: _gather,
    torch.ops.aten.sigmoid.default: _sigmoid,
}
