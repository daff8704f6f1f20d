"""Training: settings, batches, methods, the loop and its checkpoints."""

from sparsebox.training.batches.dataset import DetectionDataset, Example
from sparsebox.training.batches.loader import Batch, DetectionLoader

__all__ = ["Batch", "DetectionDataset", "DetectionLoader", "Example"]
