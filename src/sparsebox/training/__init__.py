"""Training: settings, batches, methods, the loop and its checkpoints."""

from sparsebox.training.examples import DetectionDataset, Example
from sparsebox.training.loader import Batch, DetectionLoader

__all__ = ["Batch", "DetectionDataset", "DetectionLoader", "Example"]
