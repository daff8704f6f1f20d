"""Scoring a model while it trains, and keeping the weights that score best."""

import math
from collections.abc import Collection
from typing import Any

from torch import Tensor

from sparsebox.console import log, quiet
from sparsebox.data import Dataset, Detections
from sparsebox.distributed import group
from sparsebox.evaluation import Scores, evaluate
from sparsebox.training.learner import Learner
from sparsebox.training.metric_logger import MetricLogger

STILL_RISING = 0.01  # of mAP between the last two validations


class Validator:
    """Models are compared by their strict mAP, which also sees the detections that the labels cannot judge.

    Args:
        old_classes: The classes of the model that the run starts from. They are reported apart.
    """

    def __init__(self, dataset: Dataset, learner: Learner, logger: MetricLogger, old_classes: Collection[str]) -> None:
        self.dataset, self.learner, self.logger, self.old_classes = dataset, learner, logger, old_classes
        self.history: dict[int, float] = {}  # the score after each validated step
        self.best_weights: dict[str, Tensor] = {}

    def validate(self) -> None:
        """Score the model as it is now, and remember its weights if they are the best so far."""
        self._score()
        if self._best_step() == self.logger.step:
            detector = self.learner.detector
            frozen = {name for name, parameter in detector.named_parameters() if not parameter.requires_grad}
            state = detector.state_dict()
            self.best_weights = {name: state[name].to("cpu", copy=True) for name in state if name not in frozen}

    def finish(self) -> Detections:
        """Score the last weights, give the detector the best ones, and return its detections."""
        detections = self._score()
        best, last = self._best_step(), self.logger.step
        if best != last:
            log.info(f"Keeping the weights of step {best:,}, which validated best.")
            self.logger.note({"kept_step": best})
            self.learner.detector.load_state_dict(self.best_weights, strict=False)
            return self.learner.detect(self.dataset)
        earlier = [score for step, score in self.history.items() if step != last]
        if earlier and self.history[last] - max(earlier) >= STILL_RISING:
            log.info(f"The score was still rising, so a longer run will probably do better. Try --steps {2 * last}.")
        return detections

    def scores(self, detections: Detections) -> Scores:
        """Score detections in the validation images."""
        with quiet():  # The classes that one side lacks were named once, at the start.
            return evaluate(self.dataset, detections)

    def state_dict(self) -> dict[str, Any]:
        """Return what a resumed run needs."""
        return {"history": self.history, "best_weights": self.best_weights}

    def load_state_dict(self, state: dict[str, Any]) -> None:
        """Take up a saved state."""
        self.history, self.best_weights = state["history"], state["best_weights"]

    def _score(self) -> Detections:
        detections = self.learner.detect(self.dataset)

        def logged() -> float:
            scores = self.scores(detections)
            self.logger.validated(scores, self.old_classes)
            return 0.0 if math.isnan(scores.strict_map) else float(scores.strict_map)

        self.history[self.logger.step] = group.first(logged)
        return detections

    def _best_step(self) -> int:
        """Of equal scores, the later wins."""
        return max(self.history, key=lambda step: (self.history[step], step))
