"""Open Images: CSV tables of boxes and of image-level labels, in fractions."""

from sparsebox.formats.datasets.openimages.reader import find, lacking_columns, read
from sparsebox.formats.datasets.openimages.writer import write

__all__ = ["find", "lacking_columns", "read", "write"]
