"""COCO and LVIS: one JSON file for each split."""

from sparsebox.data.formats.coco.reader import find, read
from sparsebox.data.formats.coco.writer import write

__all__ = ["find", "read", "write"]
