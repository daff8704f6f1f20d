"""The detector: its training losses and its detections.

No shape in a step depends on a tensor's values and nothing is read back to the host, so a GPU never waits for Python.
Shape letters: B images, R sampled proposals, K classes, C channels.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field

import torch
from torch import Tensor, nn

from sparsebox.data import Classes
from sparsebox.models.architecture import Architecture
from sparsebox.models.backbone import Backbone
from sparsebox.models.head import BoxHead, pooling_taps
from sparsebox.models.mentor import Lesson, Mentor
from sparsebox.models.proposals import ProposalHead, propose
from sparsebox.models.pyramid import Grid, Pyramid, as_rows, grid
from sparsebox.ops import Layout, gather
from sparsebox.ops.compilation import exporting, stage
from sparsebox.sampling import Rule, Targets, sigmoid_loss
from sparsebox.sampling.deltas import encode
from sparsebox.sampling.loss import box_loss, memory_loss
from sparsebox.sampling.matching import Sample, positives, random_keys, relabel, sample_anchors, sample_proposals


@dataclass(frozen=True)
class Sampling:
    """How many proposals a step makes for each image, how many anchors and proposals it learns from, and by what."""

    proposals: int = 2000
    anchors: int = 256
    rois: int = 512
    rules: Mapping[str, Rule] = field(default_factory=dict)
    mentor: Mentor | None = None


class Detector(nn.Module):
    """Faster R-CNN with a feature pyramid and a sigmoid for each class.

    Images are `(B, 3, H, W)` RGB bytes, padded to multiples of 32; `sizes` holds their `(B, 2)` unpadded height, width.
    """

    implied: Tensor

    def __init__(self, architecture: Architecture, classes: Classes, weights: str = "random") -> None:
        super().__init__()
        self.architecture, self.classes = architecture, classes
        channels, shapes = architecture.channels, len(architecture.anchor_scales) * len(architecture.anchor_ratios)
        self.backbone = Backbone(architecture.backbone, weights)
        self.pyramid = Pyramid(self.backbone.widths, channels)
        self.proposer = ProposalHead(channels, shapes)
        self.head = BoxHead(architecture, len(classes))
        self.register_buffer("implied", torch.from_numpy(classes.implied), persistent=False)

    def place(self, device: torch.device) -> "Detector":
        """Move to a device, in channels-last."""
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    def forward(
        self, images: Tensor, sizes: Tensor, targets: Targets, sampling: Sampling, seeds: Tensor
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Return the losses, and counts of the head's loss terms: `all`, and the weight that each rule removed.

        `seeds` holds two for each image: one to sample its anchors by, and one for its proposals.
        """
        cells = self._grid(images)
        if sampling.mentor:
            remembered, targets = sampling.mentor.look(images, sizes, targets)
        table, outputs = self.features(images)
        with torch.no_grad():
            anchors = sample_anchors(
                cells.anchors, targets, random_keys(seeds[:, 0], len(cells.anchors)), sampling.anchors
            )
            proposals = propose(outputs, cells.anchors, sizes, sampling.proposals)
            roi_keys = random_keys(seeds[:, 1], sampling.proposals + targets.boxes.shape[1])
            rois, taps, positive = self._assign(proposals, targets, roi_keys, sampling.rois, cells.layout)
            neighbours = cells.neighbours[anchors.chosen // self.proposer.shapes]  # (B, anchors, 9)
        bins, patches = gather(table, *taps, neighbours.clamp(min=0).flatten(1))
        lesson = sampling.mentor.lesson(remembered, taps, targets) if sampling.mentor else None
        return self._losses(patches, neighbours >= 0, anchors, bins, rois, positive, targets, sampling.rules, lesson)

    @torch.no_grad()
    def detect(self, images: Tensor, sizes: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return each image's best `count` boxes, scores and labels, best first. A score of 0 marks padding."""
        return self.detect_in(images, sizes, *self.features(images), count)

    def detect_in(
        self, images: Tensor, sizes: Tensor, table: Tensor, outputs: list[Tensor], count: int
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Like `detect`, from the images' `features`."""
        cells = self._grid(images)
        proposals = propose(outputs, cells.anchors, sizes, max(self.architecture.proposals, 2 * count))
        bins, _ = gather(table, *pooling_taps(cells.layout, proposals, self.architecture))
        return self.head.detections(bins, proposals, sizes, count)

    @torch.no_grad()
    def proposals(self, images: Tensor, sizes: Tensor, count: int) -> Tensor:
        """Return each image's best `count` proposals, padded with empty boxes."""
        return propose(self.features(images)[1], self._grid(images).anchors, sizes, count)

    def _grid(self, images: Tensor) -> Grid:
        make = grid.__wrapped__ if exporting() else grid  # A symbolic size cannot be cached.
        return make(*images.shape[2:], self.architecture.anchor_scales, self.architecture.anchor_ratios, images.device)

    @stage(per_shape=True)
    def features(self, images: Tensor) -> tuple[Tensor, list[Tensor]]:
        """Return the flat pyramid `(B, cells, C)`, and the proposal head's outputs for each level."""
        levels = self.pyramid(self.backbone(images), *images.shape[2:])
        with torch.no_grad():
            outputs = [self.proposer(level) for level in levels]
        return torch.cat([as_rows(level) for level in levels], 1), outputs

    @stage(per_shape=False)
    def _assign(
        self, proposals: Tensor, targets: Targets, keys: Tensor, count: int, layout: Layout
    ) -> tuple[Sample, tuple[Tensor, Tensor], Tensor]:
        """Match, sample and label the proposals."""
        rois = sample_proposals(proposals, targets, keys, count)
        positive = positives(rois, targets, self.implied)  # (B, R, K)
        if targets.extra is not None:
            rois, gained = relabel(rois, targets.extra, self.implied)
            positive = positive | gained
        return rois, pooling_taps(layout, rois.boxes, self.architecture), positive

    @stage(per_shape=False)
    def _losses(
        self,
        patches: Tensor,
        inside: Tensor,
        anchors: Sample,
        bins: Tensor,
        rois: Sample,
        positive: Tensor,
        targets: Targets,
        rules: Mapping[str, Rule],
        lesson: Lesson | None,
    ) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        patches = patches.unflatten(1, (-1, 9)) * inside[..., None]
        outputs = self.proposer.at(patches, anchors.chosen % self.proposer.shapes)
        logits, deltas = self.head(bins)
        scores, negative = logits.detach().sigmoid(), ~positive & rois.valid[..., None]
        weights, counts = torch.ones_like(scores), {"all": rois.valid.sum() * positive.shape[2]}
        memory = {}
        if lesson is not None:  # Its terms leave the class loss, and no rule is counted as ignoring them.
            weights, negative = weights * ~lesson.taught, negative & ~lesson.taught
            memory["memory"] = memory_loss(logits, lesson.logits, lesson.taught & ~positive, rois.valid)
        for name, rule in rules.items():
            weight = rule(rois.boxes, targets, scores)
            weights, counts[name] = weights * weight, (negative * (1 - weight)).sum()
        anchor_deltas = encode(anchors.boxes, anchors.matched)
        return {
            "objectness": sigmoid_loss(outputs[..., :1], anchors.foreground[..., None], anchors.valid),
            "proposal_box": box_loss(outputs[..., 1:], anchor_deltas, anchors.foreground, anchors.valid),
            "class": sigmoid_loss(logits, positive, rois.valid, weights),
            "box": box_loss(deltas, self.head.wanted_deltas(rois.boxes, rois.matched), rois.foreground, rois.valid),
            **memory,
        }, counts
