"""Making names unique."""

from collections import Counter
from collections.abc import Iterable, Sequence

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
