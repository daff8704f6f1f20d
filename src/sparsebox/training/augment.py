"""Random changes to an example that keep its labels true."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
import torch

from sparsebox.inference.pixels import resize
from sparsebox.training.examples import Example


@dataclass(frozen=True)
class Augmentation:
    """Resizes, mirrors half of the time if `flip`, and varies brightness, contrast and saturation by up to a share."""

    flip: bool = True
    colour_jitter: float = 0.0

    def __call__(self, example: Example, size: Sequence[int], random: np.random.Generator) -> Example:
        original, (height, width) = example.image.permute(1, 2, 0).numpy(), size
        image, mirrored = resize(original, height, width), self.flip and random.random() < 0.5

        def follow(boxes: torch.Tensor) -> torch.Tensor:
            boxes = boxes * torch.tensor([width / original.shape[1], height / original.shape[0]] * 2)
            if mirrored:
                boxes[:, [0, 2]] = width - boxes[:, [2, 0]]
            return boxes

        if mirrored:
            image = cv2.flip(image, 1)
        if self.colour_jitter:
            brightness, contrast, saturation = 1 + random.uniform(-self.colour_jitter, self.colour_jitter, 3)
            mixing = saturation * np.eye(3) + (1 - saturation) * np.array([0.299, 0.587, 0.114])
            offset = np.full((3, 1), 128 * (1 - contrast))
            image = cv2.transform(image, brightness * np.hstack([contrast * mixing, offset]))
        pixels = torch.from_numpy(image).permute(2, 0, 1)
        extra = example.extra and example.extra._replace(boxes=follow(example.extra.boxes))
        return example._replace(image=pixels, boxes=follow(example.boxes), extra=extra)
