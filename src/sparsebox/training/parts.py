"""The parts map: which classes are parts or possessions of which subjects."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from sparsebox.data import Classes
from sparsebox.errors import InputError, unknown
from sparsebox.files import read_yaml

_EXAMPLE = "Write one subject on each line, such as `person: [helmet, vest]`."


def read_parts(given: Any, folder: Path) -> dict[str, list[str]]:
    """Return a parts map from a mapping, or from the path of a YAML file that starts at `folder`."""
    origin = "The parts map"
    if not given:
        return {}
    if isinstance(given, str | os.PathLike):
        origin, given = str(folder / given), read_yaml(folder / given)
    if not isinstance(given, Mapping) or not given:
        raise InputError(f"{origin} names no subjects. {_EXAMPLE}")
    parts = {}
    for subject, names in given.items():
        names = names.split(",") if isinstance(names, str) else names
        if not isinstance(names, list | tuple) or not all(isinstance(name, str) for name in names):
            raise InputError(f"{origin}: the parts of {subject!r} are not a list of class names. {_EXAMPLE}")
        parts[str(subject).strip()] = [name.strip() for name in names if name.strip()]
    return parts


def parts_matrix(parts: Mapping[str, list[str]], classes: Classes) -> np.ndarray:
    """Return `(K, K)` booleans, `[subject, part]`. A subject's parts apply to its subclasses too."""
    matrix = np.zeros((len(classes), len(classes)), bool)
    for subject, names in parts.items():
        for name in (subject, *names):
            if name not in classes.positions:
                raise InputError(f"The parts map does not fit the data. {unknown('class', name, classes.names)}")
        kinds = classes.ancestors[:, classes.index(subject)].copy()
        kinds[classes.index(subject)] = True
        matrix[np.ix_(np.flatnonzero(kinds), np.array([classes.index(name) for name in names], int))] = True
    return matrix
