"""Making names unique."""

import os
from collections import Counter
from collections.abc import Iterable, Sequence
from pathlib import Path

from sparsebox.data.classes import clean_name


def unique_names(names: Sequence[str], ids: Iterable[object]) -> tuple[str, ...]:
    """Return clean names, with the id added to each that several classes share."""
    names = list(map(clean_name, names))
    counts = Counter(names)
    return tuple(name if counts[name] == 1 else f"{name} ({id})" for name, id in zip(names, ids, strict=True))


def distinct(names: Iterable[str]) -> list[str]:
    """Number the second and later uses of a name, whatever its letter case: `a`, `a-2`, `a-3`."""
    names = list(names)
    taken, uses, result = {name.lower() for name in names}, Counter[str](), []
    for name in names:
        key = name.lower()
        uses[key] += 1
        if uses[key] > 1:
            while f"{key}-{uses[key]}" in taken:
                uses[key] += 1
            name = f"{name}-{uses[key]}"
            taken.add(name.lower())
        result.append(name)
    return result


def short_names(paths: Sequence[Path]) -> list[str]:
    """Name files and folders by their stems or, where those repeat, by the parts in which their paths differ."""
    # Links are not followed, since a link's own name is the one that the user knows.
    paths = [Path(os.path.abspath(path)) for path in paths]  # noqa: PTH100
    routes = [(*path.parent.parts, path.name if path.is_dir() else path.stem) for path in paths]
    stems = [parts[-1] for parts in routes]
    if len(set(stems)) == len(stems):
        return stems
    shared = set.intersection(*map(set, routes))
    return ["/".join(part for part in parts if part not in shared) or parts[-1] for parts in routes]
