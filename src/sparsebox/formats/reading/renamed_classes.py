"""Recognising the classes of a converted dataset after its user has edited them."""

from pathlib import Path

import numpy as np

from sparsebox.data import Classes
from sparsebox.data.problems import Problems
from sparsebox.errors import InputError, listing


def follow_classes(
    recorded: list[str], classes: Classes, emptied: set[str], format: str, path: Path, problems: Problems
) -> np.ndarray:
    """Return where each recorded class is now, or -1. Refuse edits after which that is a guess.

    Args:
        emptied: Classes that had boxes, and are still listed without any, as when only VOC's XML files were edited.
        path: The file of recorded states.
    """
    index = np.array([classes.find(name) for name in recorded], int)
    new = np.setdiff1d(np.arange(len(classes)), index)
    gone = np.flatnonzero((index < 0) | np.array([name in emptied for name in recorded], bool))
    remedy = (
        "Restore the names, and change them with `sparsebox merge --rename`. Or remove this file, and declare the "
        "missing labels with --incomplete."
    )
    shifted = (index >= 0) & (index != np.arange(len(index)))
    if format == "yolo" and shifted.any() and not len(new) and len(index) == len(classes):
        # The label files may have been renumbered to match, or not.
        names = listing(recorded[k] for k in np.flatnonzero(shifted))
        raise InputError(f"{path} holds the label states of {names}, which have changed places since. {remedy}")
    if not len(new) or not len(gone):
        return index
    old_names, new_names = listing(recorded[k] for k in gone), listing(classes.names[k] for k in new)
    ordered, single = format != "openimages", len(gone) == len(new) == 1
    if (not shifted.any() and (single or np.array_equal(gone, new))) if ordered else single:
        index[gone] = new
        message = f"The label states of {old_names} now hold for {new_names}, as these took their place."
        problems.add("repair", "renamed-class", path, "", message)
    elif ordered:  # Open Images takes no class for absent without a label
        raise InputError(
            f"{path} holds the label states of {old_names}, but the data now has {new_names} instead. {remedy}"
        )
    return index
