"""What is wrong with an input: one fault, a collection of them, and stopping for errors."""

from collections import Counter
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from sparsebox.console import log
from sparsebox.errors import InputError

Severity = Literal["error", "repair", "warning"]
Where = Callable[[int], tuple[object, str]]  # a row's file and record
LISTED = 50  # faults of one kind that are named one by one


@dataclass(frozen=True)
class Problem:
    """One fault, or `count` faults of one kind in one file, of which `record` is the first.

    An `error` stops every command but `inspect`. A `repair` changed what was read. A `warning` changed nothing.
    """

    severity: Severity
    kind: str
    file: str
    record: str
    message: str
    count: int = 1

    def __str__(self) -> str:
        place = ", ".join(filter(None, [self.file, self.record]))
        more = f" ({self.count:,} like this)" if self.count > 1 else ""
        return f"{place}: {self.message}{more}"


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


def _by_kind(problems: Iterable[Problem]) -> list[Problem]:
    """Return the first problem of each kind, with the count of all of that kind."""
    first: dict[tuple[str, str], Problem] = {}
    for problem in problems:
        key = problem.severity, problem.kind
        first[key] = replace(first[key], count=first[key].count + problem.count) if key in first else problem
    return list(first.values())


def enforce(problems: Iterable[Problem]) -> None:
    """Raise if there are errors. Otherwise log one line for each kind of repair and warning."""
    kinds = _by_kind(problems)
    if errors := [problem for problem in kinds if problem.severity == "error"]:
        more = ["`sparsebox inspect` lists the problems one by one."] if any(e.count > 1 for e in errors) else []
        raise InputError("\n".join([*map(str, errors), *more]))
    for problem in kinds:
        log.warning("%s: %s", "Repaired" if problem.severity == "repair" else "Warning", problem)
