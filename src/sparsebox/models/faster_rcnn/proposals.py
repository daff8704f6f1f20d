"""The region proposal network (RPN)."""

import torch
from torch import Tensor, nn
from torch.nn.functional import linear, pad

from sparsebox.models.faster_rcnn.pyramid import as_rows
from sparsebox.ops import keep_mask
from sparsebox.ops.compilation import stage
from sparsebox.sampling.deltas import decode, encode
from sparsebox.sampling.loss import box_loss, sigmoid_loss
from sparsebox.sampling.matching import Sample, take

NMS_IOU = 0.7


class ProposalHead(nn.Module):
    """Gives each anchor five numbers: its objectness logit and four deltas.

    Only the sampled anchors have a loss. So the head runs over all cells without a gradient, and again, with one, on
    the sampled anchors' 3 x 3 patches. The result is exactly that of a dense backward pass.
    """

    def __init__(self, channels: int, shapes: int) -> None:
        super().__init__()
        self.shapes = shapes
        self.conv = nn.Conv2d(channels, channels, 3, padding=1)
        self.output = nn.Linear(channels, -(-shapes * 5 // 8) * 8)  # Tensor cores want multiples of 8.
        for layer in (self.conv, self.output):
            nn.init.normal_(layer.weight, std=0.01)
            nn.init.zeros_(layer.get_parameter("bias"))

    def forward(self, level: Tensor) -> Tensor:
        """Return `(B, anchors, 5)` for one level."""
        return self._finish(as_rows(self.conv(level))).flatten(1, 2)

    def at(self, patches: Tensor, shape: Tensor) -> Tensor:
        """Return `(B, R, 5)` for the anchors of `(B, R)` shapes at the centres of `(B, R, 9, C)` patches."""
        hidden = linear(patches.flatten(2), self.conv.weight.permute(0, 2, 3, 1).flatten(1), self.conv.bias)
        wanted = shape[..., None] == torch.arange(self.shapes, device=shape.device)
        return (self._finish(hidden) * wanted[..., None]).sum(2)

    @stage(per_shape=False)
    def losses(self, patches: Tensor, inside: Tensor, anchors: Sample) -> dict[str, Tensor]:
        """Return the losses of sampled anchors. `inside` marks the real cells of their `(B, R * 9, C)` patches."""
        outputs = self.at(patches.unflatten(1, (-1, 9)) * inside[..., None], anchors.chosen % self.shapes)
        wanted = encode(anchors.boxes, anchors.matched)
        return {
            "objectness": sigmoid_loss(outputs[..., :1], anchors.foreground[..., None], anchors.valid),
            "proposal_box": box_loss(outputs[..., 1:], wanted, anchors.foreground, anchors.valid),
        }

    def _finish(self, hidden: Tensor) -> Tensor:
        return self.output(hidden.relu_())[..., : self.shapes * 5].unflatten(-1, (self.shapes, 5))


def propose(outputs: list[Tensor], anchors: Tensor, sizes: Tensor, count: int) -> Tensor:
    """Return each image's best `count` proposals as `(B, count, 4)`, padded with empty boxes."""
    boxes, scores = _candidates(outputs, anchors, sizes, count)
    return _best(boxes, scores, keep_mask(boxes, NMS_IOU), count)


@stage(per_shape=True)
def _candidates(outputs: list[Tensor], anchors: Tensor, sizes: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """Return each level's best `count` boxes, best first, as `(B, levels, count, 4)`, and their logits."""
    boxes, scores = [], []
    for output, own in zip(outputs, anchors.split([output.shape[1] for output in outputs]), strict=True):
        score, index = output[..., 0].float().topk(torch.sym_min(count, own.shape[0]))
        missing = count - index.shape[1]
        boxes.append(pad(decode(own[index], take(output[..., 1:], index).float(), sizes), (0, 0, 0, missing)))
        scores.append(pad(score, (0, missing)))
    return torch.stack(boxes, 1), torch.stack(scores, 1)


@stage(per_shape=False)
def _best(boxes: Tensor, scores: Tensor, keep: Tensor, count: int) -> Tensor:
    index = scores.masked_fill(~keep, -torch.inf).flatten(1).topk(count, sorted=False).indices
    return take((boxes * keep[..., None]).flatten(1, 2), index)
