"""Rules that weigh the terms of the sigmoid loss. Weight 0 is the paper's `l = 0`, and weights multiply."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass
from typing import NamedTuple, Protocol

import torch
from torch import Tensor

from sparsebox.boxes import NEAR_IOU, aiou, iou
from sparsebox.data import Coverage
from sparsebox.sampling.matching import EXTRA_IOU, FOREGROUND_IOU
from sparsebox.sampling.targets import Targets, spread


class Rule(Protocol):
    """A pure function from `(B, R, 4)` proposals to weights that broadcast to `(B, R, K)`.

    `scores` are the model's `(B, R, K)` probabilities, without a gradient. Most rules need none.
    """

    def __call__(self, proposals: Tensor, targets: Targets, scores: Tensor | None = None) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class PartAware:
    """Algorithm 1: a proposal inside a subject's box gives no loss for that subject's unverified parts.

    Attributes:
        parts: `(K, K)` booleans on the targets' device; `[s, p]` says that `p` is a part of `s`.
        tau: A proposal is inside a box when more than this share of it is.
    """

    parts: Tensor
    tau: float = 0.8

    def __call__(self, proposals: Tensor, targets: Targets, scores: Tensor | None = None) -> Tensor:
        parts = spread(aiou(proposals, targets.boxes) > self.tau, targets.labels, self.parts)
        return (~(parts & targets.unverified()[:, None])).float()


@dataclass(frozen=True, eq=False)
class IgnoreExtra:
    """Algorithm 2, lines 8 to 11: a proposal on one of `targets.extra` gives no loss for that box's class.

    Attributes:
        implied: With a hierarchy, `(K, K)` booleans whose row `c` marks `c` and its ancestors.
    """

    implied: Tensor | None = None

    def __call__(self, proposals: Tensor, targets: Targets, scores: Tensor | None = None) -> Tensor:
        if targets.extra is None:
            return proposals.new_ones(1, 1, 1)
        implied = self.implied
        if implied is None:
            implied = torch.eye(targets.states.shape[1], dtype=torch.bool, device=proposals.device)
        return (~spread(iou(proposals, targets.extra.boxes) > EXTRA_IOU, targets.extra.labels, implied)).float()


@dataclass(frozen=True)
class SoftSampling:
    """Overlap-based soft sampling (Wu et al., 2018): background counts for less the further it is from every box.

    A background proposal whose best IoU with a box is `o` weighs `a + (1 - a) exp(-b exp(-c o))`.
    """

    a: float = 0.25
    b: float = 50
    c: float = 20

    def __call__(self, proposals: Tensor, targets: Targets, scores: Tensor | None = None) -> Tensor:
        overlap = iou(proposals, targets.objects()).amax(2, keepdim=True)
        weight = self.a + (1 - self.a) * (-self.b * (-self.c * overlap).exp()).exp()
        return torch.where(overlap >= FOREGROUND_IOU, 1.0, weight)


@dataclass(frozen=True, eq=False)
class Propensity:
    """An unverified class is background only as far as the model, and the share of it that is labelled, suggest.

    An object with probability `p`, of a class whose objects are labelled with probability `k`, goes without a box with
    probability `1 - k p`. The gradient of that likelihood is the usual one times `k (1 - p) / (1 - k p)`. A proposal
    on any box, or near a box of the class itself, is known well enough and keeps its full weight.

    Attributes:
        shares: `(K,)` each class's `k`, above 0 and at most 1.
    """

    shares: Tensor

    def __call__(self, proposals: Tensor, targets: Targets, scores: Tensor | None = None) -> Tensor:
        if scores is None:
            raise TypeError("Propensity needs the model's scores.")
        overlap, same = iou(proposals, targets.objects()), torch.eye(len(self.shares), device=scores.device).bool()
        known = (overlap >= FOREGROUND_IOU).any(2, keepdim=True) | spread(overlap > NEAR_IOU, targets.labels, same)
        scores = scores.float().clamp(max=1 - 1e-6)
        weight = self.shares * (1 - scores) / (1 - self.shares * scores)
        return torch.where(targets.unverified()[:, None] & ~known, weight, 1.0)


class Federated:
    """No loss for a class in an image where it is unknown or partial.

    Args:
        coverages: Apply only to gaps that have one of these causes.
    """

    def __init__(self, coverages: Iterable[Coverage] = Coverage) -> None:
        self.coverages = [int(coverage) for coverage in coverages]

    def __call__(self, proposals: Tensor, targets: Targets, scores: Tensor | None = None) -> Tensor:
        applies = torch.stack([targets.coverage == coverage for coverage in self.coverages]).any(0)
        return (~(applies & targets.unverified())).float()[:, None]


@dataclass(frozen=True, eq=False)
class Subclasses:
    """A box of an inner class does not say which subclass it is, so proposals on it give no loss for those.

    Attributes:
        descendants: `(K, K)` booleans; `[c, d]` says that `d` lies below `c`.
    """

    descendants: Tensor

    def __call__(self, proposals: Tensor, targets: Targets, scores: Tensor | None = None) -> Tensor:
        on_box = iou(proposals, targets.objects()) >= FOREGROUND_IOU
        return (~spread(on_box, targets.labels, self.descendants)).float()


class RuleInputs(NamedTuple):
    """What a run knows, on its device: `PartAware`'s `parts` and `tau`, and `IgnoreExtra`'s `implied`."""

    parts: Tensor
    tau: float
    implied: Tensor


# The rules that `--method` can name. A new one needs only its line here.
RULES: dict[str, Callable[[RuleInputs], Rule]] = {
    "part-aware": lambda known: PartAware(known.parts, known.tau),
    "federated": lambda known: Federated(),
    "soft-sampling": lambda known: SoftSampling(),
    "pseudo-label": lambda known: IgnoreExtra(known.implied),
    "oracle-ignore": lambda known: IgnoreExtra(known.implied),
    "oracle-positive": lambda known: IgnoreExtra(known.implied),
}
