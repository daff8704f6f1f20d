"""Our own lossless format: Parquet tables, and a JSON manifest that carries the format's version."""

import json
import os
from dataclasses import fields
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from sparsebox.data import Boxes, Classes, Coverage, Dataset, Images, Labels, Source, State
from sparsebox.data.tables import Table
from sparsebox.errors import InputError
from sparsebox.files import check_version, read_json, relative_path
from sparsebox.formats.reading.folders import MANIFEST
from sparsebox.formats.writing.datasets import Written, place_images

VERSION = 1
Kind = TypeVar("Kind", bound=Table)


def write(dataset: Dataset, folder: Path, copy: bool) -> Written:
    """Write the tables and the manifest. Each source's root is stored relative to `folder`."""
    dataset = place_images(dataset, folder, "images", True) if copy else dataset
    tables = {name: getattr(dataset, name).columns() for name in ("images", "boxes", "labels", "withheld")}
    tables["splits"] = {"image": np.concatenate([np.zeros(0, np.int64), *dataset.splits.values()])}
    for name, columns in tables.items():
        table = pa.table({key: _column(values) for key, values in columns.items()})
        with (folder / f"{name}.parquet").open("wb") as file:  # Arrow itself opens only paths that are UTF-8
            pq.write_table(table, file, compression="zstd", write_page_checksum=True)
    manifest = {
        "format": "sparsebox",
        "version": VERSION,
        "rows": {name: len(next(iter(columns.values()))) for name, columns in tables.items()},
        "splits": {name: len(rows) for name, rows in dataset.splits.items()},
        "classes": {spec.name: getattr(dataset.classes, spec.name) for spec in fields(Classes)},
        "sources": [
            {
                "name": source.name,
                "format": source.format,
                "root": relative_path(source.root, folder),
                "coverage": [Coverage(value).name.lower() for value in source.coverage],
            }
            for source in dataset.sources
        ],
        "history": [dict(step) for step in dataset.history],
    }
    # The bytes of a folder's name that are not UTF-8 become JSON's own escapes, and read back the same.
    text = json.dumps(manifest, indent=1, ensure_ascii=False)
    (folder / MANIFEST).write_text(f"{text}\n", "utf-8", "backslashreplace")
    return dataset, []


def _column(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.ndim == 2:
        return pa.FixedSizeListArray.from_arrays(values.ravel(), values.shape[1])
    return values


def read(folder: Path) -> Dataset:
    """Read a folder that `write` made, and refuse one that is damaged or newer."""
    path = folder / MANIFEST
    manifest = read_json(path)
    version = manifest.get("version") if isinstance(manifest, dict) else None
    check_version(path, version, VERSION)
    try:
        _require(version == VERSION, "it has no valid version")
        return _dataset(folder, manifest)
    except InputError:
        raise
    except (AssertionError, AttributeError, KeyError, OverflowError, TypeError, ValueError) as error:
        cause = f"it lacks {error}" if isinstance(error, KeyError) else error
        raise InputError(f"{path} does not describe a sound dataset: {cause}. Restore it, or write it again.") from None


def _dataset(folder: Path, manifest: dict[str, Any]) -> Dataset:
    def columns(name: str) -> dict[str, Any]:
        path = folder / f"{name}.parquet"
        try:
            with path.open("rb") as stream, pq.ParquetFile(stream, page_checksum_verification=True) as file:
                table = file.read()
        except (OSError, UnicodeError, pa.ArrowException) as error:
            cause = " ".join(str(error).split()).rstrip(".")
            raise InputError(f"{path} is missing or damaged ({cause}). Restore it, or write it again.") from None
        _require(len(table) == manifest["rows"][name], f"{path.name} has another number of rows")
        _require(not any(column.null_count for column in table.columns), f"{path.name} has empty cells")
        return {key: table[key].combine_chunks() for key in table.column_names}

    def table(kind: type[Kind], name: str) -> Kind:
        found = columns(name)
        for spec in fields(kind):
            values = found[spec.name]
            if spec.metadata:
                found[spec.name] = (values.flatten() if spec.metadata["shape"] else values).to_numpy(False, True)
        return kind(**found)

    listed = manifest["classes"]
    parents = tuple(map(tuple, listed["parents"]))
    classes = Classes(tuple(listed["names"]), tuple(listed["ids"]), parents, tuple(listed["frequency"]))
    sources = tuple(
        Source(
            source["name"],
            source["format"],
            Path(os.path.normpath(folder.resolve() / source["root"])),
            np.array([Coverage[name.upper()] for name in source["coverage"]], np.uint8),
        )
        for source in manifest["sources"]
    )
    images, labels = table(Images, "images"), table(Labels, "labels")
    boxes, withheld = table(Boxes, "boxes"), table(Boxes, "withheld")
    members, counts = columns("splits")["image"].to_numpy(False, True), list(manifest["splits"].values())
    _require(sum(counts) == len(members), "its splits disagree with splits.parquet")
    _require(all(len(source.coverage) == len(classes) for source in sources), "a source covers other classes")
    _require(len(parents) in (0, len(classes)), "its hierarchy has other classes")
    _within(np.array([parent for some in parents for parent in some]), len(classes), "its hierarchy")
    _within(members, len(images), "splits.parquet")
    _within(images.source, len(sources), "images.parquet")
    _within(labels.state, len(State), "labels.parquet")
    for name, rows in (("boxes", boxes), ("labels", labels), ("withheld", withheld)):
        _within(rows.image, len(images), f"{name}.parquet")
        _within(rows.label, len(classes), f"{name}.parquet")
    if parents:
        _ = classes.ancestors  # refuses a cycle
    splits = dict(zip(manifest["splits"], np.split(members, np.cumsum(counts, dtype=int)), strict=False))
    return Dataset(classes, images, boxes, sources, labels, splits, withheld, history=tuple(manifest["history"]))


def _require(sound: bool, fault: str) -> None:
    if not sound:
        raise ValueError(fault)


def _within(indices: np.ndarray, count: int, place: str) -> None:
    _require(not len(indices) or (indices.min() >= 0 and indices.max() < count), f"{place} refers to a missing row")
