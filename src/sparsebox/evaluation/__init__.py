"""Scoring detections: one matcher, and protocols as data. Nothing here imports torch."""

from sparsebox.evaluation.bootstrap import Interval
from sparsebox.evaluation.error_analysis import Errors
from sparsebox.evaluation.evaluator import Evaluator
from sparsebox.evaluation.scores import Curve, Point, Scores, mean_difference
from sparsebox.evaluation.scoring import evaluate

__all__ = ["Curve", "Errors", "Evaluator", "Interval", "Point", "Scores", "evaluate", "mean_difference"]
