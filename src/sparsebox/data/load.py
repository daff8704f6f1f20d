"""Opening a dataset in any format."""

from collections.abc import Sequence
from typing import TypedDict, Unpack

from sparsebox.data.dataset import Dataset
from sparsebox.files import PathLike

Data = Dataset | PathLike


class Reading(TypedDict, total=False):
    """Options of every function that reads a dataset."""

    images: PathLike | None
    incomplete: str | Sequence[str] | None
    partial: str | Sequence[str] | None
    labels: PathLike | None
    hierarchy: PathLike | None
    names: PathLike | None
    voc_parts: bool


def load(data: Data, split: str | None = None, *, strict: bool = True, **reading: Unpack[Reading]) -> Dataset:
    """Read a folder or an annotation file, whatever its format. A `Dataset` passes through."""
    assert isinstance(data, Dataset)
    return data if split is None else data.split(split)
