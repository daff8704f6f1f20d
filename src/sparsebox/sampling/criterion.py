"""The class loss of any detector: positive targets, the rules' weights, and a teacher's soft targets.

A detector matches its proposals or queries to boxes in its own way, and hands them over as a `Sample`.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

import torch
from torch import Tensor

from sparsebox.ops.compilation import stage
from sparsebox.sampling.loss import distillation_loss, sigmoid_loss
from sparsebox.sampling.matching import Sample, positives, relabel
from sparsebox.sampling.rules import Rule
from sparsebox.sampling.targets import Targets


class Losses(NamedTuple):
    """Named losses to add up, and counts of class loss terms: `all`, and the weight that each rule removed."""

    values: dict[str, Tensor]
    terms: dict[str, Tensor]

    def plus(self, other: "Losses") -> "Losses":
        """Add up the figures of the same name."""
        return Losses(_added(self.values, other.values), _added(self.terms, other.terms))


def _added(first: dict[str, Tensor], second: dict[str, Tensor]) -> dict[str, Tensor]:
    return first | {name: first[name] + value if name in first else value for name, value in second.items()}


class SoftTargets(NamedTuple):
    """A teacher's `(B, R, K)` logits for the sampled boxes, and `(B, 1, K)` booleans: the classes that it teaches."""

    logits: Tensor
    taught: Tensor


class SampleSizes(NamedTuple):
    """For a detector that samples: how many proposals to make for each image, and anchors and RoIs to learn from."""

    proposals: int = 2000
    anchors: int = 256
    rois: int = 512


@dataclass(frozen=True, eq=False)
class Criterion:
    """Says what each sampled box is, and how much each of its class terms counts.

    Attributes:
        implied: `(K, K)` booleans on the targets' device, whose row `c` marks class `c` and its ancestors.
        rules: The rules, by name. Their weights multiply.
        teacher: Gives the soft targets of `(B, R, 4)` boxes in the current batch, for the class head of a number.
    """

    implied: Tensor
    rules: Mapping[str, Rule] = field(default_factory=dict)
    sample_sizes: SampleSizes = field(default_factory=SampleSizes)
    teacher: Callable[[Tensor, int], SoftTargets] | None = None

    def label(self, sample: Sample, targets: Targets) -> tuple[Sample, Tensor]:
        """Return the sample with positive pseudo labels as foreground, and its `(B, R, K)` positive targets."""
        positive = positives(sample, targets, self.implied)
        if targets.extra is None:
            return sample, positive
        sample, gained = relabel(sample, targets.extra, self.implied)
        return sample, positive | gained

    def class_losses(self, logits: Tensor, sample: Sample, positive: Tensor, targets: Targets, head: int = 0) -> Losses:
        """Return the loss of the `(B, R, K)` logits of a labelled sample. `head` numbers the class heads."""
        soft = self.teacher(sample.boxes, head) if self.teacher else None
        return _class_losses(logits, sample, positive, targets, self.rules, soft)


@stage(per_shape=False)
def _class_losses(
    logits: Tensor,
    sample: Sample,
    positive: Tensor,
    targets: Targets,
    rules: Mapping[str, Rule],
    soft: SoftTargets | None,
) -> Losses:
    scores = logits.detach().sigmoid()
    negative = ~positive & sample.valid[..., None]
    weights = torch.ones_like(scores)
    distilled = {}
    if soft is not None:  # Its terms leave the class loss, and no rule is counted as ignoring them.
        weights = weights * ~soft.taught
        negative = negative & ~soft.taught
        distilled["memory"] = distillation_loss(logits, soft.logits, soft.taught & ~positive, sample.valid)
    terms = {"all": sample.valid.sum() * positive.shape[2]}
    for name, rule in rules.items():
        weight = rule(sample.boxes, targets, scores)
        weights = weights * weight
        terms[name] = (negative * (1 - weight)).sum()
    return Losses({"class": sigmoid_loss(logits, positive, sample.valid, weights), **distilled}, terms)
