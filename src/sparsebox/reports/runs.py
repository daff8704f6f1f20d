"""The report of a run, or of several."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sparsebox.console import quiet
from sparsebox.data import Detections
from sparsebox.evaluation.found import validation_scores
from sparsebox.reports.chart_data import Entry
from sparsebox.reports.compose import View, compose
from sparsebox.reports.history import read_history
from sparsebox.reports.pages import save_page
from sparsebox.run_files import REPORT


def run_report(
    folder: Path, found: Detections | None = None, *, view: View | None = None, out: Path | None = None, **scoring: Any
) -> Path:
    """Write a run's page into its folder, unless it is there already, and return its path.

    Args:
        found: The detections in the validation images, if they are in memory.
        scoring: The options of `evaluate`.
    """
    entry = run_entry(folder.resolve().name, folder, scoring, found)
    assert entry.history
    # A page of the run so far must not take the name of the finished run's.
    name = Path(REPORT) if entry.history.finished else Path(REPORT).with_stem(f"report-step-{entry.history.step}")
    return save_page(compose(entry.name, [entry], view or View()), out or folder / name, or_next=out is None)


def run_entry(name: str, folder: Path, scoring: Mapping[str, Any], found: Detections | None = None) -> Entry:
    """Return a run's training, and its scores if it has validated its finished model."""
    history = read_history(folder)
    with quiet():  # the page says what was skipped
        return Entry(name, validation_scores(folder, found, **scoring), history)
