"""`figure`: the paper's Figures 2 to 5, for any dataset. Only runs bring in torch; files of detections do not."""

import os
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, Unpack

import numpy as np

from sparsebox.data import Dataset
from sparsebox.data.detections import ScoredBoxes
from sparsebox.data.images import read_image
from sparsebox.data.names import distinct, short_names
from sparsebox.errors import InputError, unknown
from sparsebox.evaluation import evaluate
from sparsebox.evaluation.found import aligned
from sparsebox.files import PathLike, new_folder, read_yaml, refuse_existing
from sparsebox.formats.load import Data, Reading, load
from sparsebox.formats.sizes import with_sizes
from sparsebox.reports.draw import draw_boxes, side_by_side
from sparsebox.reports.gallery import Ids, Names, choose_images, save_pictures
from sparsebox.run_files import PSEUDO_LABELS, SETTINGS, is_run, run_folder
from sparsebox.tools.parts_map import OPEN_IMAGES, open_images_parts, read_parts

KINDS = {"2": "ignored", "3": "pseudo-labels", "4": "scores", "5": "models"}
_RED, _GREEN = (230, 40, 40), (40, 200, 70)


def figure(
    kind: str | int,
    data: Data,
    sources: PathLike | Sequence[PathLike],
    *,
    out: PathLike,
    split: str | None = None,
    classes: Names = None,
    parts: Any = None,
    min_score: float = 0.5,
    protocol: str | None = None,
    ids: Ids = None,
    count: int = 8,
    seed: int = 0,
    **reading: Unpack[Reading],
) -> list[Path]:
    """Draw a figure in a new folder, and return its files.

    Args:
        kind: `ignored`, `pseudo-labels`, `scores` or `models`, or the paper's number for it, 2 to 5.
        sources: Runs, or files of detections. `ignored` takes one run, and `pseudo-labels` one run or its file.
        split: By default the training split for the first two kinds, and otherwise that of the detections, else
            `test`, else `val`.
        classes: For `scores`, the classes of the second panel, by default the parts. Otherwise, show only images with
            a box of one of them.
        parts: A parts map, in place of the runs' own.
        min_score: For `models`, leave out weaker detections.
        ids: Exactly the images with these ids or file names, in place of a sample of `count`.
    """
    kind = KINDS.get(str(kind), str(kind).lower())
    if kind not in KINDS.values():
        raise InputError(unknown("figure", kind, KINDS.values()))
    paths = [Path(path) for path in ([sources] if isinstance(sources, str | os.PathLike) else sources)]
    if not paths or (len(paths) > 1 and kind in ("ignored", "pseudo-labels")):
        raise InputError(f"The figure `{kind}` cannot be drawn from {len(paths)} runs or files. Give one.")
    refuse_existing(Path(out))
    whole, parts = load(data, **reading), read_parts(parts, Path())
    parts = open_images_parts(whole.classes) if parts == OPEN_IMAGES else parts

    if kind == "ignored":
        from sparsebox.experiments.ignored_proposals import IgnoredProposals

        painter = IgnoredProposals(paths[0], whole, split, parts, seed)
        rows = choose_images(painter.dataset, classes, ids, count, seed, painter.candidates())
        return save_pictures(painter.dataset, rows, map(painter.picture, rows.tolist()), out)
    if kind == "pseudo-labels":
        dataset = with_sizes(whole.select(whole.training_rows(split)))
        found = aligned(dataset, _pseudo_labels_file(paths[0]), trust_ids=True)
        rows = choose_images(dataset, classes, ids, count, seed, np.unique(found.image))
        return save_pictures(dataset, rows, _with_pseudo_labels(dataset, rows, found), out)

    split = split or _scored_split(whole, paths)
    dataset = whole if split in (None, "all") else whole.split(split)
    if kind == "scores":
        return _scores(dataset, paths, classes or _part_names(parts, paths, dataset), protocol, Path(out))
    dataset = with_sizes(dataset)
    rows = choose_images(dataset, classes, ids, count, seed)
    return save_pictures(dataset, rows, _side_by_side(dataset, rows, paths, min_score), out)


def _pseudo_labels_file(source: Path) -> Path:
    file = run_folder(source) / PSEUDO_LABELS if is_run(source) else source
    if not file.exists():
        raise InputError(f"{file} does not exist. Give a run of --method pseudo-label, or its {PSEUDO_LABELS}.")
    return file


def _with_pseudo_labels(dataset: Dataset, rows: np.ndarray, found: ScoredBoxes) -> Iterator[np.ndarray]:
    for row in rows.tolist():
        true, pseudo = dataset.boxes_of(row), found[found.image == row]
        picture = draw_boxes(
            read_image(dataset.path(row)),
            np.concatenate([true.xyxy, pseudo.xyxy]),
            np.concatenate([true.label, pseudo.label]),
            dataset.classes.names,
            notes=[""] * len(true) + [f"{score:.2f}" for score in pseudo.score],
            colours=[_RED] * len(true) + [_GREEN] * len(pseudo),
        )
        yield side_by_side([picture], ["Red: labels. Green: pseudo labels."])


def _scored_split(whole: Dataset, sources: list[Path]) -> str | None:
    for source in sources:
        if not is_run(source):
            return evaluate(whole, source).split
    return next((name for name in ("test", "val") if name in whole.splits), None)


def _part_names(parts: Any, sources: list[Path], dataset: Dataset) -> list[str]:
    """Return the parts of the given map, or else of the runs' own."""
    files = (run_folder(source) / SETTINGS for source in sources if is_run(source))
    maps = [parts] if parts else [read_yaml(file)["parts"] for file in files if file.exists()]
    names = dict.fromkeys(name for parts_map in maps for row in parts_map.values() for name in row)
    return [name for name in names if parts or name in dataset.classes.positions]


def _scores(dataset: Dataset, sources: list[Path], classes: Names, protocol: str | None, out: Path) -> list[Path]:
    from sparsebox.reports.plots import plot_sweeps

    dataset = replace(dataset, splits={})
    scores = [evaluate(dataset, _detections(source, dataset), protocol=protocol) for source in sources]
    panels: dict[str, list[str] | None] = {"All classes": None}
    if classes:
        names = dataset.classes.names_of(dataset.classes.mask(classes))
        panels[", ".join(names) if len(names) <= 4 else f"{len(names)} classes"] = names
    sweeps = {
        title: {name: model.sweep(chosen) for name, model in zip(_captions(sources), scores, strict=True)}
        for title, chosen in panels.items()
    }
    with new_folder(out) as draft:
        plot_sweeps(sweeps, f"mAP ({scores[0].protocol})", draft / "scores.png")
    return [out / "scores.png"]


def _side_by_side(dataset: Dataset, rows: np.ndarray, sources: list[Path], min_score: float) -> Iterator[np.ndarray]:
    shown, found = dataset.select(rows), []
    for source in sources:
        boxes = aligned(shown if is_run(source) else dataset, _detections(source, shown))
        found.append(replace(boxes, image=rows[boxes.image]) if is_run(source) else boxes)
    for row in rows.tolist():
        pixels = read_image(dataset.path(row))
        kept = (boxes[(boxes.image == row) & (boxes.score > min_score)] for boxes in found)
        panels = [draw_boxes(pixels, boxes.xyxy, boxes.label, dataset.classes.names, boxes.score) for boxes in kept]
        yield side_by_side(panels, [f"{name}, scores above {min_score:g}" for name in _captions(sources)])


def _detections(source: Path, dataset: Dataset) -> Any:
    if not is_run(source):
        return source
    from sparsebox.inference.predict import predict

    return predict(source, dataset)


def _captions(sources: list[Path]) -> list[str]:
    return distinct(short_names([run_folder(source) for source in sources]))
