"""The `auto` method's part in a run: it reviews the training images with the half-trained model, twice.

A review estimates which share of each class is labelled, and finds unlabelled objects that are sure enough to learn
from. Nothing is told of how the labels were lost.
"""

from collections.abc import Mapping
from typing import Any

import numpy as np
import torch

from sparsebox.console import log
from sparsebox.data import Boxes, Coverage, Dataset, Detections, State
from sparsebox.distributed import group
from sparsebox.errors import counted, listing
from sparsebox.evaluation.found import matched
from sparsebox.pseudo_labels.labels import Filter, PseudoLabels, Verdict
from sparsebox.pseudo_labels.ranking import MIN_HITS, Ranking
from sparsebox.sampling import Propensity, Rule
from sparsebox.training.batches.dataset import DetectionDataset
from sparsebox.training.batches.loader import DetectionLoader
from sparsebox.training.settings import Settings

REVIEWS = (0.4, 0.7)  # shares of the run; an earlier model is too poor a teacher
REVIEW_SCORE = 0.05
FIRST_GUESS, LOWEST_SHARE = 0.5, 0.1
UNBOXED_WEIGHT = 0.5  # of an image that has no box, though it may have objects
PRECISION = 0.85  # that the labelled objects must reach at a pseudo label's score
FREQUENCY = 0.2  # a source without boxes of a class gets new ones if they are this frequent, relative to the labelled


class SelfTraining:
    """Changes a run's examples, their weights and its `Propensity` rule."""

    def __init__(
        self, examples: DetectionDataset, loader: DetectionLoader, rules: Mapping[str, Rule], settings: Settings
    ) -> None:
        self.examples, self.loader, self.settings, self.dataset = examples, loader, settings, examples.data
        self.rule = rules.get("propensity")
        self.gaps = self.dataset.gaps() & ("federated" not in rules)
        self.sparse = sparse_classes(self.dataset) & self.gaps
        self._teach(np.where(self.gaps, first_shares(self.dataset), 1.0), Boxes.empty())
        self._explain()

    def reviews(self, steps: int) -> set[int]:
        """Return the steps after which to review."""
        wanted = self.settings.auto_boxes or self.gaps.any()
        return {round(share * steps) for share in REVIEWS if wanted} - {0, steps}

    def review(self, detections: Detections) -> dict[str, Any]:
        """Learn from the model's detections in the training images, and return the figures to log."""
        self._teach(*group.first(lambda: self._estimate(detections)))
        boxed = np.unique(self.dataset.boxes.label)
        shares = {self.dataset.classes.names[k]: float(self.shares[k]) for k in boxed[self.gaps[boxed]]}
        message = f"Searched the training images for unlabelled objects: {counted(len(self.boxes), 'pseudo label')}."
        if shares:
            words = listing(f"{name} {share:.0%}" for name, share in shares.items())
            message += f" Training now assumes that these fractions of the objects have a label: {words}."
        log.info(message)
        return {"new_boxes": len(self.boxes), "labelled": shares}

    def _estimate(self, detections: Detections) -> tuple[np.ndarray, Boxes]:
        ranking = Ranking(matched(self.dataset, detections), REVIEW_SCORE, Filter())
        shares = ranking.labelled_shares().clip(min=LOWEST_SHARE)
        boxes = _pseudo_labels(ranking, self.dataset).as_boxes() if self.settings.auto_boxes else Boxes.empty()
        return np.where(self.gaps & (shares > 0), shares, self.shares), boxes

    def state_dict(self) -> dict[str, Any]:
        """Return what a resumed run needs."""
        columns = {"shares": self.shares, "image": self.boxes.image, "label": self.boxes.label, "xyxy": self.boxes.xyxy}
        return {name: torch.tensor(values) for name, values in columns.items()}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up a saved state."""
        self._teach(state["shares"].numpy(), Boxes(*(state[name].numpy() for name in ("image", "label", "xyxy"))))

    def _explain(self) -> None:
        names = np.array(self.dataset.classes.names, object)
        boxed = np.isin(np.arange(len(names)), self.dataset.boxes.label)
        log.info("Some labels are missing:")
        if unchecked := listing(names[self.dataset.gaps() & boxed & ~self.sparse], 5):
            log.info(f"  Some images were never checked for {unchecked}.")
        if self.sparse.any():
            log.info(f"  Only some objects of these classes have a box: {listing(names[self.sparse], 5)}.")
            if self.settings.auto_repeat:
                log.info("  Training uses the images with those boxes more often.")
        if self.rule is not None:
            log.info(
                "  If a region has no box but looks like such an object, it counts less as background (propensity)."
            )
        if self.settings.auto_boxes:
            log.info("  Twice in the run, confident detections become pseudo labels. Your dataset does not change.")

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
        np.maximum.at(weights, true.image, 1 / np.where(self.sparse, self.shares, 1)[true.label])
        if self.loader.repeats is not None:
            weights[true.image] = np.maximum(weights, self.loader.repeats)[true.image]
        return weights


def sparse_classes(dataset: Dataset) -> np.ndarray:
    """Return `(K,)` booleans: the classes that a source boxes only here and there, and does not say where."""
    sparse, explained = np.zeros(len(dataset.classes), bool), dataset.coverage == Coverage.UNANNOTATED
    if not dataset.lacks_negative_labels():
        explained |= dataset.coverage == Coverage.IMAGE_LABELS
    for source in np.flatnonzero(~explained.all(1)):
        sparse |= dataset.select(dataset.images.source == source).gaps() & ~explained[source]
    return sparse


def first_shares(dataset: Dataset) -> np.ndarray:
    """Guess the share of each class's objects that is labelled, as if all sources showed the same scenes."""
    unannotated, gaps = np.zeros(len(dataset.classes)), np.zeros(len(dataset.classes), bool)
    for source, lacks in enumerate(dataset.coverage == Coverage.UNANNOTATED):
        counts = dataset.select(dataset.images.source == source).state_counts()
        unannotated += lacks * counts[:, State.UNKNOWN]
        gaps |= ~lacks & counts[:, : State.ABSENT].any(1)
    return ((1 - unannotated / len(dataset)) * np.where(gaps, FIRST_GUESS, 1)).clip(min=LOWEST_SHARE)


def _pseudo_labels(ranking: Ranking, dataset: Dataset) -> PseudoLabels:
    """Return the unlabelled objects that are sure enough to learn from as if they were labelled."""
    thresholds = ranking.thresholds(PRECISION)
    sure, hits = ranking.labels.select(thresholds), ranking.labels.select(thresholds, Verdict.HIT)
    return sure[_occurs(dataset, sure, hits)[dataset.images.source[sure.image], sure.label]]


def _occurs(dataset: Dataset, sure: PseudoLabels, hits: PseudoLabels) -> np.ndarray:
    """Return `(sources, K)` booleans: where a class is boxed, or is found nearly as often as where it is boxed.

    The model's precision is measured in the sources that box a class, and says nothing of other scenes. A few sure
    detections there are more likely mistakes, which would multiply if it learnt from them.
    """

    def by_source(boxes: Boxes | PseudoLabels) -> np.ndarray:
        pairs = dataset.cells(dataset.images.source[boxes.image], boxes.label)
        return np.bincount(pairs, minlength=dataset.coverage.size).reshape(dataset.coverage.shape)

    images = np.bincount(dataset.images.source, minlength=len(dataset.sources))[:, None]
    boxed = by_source(dataset.boxes) > 0
    per_image = by_source(hits).sum(0) / (images * boxed).sum(0).clip(min=1)
    return boxed | (by_source(sure) >= np.maximum(MIN_HITS, FREQUENCY * per_image * images))
