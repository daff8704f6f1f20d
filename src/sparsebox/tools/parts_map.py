"""The parts map: which classes are parts or possessions of which subjects."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from sparsebox.data import Classes
from sparsebox.errors import InputError, unknown
from sparsebox.files import read_yaml

PartsMap = dict[str, list[str]]
OPEN_IMAGES = "open-images"
_EXAMPLE = "Write one subject on each line, such as `person: [helmet, vest]`."


def read_parts(given: Any, folder: Path) -> PartsMap | str:
    """Return a parts map from a mapping or a YAML file whose path starts at `folder`. `open-images` stays a name."""
    origin = "The parts map"
    if not given:
        return {}
    if given == OPEN_IMAGES:
        return OPEN_IMAGES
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


def parts_text(parts: PartsMap, notes: Mapping[tuple[str, str], str]) -> str:
    """Return YAML with a line for each part, and its note as a comment."""
    lines = ["# Each subject, and the parts that lie inside its boxes. Delete or add lines as you see fit."]
    for subject, names in parts.items():
        lines.append(f"{_scalar(subject)}:")
        lines += [f"  - {_scalar(name)}  # {notes[subject, name]}" for name in names]
    return "\n".join([*lines, "" if parts else "{}\n"])


def _scalar(name: str) -> str:
    """Return a name on one line, in quotes if it needs them."""
    style = None if name.isprintable() else '"'
    return yaml.safe_dump([name], allow_unicode=True, default_style=style, width=2**30)[2:-1]


def open_images_parts(classes: Classes) -> PartsMap:
    """Return those of the paper's pairs whose classes are here, known by their MID or else by their name."""
    known = {name.casefold(): name for name in classes.names} | dict(zip(classes.ids, classes.names, strict=True))

    def present(wanted: dict[str, str]) -> list[str]:
        names = (known.get(mid) or known.get(name.casefold()) for mid, name in wanted.items())
        return [name for name in names if name]

    parts: PartsMap = {}
    for group in read_yaml(Path(__file__).with_name("open_images_parts.yaml")):
        if names := present(group["parts"]):
            parts |= dict.fromkeys(present(group["subjects"]), names)
    if not parts:
        raise InputError(
            "None of the paper's pairs, such as Person and Human hand, is among this data's classes. "
            "Leave out --parts to use a proposal, or give a file."
        )
    return {subject: list(names) for subject, names in parts.items()}


def parts_matrix(parts: Mapping[str, list[str]], classes: Classes) -> np.ndarray:
    """Return `(K, K)` booleans, `[subject, part]`. A subject's parts apply to its subclasses too."""
    matrix, implied = np.zeros((len(classes), len(classes)), bool), classes.implied
    for subject, names in parts.items():
        for name in (subject, *names):
            if classes.find(name) < 0:
                raise InputError(f"The parts map does not fit the data. {unknown('class', name, classes.names)}")
        kinds = implied[:, classes.index(subject)]
        matrix[np.ix_(np.flatnonzero(kinds), np.array([classes.index(name) for name in names], int))] = True
    return matrix
