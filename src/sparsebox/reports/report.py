"""`report`: one page of scores, curves and errors."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, Unpack

from sparsebox.data import Dataset, Detections
from sparsebox.data.names import distinct, short_names
from sparsebox.errors import InputError
from sparsebox.evaluation import evaluate
from sparsebox.evaluation.scoring import check_score, load_truth
from sparsebox.files import PathLike, refuse_existing
from sparsebox.formats.load import Data, Reading
from sparsebox.reports.chart_data import Entry
from sparsebox.reports.compose import MOST_MODELS, View, compose
from sparsebox.reports.experiment import is_experiment, stored_report
from sparsebox.reports.pages import save_page
from sparsebox.reports.runs import run_entry, run_report
from sparsebox.run_files import REPORT, is_run, run_folder

Found = Detections | PathLike
Models = Found | Sequence[Found] | Mapping[str, Found]


def report(
    truth: Data,
    *detections: Models,
    out: PathLike | None = None,
    split: str | None = None,
    protocol: str | None = None,
    iou: float | None = None,
    min_score: float | None = None,
    max_detections: int | None = None,
    score: float = 0.5,
    classes: str | Sequence[str] | None = None,
    bootstrap: int | None = None,
    seed: int = 0,
    format: str | None = None,
    model_names: PathLike | None = None,
    trust_ids: bool = False,
    **reading: Unpack[Reading],
) -> Path:
    """Write one self-contained HTML page, and return its path. Options that are not listed here are `evaluate`'s.

    Args:
        truth: A dataset. Or a run, which further runs may follow. Or the results of `compare`.
        detections: Each model's detections: in memory, a file or a folder, or a list or a mapping from names to them.
            The first is the one that the others are compared with.
        out: A new file. By default `report.html`, in the run's folder if there is one run, or the next free name.
        score: The score for precision, recall and errors.
        classes: Also give the means over these classes.
        bootstrap: The number of resamplings for an interval. By default 1,000, and down to 200 for many detections.
    """
    check_score(score, "--score")
    file = None if out is None else _checked(Path(out).expanduser())
    view, models = View(score, classes, bootstrap, seed), _flattened(detections)
    scoring: dict[str, Any] = {
        "protocol": protocol,
        "iou": iou,
        "min_score": min_score,
        "max_detections": max_detections,
    }
    path = None if isinstance(truth, Dataset) else Path(truth).expanduser()
    if path and not path.exists():
        raise InputError(f"{path} does not exist. Check the path.")
    if len(models) > MOST_MODELS:
        raise InputError(f"A report holds at most {MOST_MODELS} models, and these are {len(models):,}. Give fewer.")

    if path and is_experiment(path) and (path.is_dir() or not models):
        others = [*scoring.values(), split, *(value for name, value in reading.items() if name != "images")]
        if models or view != View() or any(value is not None for value in others):
            raise InputError(f"The results in {path} are scored as their grid says. Give only --out and --images.")
        return stored_report(path, file, reading.get("images"))
    if path and is_run(path):
        scoring |= {"split": split, **reading}
        if not models:
            return run_report(run_folder(path), view=view, out=file, **scoring)
        title, entries = "Runs", _runs([(None, path), *models], scoring)
    elif models:
        scoring |= {"format": format, "model_names": model_names, "trust_ids": trust_ids}
        scoring |= {key: reading.get(key) for key in ("names", "box_format")}
        entries = _scored(load_truth(truth, split, reading), models, split, scoring)
        title = path.resolve().name if path else "Detections"
    else:
        raise InputError(
            f"{path or 'A dataset'} is neither a run nor the results of `compare`. Add the detections to score."
        )
    return save_page(compose(title, entries, view), file or Path(REPORT), or_next=file is None)


def _checked(file: Path) -> Path:
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"--out is {file}, which a browser would not open. Give a file that ends in .html.")
    refuse_existing(file)
    return file


def _flattened(given: Sequence[Models]) -> list[tuple[str | None, Found]]:
    """Return each model, with its name if it was given one. A folder of JSON or CSV files holds one in each."""
    models: list[tuple[str | None, Found]] = []
    for item in given:
        if isinstance(item, Mapping):
            models += [(str(name), found) for name, found in item.items()]
        elif isinstance(item, Detections):
            models.append((None, item))
        elif isinstance(item, str | os.PathLike):
            path = Path(item).expanduser()
            files = [] if is_run(path) or any(path.glob("*.txt")) else sorted(path.glob("[!.]*"))
            files = [file for file in files if file.suffix.lower() in (".json", ".csv")]
            models += [(None, file) for file in files or [path]]
        else:
            models += _flattened(item)
    return models


def _named(models: Sequence[tuple[str | None, Found]]) -> dict[str, Found]:
    """Name each model that was given no name: after its file, or else by its number."""
    paths = {
        at: Path(found) for at, (name, found) in enumerate(models) if name is None and not isinstance(found, Detections)
    }
    names = dict(zip(paths, short_names(list(paths.values())), strict=True))
    chosen = distinct(name or names.get(at, f"model {at + 1}") for at, (name, _) in enumerate(models))
    return dict(zip(chosen, (found for _, found in models), strict=True))


def _runs(models: Sequence[tuple[str | None, Found]], scoring: dict[str, Any]) -> list[Entry]:
    folders = []
    for name, found in models:
        if isinstance(found, Detections) or not is_run(Path(found)):
            raise InputError(f"{found} is no run. Give only runs, or a dataset followed by detections.")
        folders.append((name, run_folder(Path(found))))
    return [run_entry(name, Path(str(folder)), scoring) for name, folder in _named(folders).items()]


def _scored(
    truth: Dataset, models: Sequence[tuple[str | None, Found]], split: str | None, scoring: dict[str, Any]
) -> list[Entry]:
    entries = []
    for name, found in _named(models).items():
        if not isinstance(found, Detections) and is_run(Path(found)):
            raise InputError(f"{found} is a run. Give the detections that `sparsebox predict` makes with it.")
        scores = evaluate(truth, found, split=split, **scoring)
        split = scores.split
        entries.append(Entry(name, scores))
    return entries
