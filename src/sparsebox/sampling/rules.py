"""Rules that weigh the terms of the sigmoid loss. Weight 0 is the paper's `l = 0`, and weights multiply."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Protocol

import torch
from torch import Tensor

from sparsebox.boxes import aiou, iou
from sparsebox.data import Coverage
from sparsebox.sampling.matching import FOREGROUND_IOU
from sparsebox.sampling.targets import Targets


class Rule(Protocol):
    """A pure function from `(B, R, 4)` proposals to weights that broadcast to `(B, R, K)`."""

    def __call__(self, proposals: Tensor, targets: Targets) -> Tensor: ...


@dataclass(frozen=True, eq=False)
class PartAware:
    """Algorithm 1: a proposal inside a subject's box gives no loss for that subject's unverified parts.

    Attributes:
        parts: `(K, K)` booleans on the targets' device; `[s, p]` says that `p` is a part of `s`.
        tau: A proposal is inside a box when more than this share of it is.
    """

    parts: Tensor
    tau: float = 0.8

    def __call__(self, proposals: Tensor, targets: Targets) -> Tensor:
        parts = targets.spread(aiou(proposals, targets.boxes) > self.tau, self.parts)
        return (~(parts & targets.unverified()[:, None])).float()


class Federated:
    """No loss for a class in an image where it is unknown or partial.

    Args:
        coverages: Apply only to gaps that have one of these causes.
    """

    def __init__(self, coverages: Iterable[Coverage] = Coverage) -> None:
        self.coverages = [int(coverage) for coverage in coverages]

    def __call__(self, proposals: Tensor, targets: Targets) -> Tensor:
        applies = torch.stack([targets.coverage == coverage for coverage in self.coverages]).any(0)
        return (~(applies & targets.unverified())).float()[:, None]


@dataclass(frozen=True, eq=False)
class Subclasses:
    """A box of an inner class does not say which subclass it is, so proposals on it give no loss for those.

    Attributes:
        descendants: `(K, K)` booleans; `[c, d]` says that `d` lies below `c`.
    """

    descendants: Tensor

    def __call__(self, proposals: Tensor, targets: Targets) -> Tensor:
        return (~targets.spread(iou(proposals, targets.objects()) >= FOREGROUND_IOU, self.descendants)).float()
