"""The `auto` method's part in a run: it reviews the training images with the half-trained model, twice.

A review estimates which share of each class is labelled, and finds unlabelled objects that are sure enough to learn
from. Nothing is told of how the labels were lost.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np
import torch

from sparsebox.console import log
from sparsebox.data import Boxes, Detections
from sparsebox.data.detections import ScoredBoxes
from sparsebox.distributed import group
from sparsebox.errors import counted, listing
from sparsebox.evaluation.found import matched
from sparsebox.evaluation.unlabelled import MIN_HITS, Judged, Verdict, judge
from sparsebox.sampling import Propensity, Rule
from sparsebox.training.examples import DetectionDataset
from sparsebox.training.loader import DetectionLoader
from sparsebox.training.methods import left_out, sparse_classes
from sparsebox.training.settings import Settings

REVIEWS = (0.4, 0.7)  # shares of the run; an earlier model is too poor a teacher
REVIEW_SCORE = 0.05
FIRST_GUESS, LOWEST_SHARE = 0.5, 0.1
UNBOXED_WEIGHT = 0.5  # of an image that has no box, though it may have objects
PRECISION, RECALL = 0.85, 0.8  # a new box scores above the point where the labelled objects reach either
SURPLUS = 1.25  # new boxes may outnumber those that the labelled share predicts by this factor


class Coach:
    """Changes a run's examples, their weights and its `Propensity` rule."""

    def __init__(
        self, examples: DetectionDataset, loader: DetectionLoader, rules: Mapping[str, Rule], settings: Settings
    ) -> None:
        self.examples, self.loader, self.settings, self.dataset = examples, loader, settings, examples.data
        self.rule = rules.get("propensity")
        self.federated, self.sparse = left_out(self.dataset, rules), sparse_classes(self.dataset, rules)
        self._teach(np.where(self.sparse, FIRST_GUESS, 1.0), Boxes.empty())

    def reviews(self, steps: int) -> set[int]:
        """Return the steps after which to review."""
        wanted = self.settings.auto_boxes or self.sparse.any()
        return {round(share * steps) for share in REVIEWS if wanted} - {0, steps}

    def review(self, detections: Detections) -> dict[str, Any]:
        """Learn from the model's detections in the training images, and return the figures to log."""
        self._teach(*group.first(lambda: self._lessons(detections)))
        shares = {self.dataset.classes.names[k]: float(self.shares[k]) for k in np.flatnonzero(self.sparse)}
        words = listing(f"{name} {share:.0%}" for name, share in shares.items())
        log.info(
            f"Review of the training images: {counted(len(self.boxes), 'unlabelled object')} added."
            + bool(words) * f" Estimated share that is labelled: {words}."
        )
        return {"new_boxes": len(self.boxes), "labelled": shares}

    def _lessons(self, detections: Detections) -> tuple[np.ndarray, Boxes]:
        judged = judge(matched(self.dataset, detections), REVIEW_SCORE)
        found = judged.found
        # A source that never boxes a class says nothing of how well the others box it.
        elsewhere = self.federated[self.dataset.images.source[found.image], found.label]
        verdict = np.where(elsewhere & (judged.verdict == Verdict.OPEN), Verdict.VOID, judged.verdict)
        shares = replace(judged, verdict=verdict).labelled_shares().clip(min=LOWEST_SHARE)
        sure = sure_objects(judged) if self.settings.auto_boxes else ScoredBoxes.empty()
        return np.where(self.sparse & (shares > 0), shares, self.shares), Boxes(sure.image, sure.label, sure.xyxy)

    def state_dict(self) -> dict[str, Any]:
        """Return what a resumed run needs."""
        columns = {"shares": self.shares, "image": self.boxes.image, "label": self.boxes.label, "xyxy": self.boxes.xyxy}
        return {name: torch.tensor(values) for name, values in columns.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up a saved state."""
        self._teach(state["shares"].numpy(), Boxes(*(state[name].numpy() for name in ("image", "label", "xyxy"))))

    def _teach(self, shares: np.ndarray, boxes: Boxes) -> None:
        self.shares, self.boxes = shares, boxes
        self.examples.supplement(boxes)
        if isinstance(self.rule, Propensity):
            self.rule.shares.copy_(torch.from_numpy(shares))
        if self.settings.auto_repeat and self.sparse.any():
            self.loader.reweigh(self._weights())

    def _weights(self) -> np.ndarray:
        """Show a class's labelled images as often as all its images would be shown, if all were labelled."""
        true, weights = self.dataset.boxes, np.full(len(self.dataset), UNBOXED_WEIGHT)
        weights[self.boxes.image] = 1
        np.maximum.at(weights, true.image, 1 / self.shares[true.label])
        if self.loader.repeats is not None:
            weights[true.image] = np.maximum(weights, self.loader.repeats)[true.image]
        return weights


def sure_objects(judged: Judged) -> ScoredBoxes:
    """Return the open detections that are sure enough to learn from as if they were labelled."""
    chosen = np.zeros(len(judged.found), bool)
    for label, share in enumerate(judged.labelled_shares().tolist()):
        rows, (hits, wrong, unjudged) = judged.of(label)
        precise = (hits >= MIN_HITS) & (hits >= PRECISION * (hits + wrong)) & (hits <= RECALL * judged.boxes[label])
        good = np.flatnonzero(precise & (unjudged * share <= SURPLUS * hits * (1 - share)))
        if len(good):
            chosen[rows][: good[-1] + 1] = True
    return judged.found[chosen & (judged.verdict == Verdict.OPEN)]
