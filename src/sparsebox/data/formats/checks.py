"""Collecting what is wrong with an input, and the checks that the boxes of every format pass."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Literal

import numpy as np

from sparsebox.console import log
from sparsebox.data.problems import Problem
from sparsebox.data.tables import Boxes
from sparsebox.errors import InputError

Severity = Literal["error", "repair", "warning"]
Where = Callable[[int], tuple[object, str]]  # a row's file and record

LISTED = 50  # faults of one kind that are named one by one
_STRAY = 0.01  # the share of swapped boxes above which the file's whole convention is in doubt


class Problems:
    """The faults of one input. Past the first few of a kind they are only counted, so millions stay cheap."""

    def __init__(self) -> None:
        self._listed: dict[tuple[Severity, str], list[Problem]] = {}
        self._unlisted: Counter[tuple[Severity, str]] = Counter()

    def add(self, severity: Severity, kind: str, file: object, record: str, message: str, count: int = 1) -> None:
        """Note a fault."""
        listed = self._listed.setdefault((severity, kind), [])
        if len(listed) < LISTED:
            listed.append(Problem(severity, kind, str(file), record, message, count))
        else:
            self._unlisted[severity, kind] += count

    def rows(
        self, severity: Severity, kind: str, faulty: np.ndarray, where: Where, message: Callable[[int], str]
    ) -> np.ndarray:
        """Note a fault in each row that the mask `faulty` marks, and return the mask."""
        rows = np.flatnonzero(faulty)
        for row in rows[:LISTED].tolist():
            self.add(severity, kind, *where(row), message(row))
        self._unlisted[severity, kind] += len(rows[LISTED:])
        return faulty

    @contextmanager
    def reading(self, file: object) -> Iterator[None]:
        """Note that a file is unreadable if the block raises, so that the other files are still checked."""
        try:
            yield
        except InputError as error:
            self.add("error", "unreadable-file", file, "", str(error).removeprefix(str(file)).lstrip(":, "))

    def all(self) -> tuple[Problem, ...]:
        """Return the faults, errors first. The last of a kind counts those that are not listed."""
        found: list[Problem] = []
        for key in sorted(self._listed, key=lambda key: key[0]):
            *first, last = self._listed[key]
            found += [*first, replace(last, count=last.count + self._unlisted[key])]
        return tuple(found)


def by_kind(problems: Iterable[Problem]) -> list[Problem]:
    """Return the first problem of each kind, with the count of all of that kind."""
    first: dict[tuple[str, str], Problem] = {}
    for problem in problems:
        key = problem.severity, problem.kind
        first[key] = replace(first[key], count=first[key].count + problem.count) if key in first else problem
    return list(first.values())


def enforce(problems: Iterable[Problem]) -> None:
    """Raise if there are errors. Otherwise log one line for each kind of repair and warning."""
    kinds = by_kind(problems)
    if errors := [problem for problem in kinds if problem.severity == "error"]:
        more = ["`sparsebox inspect` lists the problems one by one."] if any(e.count > 1 for e in errors) else []
        raise InputError("\n".join([*map(str, errors), *more]))
    for problem in kinds:
        log.warning("%s: %s", "Repaired" if problem.severity == "repair" else "Warning", problem)


def check_boxes(
    boxes: Boxes, extent: np.ndarray | None, where: Where, problems: Problems, again: bool = False
) -> Boxes:
    """Report faulty boxes, and return all that are numbers, unaltered: the reference evaluators use them as they are.

    Args:
        extent: `(N, 2)` height and width of each image, zeros where unknown; None for boxes in fractions.
        again: Whether these boxes passed once, so that their format's conventions are not in doubt.
    """
    xyxy = boxes.xyxy
    suspects = np.concatenate([np.zeros(0, int), *_suspects(boxes, extent)])
    corners = xyxy[suspects]

    def report(severity: Severity, kind: str, faulty: np.ndarray, fault: str) -> np.ndarray:
        def describe(row: int) -> str:
            return f"The box with corners ({', '.join(f'{value:.10g}' for value in corners[row])}) {fault}"

        return problems.rows(severity, kind, faulty, lambda row: where(suspects[row]), describe)

    broken = report("error", "bad-number", ~np.isfinite(corners).all(1), "lacks a number. Give it four numbers.")
    swapped = (corners[:, 2:] < corners[:, :2]).any(1) & ~broken
    doubt = "ends before it starts. Either its corners are swapped, or a width and height were mistaken for a corner."
    if swapped.sum() > _STRAY * len(boxes) and not again:
        report("error", "swapped-box", swapped, f"{doubt} Correct the file.")
    else:
        report("warning", "swapped-box", swapped, f"{doubt} Training leaves it out.")
    empty = (corners[:, 2:] == corners[:, :2]).any(1) & ~broken & ~swapped
    report("warning", "empty-box", empty, "has no area. Training leaves it out.")
    limits, rest = _limits(boxes.image[suspects], extent)[0], ~(broken | swapped | empty)
    if extent is None:
        rest &= ~report("error", "pixel-box", rest & (corners > 2).any(1), "is probably in pixels. Use fractions.")
    outside = rest & ((corners[:, 2:] <= 0) | (corners[:, :2] >= limits)).any(1)
    report("warning", "outside-box", outside, "lies outside its image. Training leaves it out.")
    report("warning", "overhanging-box", rest & ~outside, "reaches past the edge of its image. Training clips it.")
    if extent is not None and not again and len(boxes) and 0 < xyxy.max() <= 1 and (xyxy % 1).any():
        message = "Every box lies within the first pixel, so the numbers are probably fractions. Give pixels."
        problems.add("error", "fraction-boxes", *where(0), message)
    return boxes[np.delete(np.arange(len(boxes)), suspects[broken])] if broken.any() else boxes


def _suspects(boxes: Boxes, extent: np.ndarray | None) -> Iterator[np.ndarray]:
    """Yield the rows that are not plainly sound, a block at a time so that the work stays in the cache."""
    block = 1 << 15
    for start in range(0, len(boxes), block):
        x1, y1, x2, y2 = boxes.xyxy[start : start + block].T
        limits, slack = _limits(boxes.image[start : start + block], extent)
        width, height = limits.T
        sound = (x1 < x2) & (y1 < y2) & (x1 >= -slack) & (y1 >= -slack) & (x2 <= width + slack) & (y2 <= height + slack)
        sound &= (x2 > 0) & (y2 > 0) & (x1 < width) & (y1 < height)
        yield start + np.flatnonzero(~sound)


def _limits(image: np.ndarray, extent: np.ndarray | None) -> tuple[np.ndarray, float]:
    """Return the width and height that bound each box, and the overhang that rounding explains."""
    if extent is None:
        return np.ones((1, 2)), 1e-3
    limits = extent[image, ::-1]
    return np.where(limits > 0, limits, np.iinfo(np.int32).max).astype(np.float64), 1.0
