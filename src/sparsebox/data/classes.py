"""The classes of a dataset or a model."""

import re
import unicodedata
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from graphlib import CycleError, TopologicalSorter
from typing import Any

import numpy as np

from sparsebox.errors import InputError, unknown

MAX_HIERARCHY_DEPTH = 64


def clean_name(name: str) -> str:
    """Return the one spelling of names that look the same: macOS parts accents from letters, and spaces have kinds."""
    return re.sub(r"\s", " ", unicodedata.normalize("NFC", name)).strip()


@dataclass(frozen=True)
class Classes:
    """Class names in the order of the dense indices that boxes use.

    Attributes:
        names: Unique display names. They identify classes across files, sources and models.
        ids: The source's own ids (numbers or MIDs). A format without ids repeats the names.
        parents: Each class's direct parents as indices; empty without a hierarchy.
        frequency: LVIS's `r`, `c` or `f` for each class; empty elsewhere.
    """

    names: tuple[str, ...]
    ids: tuple[int | str, ...]
    parents: tuple[tuple[int, ...], ...] = ()
    frequency: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        assert len(set(self.names)) == len(self.names) == len(self.ids), "names must be unique, with one id each"

    @classmethod
    def named(cls, names: Iterable[str]) -> "Classes":
        """Return classes that are known by name alone."""
        names = tuple(names)
        return cls(names, names)

    def __len__(self) -> int:
        return len(self.names)

    @cached_property
    def positions(self) -> dict[str, int]:
        """Each name's index."""
        return {name: index for index, name in enumerate(self.names)}

    def find(self, name: str) -> int:
        """Return the index of a name from another file, or -1."""
        return self.positions.get(name, self.positions.get(clean_name(name), -1))

    def index(self, name: str) -> int:
        """Return the index of a name that the user typed."""
        if (index := self.find(name)) < 0:
            raise InputError(unknown("class", name, self.names))
        return index

    def mask(self, names: str | Iterable[str]) -> np.ndarray:
        """Return `(K,)` booleans for class names, given as a list, as `"a,b"` or as `"all"`."""
        if isinstance(names, str):
            names = [names] if self.find(names) >= 0 else [name.strip() for name in names.split(",")]
        chosen = np.zeros(len(self), bool)
        for name in filter(None, names):
            if name == "all" and name not in self.positions:
                chosen[:] = True
            else:
                chosen[self.index(name)] = True
        return chosen

    def names_of(self, chosen: np.ndarray) -> list[str]:
        """Return the names of the classes that `(K,)` booleans mark."""
        return [self.names[label] for label in np.flatnonzero(chosen)]

    def select(self, kept: np.ndarray) -> "Classes":
        """Return the classes that `(K,)` booleans mark. Each one's parents are its nearest ancestors that remain."""
        index = np.flatnonzero(kept).tolist()
        columns: tuple[Any, ...] = self.names, self.ids, self.frequency
        names, ids, frequency = (tuple(column[k] for k in index if column) for column in columns)
        above = self.nearest(self.ancestors[index] & kept)[:, index]
        parents = tuple(tuple(np.flatnonzero(row).tolist()) for row in above) if above.any() else ()
        return Classes(names, ids, parents, frequency)

    def nearest(self, marked: np.ndarray) -> np.ndarray:
        """Return `(N, K)` booleans without the classes that lie above another of their row, which implies them."""
        return np.array([row & ~self.ancestors[row].any(0) for row in marked], bool).reshape(marked.shape)

    def implied_by(self, labels: np.ndarray) -> np.ndarray:
        """Return `(K,)` booleans: the classes that an index or a mask chooses, and their ancestors."""
        chosen = np.zeros(len(self), bool)
        chosen[labels] = True
        return chosen | self.ancestors[chosen].any(0) if self.parents else chosen

    def lookalikes(self) -> list[list[str]]:
        """Return the groups of names that differ only by case or spacing, as `Hard hat` and `hard_hat` do."""
        groups: dict[str, list[str]] = {}
        for name in self.names:
            groups.setdefault(re.sub(r"[\s_-]", "", unicodedata.normalize("NFKC", name).casefold()), []).append(name)
        return [names for names in groups.values() if len(names) > 1]

    @cached_property
    def ancestors(self) -> np.ndarray:
        """`(K, K)` booleans: `[c, a]` says that `a` lies above `c`, along any path."""
        above = np.zeros((len(self), len(self)), bool)
        depth = np.zeros(len(self), int)
        try:
            order = list(TopologicalSorter(dict(enumerate(self.parents))).static_order())
        except CycleError as error:
            cycle = " > ".join(self.names[index] for index in error.args[1])
            raise InputError(f"The class hierarchy has a cycle: {cycle}. Remove one of these links.") from None
        for child in order:
            for parent in self.parents[child]:
                above[child] |= above[parent]
                above[child, parent] = True
                depth[child] = max(depth[child], depth[parent] + 1)
            if depth[child] > MAX_HIERARCHY_DEPTH:
                raise InputError(
                    f"Class {self.names[child]!r} lies deeper than {MAX_HIERARCHY_DEPTH} levels, the limit."
                )
        return above

    @property
    def implied(self) -> np.ndarray:
        """`(K, K)` booleans: row `c` marks `c` and its ancestors."""
        return self.ancestors | np.eye(len(self), dtype=bool)
