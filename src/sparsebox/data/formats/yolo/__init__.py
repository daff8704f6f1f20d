"""YOLO: one text file for each image, in fractions."""

from sparsebox.data.formats.yolo.reader import find, find_bare, read
from sparsebox.data.formats.yolo.writer import write

__all__ = ["find", "find_bare", "read", "write"]
