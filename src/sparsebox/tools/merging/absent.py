"""`--absent`: the user's word that classes which a source never boxes do not occur in it."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from sparsebox.data import Coverage, Dataset, State
from sparsebox.errors import InputError, listing
from sparsebox.tools.merging.inputs import Input


def with_absent(parts: dict[str, Dataset], inputs: Sequence[Input]) -> dict[str, Dataset]:
    """Return the sources, which are under the united classes, with the classes absent that each one's input names."""
    renamed = {old: new for item in inputs for old, new in zip(item.dataset.classes.names, item.renamed, strict=True)}
    result = dict(parts)
    for item in inputs:
        for entry in item.absent:
            part = result[item.name]
            classes, present = part.classes, _present(part)
            lacking = (part.coverage == Coverage.UNANNOTATED).all(0) & ~present
            if entry.text.strip().lower() == "all" and classes.find(entry.text) < 0:
                # A source that boxes every Person may well show a Man.
                chosen = lacking & ~classes.ancestors[:, np.unique(part.boxes.label)].any(1)
            else:
                chosen = _named(part, entry.text, renamed, list(parts))
                chosen |= classes.ancestors[:, chosen].any(1)
                if not entry.scoped:
                    chosen &= lacking
                elif names := listing(classes.names_of(chosen & present)):
                    raise InputError(f"--absent: the labels of {item.name} show {names}. Leave that class out.")
            result[item.name] = _absent(part, chosen)
    return result


def declared_absent(dataset: Dataset) -> np.ndarray:
    """Return `(sources, K)` booleans: where the merge that made a dataset recorded a class as absent throughout."""
    absent = np.zeros(dataset.coverage.shape, bool)
    for step in (step for step in dataset.history if step.get("step") == "merge"):
        for name, described in step["sources"].items():
            sources = [source.name == name or source.name.startswith(f"{name}/") for source in dataset.sources]
            names = [key for key, entry in described["classes"].items() if entry["labels"] == "absent"]
            absent |= np.outer(sources, np.isin(dataset.classes.names, names))
    return absent


def _present(part: Dataset) -> np.ndarray:
    """Return `(K,)` booleans: the classes that a box, a deleted box or an image-level label shows."""
    positive = part.labels.label[np.isin(part.labels.state, (State.PARTIAL, State.COMPLETE))]
    return part.classes.implied_by(np.unique(np.concatenate([part.boxes.label, part.withheld.label, positive])))


def _named(part: Dataset, text: str, renamed: dict[str, str], sources: list[str]) -> np.ndarray:
    """Return `(K,)` booleans for `a,b`. A class goes by its old or its new name."""
    classes = part.classes
    names = [text] if text in renamed or classes.find(text) >= 0 else [name.strip() for name in text.split(",")]
    try:
        chosen = classes.mask(name if classes.find(name) >= 0 else renamed.get(name, name) for name in names)
    except InputError as error:
        source, colon, _ = text.partition(":")
        cause = f"There is no source {source!r}. Choose from: {listing(sources)}." if colon else error
        raise InputError(f"--absent: {cause}") from None
    if not chosen.any():
        raise InputError("--absent names no class. Write SOURCE:CLASSES, as in `--absent street:cat,dog` or `1:all`.")
    return chosen


def _absent(part: Dataset, chosen: np.ndarray) -> Dataset:
    coverage = np.where(chosen, np.uint8(Coverage.EXHAUSTIVE), part.coverage)
    sources = tuple(replace(source, coverage=row) for source, row in zip(part.sources, coverage, strict=True))
    return replace(part, labels=part.labels[~chosen[part.labels.label]], sources=sources)
