"""PASCAL VOC: one XML file for each image."""

from sparsebox.data.formats.voc.reader import find, home_of_list, read
from sparsebox.data.formats.voc.writer import write

__all__ = ["find", "home_of_list", "read", "write"]
