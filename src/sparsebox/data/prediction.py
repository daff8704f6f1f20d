"""What a model found in one image."""

from dataclasses import dataclass

import numpy as np

from sparsebox.display import Displayed


@dataclass(frozen=True, eq=False)
class Prediction(Displayed):
    """One image's detections, best first.

    Attributes:
        boxes: `(D, 4)` corners in the pixels of the upright image.
        scores: `(D,)` between 0 and 1.
        labels: `(D,)` indices into the model's `class_names`.
        names: The class name of each detection.
        size: The image's height and width.
    """

    boxes: np.ndarray
    scores: np.ndarray
    labels: np.ndarray
    names: list[str]
    size: tuple[int, int]

    def __len__(self) -> int:
        return len(self.scores)
