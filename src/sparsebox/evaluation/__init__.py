"""Scoring detections: one matcher, five protocols. Nothing here imports torch."""

from sparsebox.evaluation.protocols import PROTOCOLS
from sparsebox.evaluation.run import evaluate
from sparsebox.evaluation.scores import Curve, Interval, Point, Scores

__all__ = ["PROTOCOLS", "Curve", "Interval", "Point", "Scores", "evaluate"]
