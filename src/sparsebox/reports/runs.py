"""The report of a run, or of several."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from sparsebox.console import quiet
from sparsebox.evaluation import Scores
from sparsebox.evaluation.found import validation_scores
from sparsebox.reports.chart_data import Entry
from sparsebox.reports.compose import View, compose
from sparsebox.reports.history import read_history
from sparsebox.reports.pages import save_page
from sparsebox.run_files import REPORT


def run_report(
    folder: Path, scores: Scores | None = None, *, view: View | None = None, out: Path | None = None, **scoring: Any
) -> Path:
    """Write a run's page into its folder, unless it is there already, and return its path.

    Args:
        scores: Those of the validation images, if they are at hand.
        scoring: The options of `evaluate`.
    """
    entry = run_entry(folder.resolve().name, folder, scoring, scores)
    assert entry.history
    # A page of the run so far must not take the name of the finished run's.
    name = Path(REPORT) if entry.history.finished else Path(REPORT).with_stem(f"report-step-{entry.history.step}")
    return save_page(compose(entry.name, [entry], view or View()), out or folder / name, or_next=out is None)


def run_entry(name: str, folder: Path, scoring: Mapping[str, Any], scores: Scores | None = None) -> Entry:
    """Return a run's training, and its scores if it has validated its finished model."""
    history = read_history(folder)
    with quiet():  # the page says what was skipped
        return Entry(name, scores or validation_scores(folder, **scoring), history)
