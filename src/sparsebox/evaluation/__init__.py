"""Scoring detections: one matcher, five protocols. Nothing here imports torch."""

from sparsebox.evaluation.evaluator import Evaluator
from sparsebox.evaluation.mistakes import Errors
from sparsebox.evaluation.run import evaluate
from sparsebox.evaluation.scores import Curve, Interval, Point, Scores

__all__ = ["Curve", "Errors", "Evaluator", "Interval", "Point", "Scores", "evaluate"]
