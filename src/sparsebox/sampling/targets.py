"""What is known of a batch of images."""

from typing import NamedTuple

import torch
from torch import Tensor

from sparsebox.data import State


class Targets(NamedTuple):
    """The boxes of a batch, padded with zeros to one length, and its label states.

    Attributes:
        boxes: `(B, M, 4)` float corners.
        labels: `(B, M)` class indices; -1 marks padding.
        states: `(B, K)` values of `State`.
        regions: `(B, M)` booleans that mark crowds, groups and ignore regions, which are no single object.
        coverage: `(B, K)` values of `Coverage`, which say why a class is unknown.
    """

    boxes: Tensor
    labels: Tensor
    states: Tensor
    regions: Tensor
    coverage: Tensor

    def unverified(self) -> Tensor:
        """Return `(B, K)` booleans: the classes that are unknown or partial."""
        return self.states < int(State.ABSENT)

    def objects(self) -> Tensor:
        """Return the boxes with the regions emptied, so that nothing matches them."""
        return self.boxes * ~self.regions[..., None]

    def spread(self, near: Tensor, table: Tensor) -> Tensor:
        """Return `(B, R, K)` booleans: the classes that `table[label]` marks for any box `near` `(B, R, M)` picks."""
        marked = table[self.labels.clamp(min=0)] & (self.labels >= 0)[..., None]
        return near.float() @ marked.float() > 0

    def to(self, device: torch.device) -> "Targets":
        """Return the targets on a device."""
        return Targets(*(tensor.to(device, non_blocking=True) for tensor in self))
