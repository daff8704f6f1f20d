"""Faster R-CNN with a feature pyramid, in fixed shapes."""

from sparsebox.models.architecture import Architecture
from sparsebox.models.detector import Detector

__all__ = ["Architecture", "Detector"]
