"""Scoring an experiment's cells, and summing up their seeds."""

from collections.abc import Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any

import numpy as np

from sparsebox.data import Dataset
from sparsebox.errors import InputError
from sparsebox.evaluation import Scores, evaluate, mean_difference
from sparsebox.evaluation.scores import plain
from sparsebox.experiments.grid import Grid
from sparsebox.experiments.planning import ALL_LABELS, Cell
from sparsebox.files import read_json
from sparsebox.reports.experiment_tables import METRICS
from sparsebox.training.storage import Run, summary

CONFIDENT = 0.5


def reported_classes(grid: Grid, cells: Sequence[Cell], truth: Dataset) -> list[str] | None:
    """Return the classes of `report` that the truth has boxes of. `parts` stands for the parts of the parts maps."""
    if grid.report is None:
        return None
    names = list(grid.report)
    if names == ["parts"] and "parts" not in truth.classes.names:
        names = [name for cell in cells if cell.settings for row in cell.settings.parts.values() for name in row]
    boxes = truth.boxes[~(truth.boxes.regions | truth.boxes.difficult)]
    boxed = np.unique(boxes.label)
    boxed = np.flatnonzero(truth.classes.implied_by(boxed))
    if not (names := [name for name in dict.fromkeys(names) if truth.classes.index(name) in boxed]):
        raise InputError("None of the classes of `report` has a box to score. Name others, or leave it out.")
    return names


def results_of(
    grid: Grid, cells: Sequence[Cell], truth: Dataset, classes: list[str] | None
) -> tuple[dict[str, Any], dict[Path, Scores]]:
    """Score the cells whose runs have finished.

    Returns:
        The document that `compare --json` prints, with a row for each method and alpha. And, for the report, the scores
        of each row's first seed, by their file of detections.
    """
    first_seeds = {}
    finished = [cell for cell in cells if cell.file.exists()]
    listed = {name: row for name, row in grid.methods.items() if row.listed}
    baseline = next((name for name, row in listed.items() if row.settings["method"].lower() == "baseline"), None)
    against, rows, protocol = grid.against or baseline or grid.rows[0], [], grid.protocol
    for names, alpha in [([ALL_LABELS], 0.0), *((grid.rows, alpha) for alpha in grid.alphas)]:
        groups = {name: [cell for cell in finished if (cell.row, cell.alpha) == (name, alpha)] for name in names}
        scores = {
            name: [evaluate(truth, cell.file, protocol=grid.protocol) for cell in group]
            for name, group in groups.items()
            if group
        }
        for name, seeds in scores.items():
            protocol, row = seeds[0].protocol, _row(name, alpha, groups[name], seeds, classes)
            first_seeds[groups[name][0].file] = seeds[0]
            if name != against and against in scores:
                row["difference"] = mean_difference(seeds, scores[against], classes, samples=grid.bootstrap)
            rows.append(row)
    means = {(row["method"], row["alpha"]): row["map"]["mean"] for row in rows}
    for row in rows:
        low, high = means.get((baseline, row["alpha"]), np.nan), means.get((ALL_LABELS, 0.0), np.nan)
        if row["alpha"] and high > low:
            row["recovered"] = (row["map"]["mean"] - low) / (high - low)
    scoring = {"protocol": protocol, "score": CONFIDENT, "classes": classes, "against": against}
    return plain(scoring | {"truth": summary(truth), "rows": rows}), first_seeds


def _row(name: str, alpha: float, cells: list[Cell], scores: list[Scores], classes: list[str] | None) -> dict[str, Any]:
    runs = [
        {"seed": cell.seed, **_figures(result, classes), **result.unjudged_figures(CONFIDENT), **_provenance(cell)}
        for cell, result in zip(cells, scores, strict=True)
    ]
    row: dict[str, Any] = {"method": name, "alpha": alpha}
    for metric in METRICS:
        values = [run[metric] for run in runs]
        spread = float(np.std(values, ddof=1)) if len(values) > 1 else None
        row[metric] = {"mean": float(np.mean(values)), "spread": spread}
    row["classes"] = {
        class_name: {key: float(np.mean([run["classes"][class_name][key] for run in runs])) for key in figures}
        for class_name, figures in runs[0]["classes"].items()
    }
    return row | {"difference": None, "recovered": None, "runs": runs}


def _figures(scores: Scores, classes: list[str] | None) -> dict[str, Any]:
    points = {name: point for name, point in scores.at(CONFIDENT).items() if classes is None or name in classes}
    return scores.mean(list(points)) | {
        "confident_ap50": scores.sweep(classes, [CONFIDENT])[0]["ap50"],
        "precision": float(np.mean([point.precision for point in points.values()])),
        "recall": float(np.mean([point.recall for point in points.values()])),
        "classes": {
            name: {"map": scores.classes[name], "ap50": scores.class_ap50[name], "recall": point.recall}
            for name, point in points.items()
        },
    }


def _provenance(cell: Cell) -> dict[str, Any]:
    run = Run(cell.file.parent)
    files = {"run": f"runs/{run.folder.name}", "detections": cell.file.name}
    if cell.settings is None:
        return files
    settings, record = asdict(run.saved_settings()), read_json(run.record)
    return files | {
        "settings": settings,
        "versions": record["versions"],
        "machine": record.get("machine"),
        "data": record["data"],
    }
