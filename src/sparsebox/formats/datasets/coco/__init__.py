"""COCO and LVIS: one JSON file for each split."""

from sparsebox.formats.datasets.coco.reader import damaged_files, find, read
from sparsebox.formats.datasets.coco.writer import write

__all__ = ["damaged_files", "find", "read", "write"]
