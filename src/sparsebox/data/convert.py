"""Writing a dataset."""

from pathlib import Path

from sparsebox.data.dataset import Dataset
from sparsebox.data.formats import native
from sparsebox.data.formats.export import with_copied_images
from sparsebox.files import PathLike, new_folder


def save(dataset: Dataset, out: PathLike, format: str = "sparsebox", copy_images: bool = False) -> None:
    """Write a dataset to a new folder, which appears whole or not at all."""
    with new_folder(Path(out)) as folder:
        native.write(with_copied_images(dataset, folder) if copy_images else dataset, folder)
