"""PASCAL VOC: one XML file for each image."""

from sparsebox.formats.datasets.voc.reader import find, home_of_list, read
from sparsebox.formats.datasets.voc.writer import write

__all__ = ["find", "home_of_list", "read", "write"]
