"""Putting a report's sections together."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from sparsebox.console import log
from sparsebox.errors import counted, listing
from sparsebox.evaluation import Scores
from sparsebox.evaluation.error_analysis import KINDS
from sparsebox.evaluation.notes import NO_SCORE, conditions, never_absent_note, unjudged_note
from sparsebox.evaluation.scores import plain
from sparsebox.reports.chart_data import Entry, Groups, chart_data
from sparsebox.reports.error_gallery import ErrorGallery
from sparsebox.reports.pages import render

MOST_MODELS = 48
_PICTURES, _OF_A_KIND = 240, 6  # on a page, and of one kind of error of one model
_MOST_NOTES = 6  # on the unjudged detections of single models; the table of classes has them all
_SAMPLES = 200, 1000  # the fewest and the most resamplings by default
_VISITS = 2e8  # of detections, by all resamplings together


@dataclass(frozen=True)
class View:
    """The options of `report` that say what to show."""

    score: float = 0.5
    classes: str | Sequence[str] | None = None
    bootstrap: int | None = None
    seed: int = 0


def compose(title: str, entries: Sequence[Entry], view: View, experiment: dict[str, Any] | None = None) -> str:
    """Return a report as HTML. An `experiment` brings its own tables, which take the place of the headline scores."""
    scored = {entry.name: entry.scores for entry in entries if entry.scores}
    first = next(iter(scored.values()), None)
    values: dict[str, Any] = {"title": title, "score": view.score, "experiment": experiment, "entries": entries}
    groups = _groups(first, view.classes)
    if first:
        values |= {"facts": facts(first), "iou": first.matches.protocol.thresholds, "notes": _notes(scored, view.score)}
    if first and first.classes:
        values |= _errors(scored, view.score) | ({} if experiment else _headlines(scored, groups, view))
    return render("reports/templates/report.html", sheet=chart_data(entries, groups, view.score), **values)


def facts(scores: Scores) -> list[str]:
    """Say what was scored, and how."""
    matches = scores.matches
    return [
        *conditions(scores),
        counted(len(matches.truth), "image"),
        counted(matches.counts[:, 0].sum(), "box"),
        counted(len(scores.classes), "class"),
    ]


def cautions(scores: Scores) -> list[str]:
    """Say what the truth makes doubtful about any model's scores."""
    note = never_absent_note(scores) if scores.classes else NO_SCORE
    return [note] if note else []


def _groups(scores: Scores | None, classes: str | Sequence[str] | None) -> Groups:
    if scores is None or classes is None:
        return {"All classes": None}
    known = scores.matches.truth.classes
    names = known.names_of(known.mask(classes))
    return {"All classes": None, f"Only {listing(names, 4)}": names}


def _notes(scored: dict[str, Scores], score: float) -> list[str]:
    unjudged = {name: note for name, scores in scored.items() if (note := unjudged_note(scores, score))}
    several = len(scored) > 1
    notes = [f"{name}: {note}" if several else note for name, note in unjudged.items()][:_MOST_NOTES]
    notes += cautions(next(iter(scored.values())))
    omissions = {
        "Unmatched detections that are left out, as their class is unknown or partial in their image": [
            scores.left_out for scores in scored.values()
        ],
        "Detections over the protocol's limit": [scores.over_limit for scores in scored.values()],
        "Detections of classes that the truth lacks": [scores.skipped["classes"] for scores in scored.values()],
        "Detections in images that the truth lacks": [scores.skipped["images"] for scores in scored.values()],
    }
    for words, counts in omissions.items():
        if any(counts):
            each = (
                f"{count:,} of {name}" if several else f"{count:,}"
                for name, count in zip(scored, counts, strict=True)
                if count
            )
            notes.append(f"{words}: {listing(each, 4)}.")
    return notes


def _headlines(scored: dict[str, Scores], groups: Groups, view: View) -> dict[str, Any]:
    """Return each model's intervals, and its paired difference from the first, for each group of classes."""
    against, *others = scored
    first = scored[against]
    visits = len(groups) * sum(len(scores.matches.row) for scores in scored.values())
    samples = int(np.clip(round(_VISITS / max(visits, 1), -2), *_SAMPLES)) if view.bootstrap is None else view.bootstrap
    options: dict[str, Any] = {"score": view.score, "samples": samples, "seed": view.seed}
    gains = {
        title: {name: scored[name].difference(first, members, **options) for name in others}
        for title, members in groups.items()
        if others
    }
    headlines = {
        title: {name: scores.interval(members, **options) for name, scores in scored.items()}
        for title, members in groups.items()
    }
    summaries = {name: dict(list(scores.summary.items())[2:]) for name, scores in scored.items()}
    return plain(
        {"headlines": headlines, "gains": gains, "summaries": summaries, "against": against, "samples": samples}
    )


def _errors(scored: dict[str, Scores], score: float) -> dict[str, Any]:
    gallery, each = ErrorGallery(), min(_PICTURES // (len(scored) * len(KINDS)), _OF_A_KIND)
    errors = {name: gallery.errors(scores, score, each) for name, scores in scored.items()}
    pictured = any(kind["pictures"] for model in errors.values() for kind in model["kinds"].values())
    if gallery.failures:
        outcome = "lacks the pictures of some errors" if pictured else "has no pictures of the errors"
        log.info(f"The report {outcome}: {next(iter(gallery.failures.values()))}")
    return {"errors": errors, "pictured": pictured, "unreadable": len(gallery.failures)}
