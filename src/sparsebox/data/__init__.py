"""The types: datasets, detections, classes and label states. Nothing here imports torch."""

from sparsebox.data.classes import Classes
from sparsebox.data.dataset import Dataset
from sparsebox.data.detections import Detections
from sparsebox.data.problems import Problem
from sparsebox.data.tables import Boxes, Coverage, Images, Labels, Source, State

__all__ = ["Boxes", "Classes", "Coverage", "Dataset", "Detections", "Images", "Labels", "Problem", "Source", "State"]
