"""What training, prediction, distillation and export need from a detector.

Shape letters: B images, R boxes, K classes.
"""

from abc import ABC, abstractmethod
from typing import Any, Self

import torch
from torch import Tensor, nn

from sparsebox.data import Classes
from sparsebox.models.architecture import Architecture
from sparsebox.sampling import Criterion, Losses, Targets

SIZE_STEP = 32  # the sides of a batch are multiples of this


class Detector(nn.Module, ABC):
    """A network that learns through a `Criterion`, and finds boxes.

    Images are `(B, 3, H, W)` RGB bytes, padded to multiples of `SIZE_STEP`. `sizes` holds their `(B, 2)` heights and
    widths without the padding. `features` is whatever the detector's own `encode` returns.

    Args:
        weights: Where the pretrained part gets its weights: `imagenet`, a file, or `random`.
    """

    def __init__(self, architecture: Architecture, classes: Classes, weights: str = "random") -> None:
        super().__init__()
        self.architecture, self.classes = architecture, classes

    @abstractmethod
    def forward(self, images: Tensor, sizes: Tensor, targets: Targets, criterion: Criterion, seeds: Tensor) -> Losses:
        """Return a batch's losses. The class loss must come from `criterion`, which applies the rules.

        Any random choice follows from the `(B, 2)` `seeds`, so that a resumed run repeats it.
        """

    @abstractmethod
    def encode(self, images: Tensor) -> Any:
        """Return the features of some images."""

    @abstractmethod
    def decode(self, features: Any, sizes: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Return each image's best `count` boxes, scores and labels, best first. A score of 0 marks padding."""

    @abstractmethod
    def classify(self, features: Any, boxes: Tensor, head: int) -> Tensor:
        """Return the `(B, R, K)` logits that a class head gives `(B, R, 4)` boxes, for a student to learn from."""

    @abstractmethod
    def class_layers(self) -> list[nn.Module]:
        """Return the layers whose tensors have one row for each class."""

    def pretrained_depths(self) -> dict[nn.Parameter, int]:
        """Return the pretrained parameters, which learn more slowly, each with the number of blocks above it."""
        return {}

    def freeze(self) -> None:
        """Fix the parts that should not learn when they are pretrained."""

    @property
    def device(self) -> torch.device:
        """Where the weights are."""
        return next(self.parameters()).device

    def place(self, device: torch.device) -> Self:
        """Move to a device, in channels-last."""
        return self.to(device, memory_format=torch.channels_last)  # type: ignore[call-overload]

    @torch.no_grad()
    def detect(self, images: Tensor, sizes: Tensor, count: int) -> tuple[Tensor, Tensor, Tensor]:
        """Encode and decode."""
        return self.decode(self.encode(images), sizes, count)

    def start_from(self, trained: "Detector") -> None:
        """Take the weights of a trained detector. Classes are paired by name, and new ones keep their first weights."""
        rows = torch.tensor([trained.classes.find(name) for name in self.classes.names])
        known, state = rows >= 0, trained.state_dict()
        paths = {module: path for path, module in self.named_modules()}
        for layer in self.class_layers():
            for name, initial in layer.state_dict(prefix=f"{paths[layer]}.").items():
                state[name] = initial.index_put((known,), state[name][rows[known]])
        self.load_state_dict(state)
