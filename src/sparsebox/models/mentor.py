"""A frozen copy of the model that a run starts from, which goes on teaching the classes that it knew."""

from copy import deepcopy
from typing import TYPE_CHECKING, NamedTuple

import torch
from torch import Tensor
from torch.nn.functional import pad

from sparsebox.boxes import iou
from sparsebox.ops import gather
from sparsebox.ops.compilation import compiled
from sparsebox.sampling import Targets
from sparsebox.sampling.matching import BOXES_AT_ONCE, FOREGROUND_IOU

if TYPE_CHECKING:
    from sparsebox.models.detector import Detector

OBJECT_SCORE = 0.5


class Lesson(NamedTuple):
    """The mentor's `(B, R, K)` logits for the sampled proposals, and `(B, 1, K)` booleans: where they count."""

    logits: Tensor
    taught: Tensor


class Mentor:
    """It teaches a class only in the images where that is unverified.

    Args:
        detector: The detector before its first step, on its device.
        knows: `(K,)` booleans that mark the classes that it was trained for.
    """

    def __init__(self, detector: "Detector", knows: Tensor) -> None:
        self.detector = deepcopy(detector).requires_grad_(False).eval()
        self.knows = knows.to(detector.implied.device)

    @torch.no_grad()
    def look(self, images: Tensor, sizes: Tensor, targets: Targets) -> tuple[Tensor, Targets]:
        """Return its flat pyramid, and the targets with the unlabelled objects that it finds.

        These are boxes of no class. They keep the proposal network and the box regression at work on the old objects,
        and bring those into the sample, where `lesson` says what they are.
        """
        with compiled(None):  # A second network would double the number of graphs.
            table, outputs = self.detector.features(images)
            boxes, scores, labels = self.detector.detect_in(images, sizes, table, outputs, BOXES_AT_ONCE)
        unlabelled = (iou(boxes, targets.objects()) < FOREGROUND_IOU).all(2)
        kept = (scores > OBJECT_SCORE) & self._taught(targets).gather(1, labels) & unlabelled
        more = (0, boxes.shape[1])
        return table, targets._replace(
            boxes=torch.cat([targets.boxes, boxes * kept[..., None]], 1),
            labels=pad(targets.labels, more, value=-1),
            regions=pad(targets.regions, more),
        )

    @torch.no_grad()
    def lesson(self, table: Tensor, taps: tuple[Tensor, Tensor], targets: Targets) -> Lesson:
        """Return what it makes of the proposals that these taps pool."""
        return Lesson(self.detector.head(gather(table, *taps)[0])[0], self._taught(targets)[:, None])

    def _taught(self, targets: Targets) -> Tensor:
        return self.knows & targets.unverified()
