"""The file in which `convert` keeps the label states that another format cannot hold."""

import json
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
import pyarrow.parquet as pq

from sparsebox.data import Coverage, Dataset, Labels, State
from sparsebox.data.gaps import declare
from sparsebox.errors import InputError
from sparsebox.formats.reading.folders import STATES, folded, stem_of
from sparsebox.formats.reading.origin import Origin
from sparsebox.formats.reading.renamed_classes import follow_classes

VERSION = 1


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
    with (folder / STATES).open("wb") as file:  # Arrow itself opens only paths that are UTF-8
        pq.write_table(table, file, compression="zstd", write_page_checksum=True)


def _stems(dataset: Dataset) -> pa.Array:
    return pa.array(map(stem_of, dataset.images.file.to_pylist()), pa.string())


def with_recorded_states(dataset: Dataset, parts: Sequence[Dataset], origin: Origin) -> Dataset:
    """Restore what `record_states` wrote. Images and classes that were added since stay as the format has them.

    Args:
        dataset: What `parts` were joined into, or one split of that.
    """
    # The user may have named a file or folder inside what we wrote, or a YAML that leads there.
    starts = [origin.root, *([dataset.sources[0].root] if dataset.sources[0].format == "yolo" else [])]
    folders = (at for start in starts for at in (start, *start.parents[:2]))
    path = next((at / STATES for at in folders if (at / STATES).is_file()), None)
    if path is None:
        return dataset
    try:
        with path.open("rb") as stream, pq.ParquetFile(stream, page_checksum_verification=True) as file:
            table = file.read()
        about = json.loads(table.schema.metadata[b"sparsebox"])
        if about["version"] != VERSION:
            raise ValueError(f"its version is {about['version']}")
        if not len(table):
            return dataset
        row = _recorded_rows(_stems(dataset), table)
        if path.parent != origin.root and (row < 0).all() and {*about["classes"]}.isdisjoint(dataset.classes.names):
            return dataset  # other data, which someone keeps in that folder
        emptied, format = _emptied(parts, about), dataset.sources[0].format
        index = follow_classes(about["classes"], dataset.classes, emptied, format, path, origin.problems)
        if (row < 0).any() and _has_lost_images(parts, table):
            dataset = _wary_of(dataset, row < 0, table, about, index)
            message = (
                "It has no label states for this image, and has some for an image that is gone. In case it was "
                "renamed, the classes that have gaps are unknown in it. Restore the name to restore its states."
            )
            first = dataset.images.file[(row < 0).argmax()]
            origin.problems.add("repair", "renamed-image", path, f"image {first}", message, int((row < 0).sum()))
        restored = _restored(dataset, table, about, row, index)
    except InputError:
        raise
    except (OSError, LookupError, TypeError, ValueError, pa.ArrowException) as error:
        message = f"{path} is damaged or comes from a newer sparsebox ({error}). Restore it, or upgrade sparsebox."
        raise InputError(message) from None
    message = "The label states come from this file, as the format cannot hold them. Remove it once all is labelled."
    origin.problems.add("warning", "recorded-states", path, "", message)
    return restored


def _recorded_rows(stems: pa.Array, table: pa.Table) -> np.ndarray:
    """Return each stem's row in the record, or -1. We write no two stems that differ by letter case alone."""
    row = pc.index_in(stems, table["stem"].combine_chunks()).fill_null(-1).to_numpy()
    if (row >= 0).all():
        return row
    known = {folded(stem): at for at, stem in enumerate(table["stem"].to_pylist())}
    return np.array([known.get(folded(stem), -1) for stem in stems.to_pylist()], int)


def _has_lost_images(parts: Sequence[Dataset], table: pa.Table) -> bool:
    rows = _recorded_rows(pa.concat_arrays(list(map(_stems, parts))), table)
    return len(np.unique(rows[rows >= 0])) < len(table)


def _emptied(parts: Sequence[Dataset], about: dict) -> set[str]:
    """Return the classes that a source annotated, and that have no box now. Only VOC names classes box by box."""
    if parts[0].sources[0].format != "voc":
        return set()
    boxed = {part.classes.names[label] for part in parts for label in np.unique(part.boxes.label)}
    annotated = (_coverage(about) != Coverage.UNANNOTATED).any(0)
    return {name for name, was in zip(about["classes"], annotated, strict=True) if was} - boxed


def _coverage(about: dict) -> np.ndarray:
    return np.array([source["coverage"] for source in about["sources"]], np.uint8)


def _wary_of(dataset: Dataset, strangers: np.ndarray, table: pa.Table, about: dict, index: np.ndarray) -> Dataset:
    """Give the images of a mask every gap that any recorded image has."""
    label, state = (pc.list_flatten(table[name]).to_numpy() for name in ("label", "state"))
    incomplete, partial = np.zeros((2, len(dataset.classes) + 1), bool)  # the last takes the classes that are gone
    incomplete[index[(_coverage(about) != Coverage.EXHAUSTIVE).any(0)]] = True
    incomplete[index[label[state < State.ABSENT]]] = True
    partial[index[label[state == State.PARTIAL]]] = True
    wary = declare(dataset, incomplete[:-1], partial[:-1])
    labels = [dataset.labels[~strangers[dataset.labels.image]], wary.labels[strangers[wary.labels.image]]]
    return replace(wary, labels=Labels.concat(labels))


def _restored(dataset: Dataset, table: pa.Table, about: dict, row: np.ndarray, index: np.ndarray) -> Dataset:
    images = np.flatnonzero(row >= 0)
    table = table.take(row[images])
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
    unrecorded = dataset.labels
    unrecorded = unrecorded[
        ~np.isin(dataset.cells(unrecorded.image, unrecorded.label), dataset.cells(labels.image, labels.label))
    ]
    return replace(
        dataset,
        images=replace(dataset.images, source=source),
        labels=Labels.concat([unrecorded, labels]),
        sources=tuple(sources[at] for at in used),
    )
