"""Label states that a format cannot hold: those that the user declares, and those that `convert` records."""

import json
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparsebox.data.dataset import Dataset
from sparsebox.data.reading.layout import STATES, stem_of
from sparsebox.data.reading.origin import Origin
from sparsebox.data.tables import Coverage, Labels, State
from sparsebox.errors import InputError

VERSION = 1


def declare(dataset: Dataset, incomplete: np.ndarray, partial: np.ndarray) -> Dataset:
    """Make the classes of two `(K,)` masks unknown where they have no box, and the second partial where they have.

    Whoever boxes only some instances also leaves some images without any, so partial classes are incomplete too.
    """
    gaps, stated = incomplete | partial, dataset.stated
    labels = dataset.labels[~((dataset.labels.state == State.ABSENT) & gaps[dataset.labels.label])]
    present = stated[partial[stated.label] & (stated.state == State.COMPLETE)]
    labels = Labels.concat([labels, replace(present, state=np.full(len(present), State.PARTIAL))])
    sparse = np.where(gaps & (dataset.coverage != Coverage.UNANNOTATED), np.uint8(Coverage.SPARSE), dataset.coverage)
    sources = tuple(replace(source, coverage=row) for source, row in zip(dataset.sources, sparse, strict=True))
    return replace(dataset, labels=labels, sources=sources)


def record_states(dataset: Dataset, folder: Path) -> None:
    """Write each image's source and labels, by the stem of its file, beside a dataset in another format."""
    starts = np.searchsorted(dataset.labels.image, np.arange(len(dataset) + 1))
    about = {
        "version": VERSION,
        "classes": dataset.classes.names,
        "sources": [{"name": source.name, "coverage": source.coverage.tolist()} for source in dataset.sources],
    }
    columns = {
        "stem": _stems(dataset),
        "source": dataset.images.source,
        "label": pa.LargeListArray.from_arrays(starts, dataset.labels.label),
        "state": pa.LargeListArray.from_arrays(starts, dataset.labels.state),
    }
    table = pa.table(columns, metadata={"sparsebox": json.dumps(about)})
    pq.write_table(table, folder / STATES, compression="zstd", write_page_checksum=True)


def _stems(dataset: Dataset) -> pa.Array:
    return pa.array(map(stem_of, dataset.images.file.to_pylist()), pa.string())


def with_recorded_states(dataset: Dataset, origin: Origin) -> Dataset:
    """Restore what `record_states` wrote. Images and classes that were added since stay as the format has them."""
    # The user may have named a file or folder inside what we wrote.
    path = next((at / STATES for at in (origin.root, *origin.root.parents[:2]) if (at / STATES).is_file()), None)
    if path is None:
        return dataset
    try:
        with pq.ParquetFile(path, page_checksum_verification=True) as file:
            table = file.read()
        about = json.loads(table.schema.metadata[b"sparsebox"])
        if about["version"] != VERSION:
            raise ValueError(f"its version is {about['version']}")
        if not len(table):
            return dataset
        restored = _restored(dataset, table, about)
    except (OSError, LookupError, TypeError, ValueError, pa.ArrowException) as error:
        message = f"{path} is damaged or comes from a newer sparsebox ({error}). Restore it, or upgrade sparsebox."
        raise InputError(message) from None
    message = "The label states come from this file, as the format cannot hold them. Remove it once all is labelled."
    origin.problems.add("warning", "recorded-states", path, "", message)
    return restored


def _restored(dataset: Dataset, table: pa.Table, about: dict) -> Dataset:
    row = pc.index_in(_stems(dataset), table["stem"].combine_chunks()).fill_null(-1).to_numpy()
    images = np.flatnonzero(row >= 0)
    table = table.take(row[images])
    index = np.array([dataset.classes.positions.get(name, -1) for name in about["classes"]], int)
    sources = list(dataset.sources)
    for recorded in about["sources"]:
        coverage = dataset.sources[0].coverage.copy()
        coverage[index[index >= 0]] = np.array(list(map(Coverage, recorded["coverage"])), np.uint8)[index >= 0]
        sources.append(replace(dataset.sources[0], name=recorded["name"], coverage=coverage))
    source = dataset.images.source.copy()
    source[images] = len(dataset.sources) + table["source"].to_numpy()
    used, source = np.unique(source, return_inverse=True)
    lists = table["label"].combine_chunks()
    image, label = images[pc.list_parent_indices(lists).to_numpy()], index[lists.flatten().to_numpy()]
    labels = Labels(image, label, pc.list_flatten(table["state"]).to_numpy())[label >= 0]
    own = dataset.labels
    own = own[~np.isin(dataset.cells(own.image, own.label), dataset.cells(labels.image, labels.label))]
    return replace(
        dataset,
        images=replace(dataset.images, source=source),
        labels=Labels.concat([own, labels]),
        sources=tuple(sources[at] for at in used),
    )
