"""COCO and LVIS: one JSON file for each split."""

from sparsebox.data.formats.coco.reader import damaged_files, find, read
from sparsebox.data.formats.coco.writer import write

__all__ = ["damaged_files", "find", "read", "write"]
