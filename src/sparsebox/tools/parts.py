"""`parts`: how often the boxes of one class lie inside those of another (the paper's Equation 2 and Table 1)."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, NamedTuple, Unpack

import numpy as np

from sparsebox.boxes import aiou
from sparsebox.data import Boxes, Classes, Dataset, Labels
from sparsebox.data.hierarchy import copies
from sparsebox.display import Displayed
from sparsebox.errors import InputError
from sparsebox.files import PathLike, new_file, refuse_existing
from sparsebox.formats.load import Data, Reading, load
from sparsebox.tools.parts_map import PartsMap, parts_text

TAU = 0.8  # the paper gives no value
MIN_INCLUDED = 0.75  # with 95% confidence; the lowest of the paper's own pairs is 0.79
MAX_REVERSE = 0.5  # classes that lie inside each other are two names for one thing
_PAIRS_AT_ONCE = 2**16  # as many as fit a core's cache


class Pair(NamedTuple):
    """The statistics of a subject and a part.

    Attributes:
        included: The share of `boxes` that lie inside a box of the subject.
        co_occur: The share of the images with the subject that have the part too.
        boxes: The part's boxes in `images`.
        images: The images that have both.
        proposed: Whether the proposed parts map has this pair.
    """

    subject: str
    part: str
    included: float
    co_occur: float
    boxes: int
    images: int
    proposed: bool


@dataclass(frozen=True, eq=False, repr=False)
class Relations(Displayed):
    """Counts for each pair of classes, `[subject, part]`.

    Attributes:
        inside: `(K, K)` the part's boxes that lie inside a box of the subject.
        boxes: `(K, K)` the part's boxes in images with the subject.
        images: `(K, K)` the images with both.
        subject_images: `(K,)` the images with the subject.
    """

    classes: Classes
    tau: float
    inside: np.ndarray
    boxes: np.ndarray
    images: np.ndarray
    subject_images: np.ndarray

    def __repr__(self) -> str:
        return f"Relations({len(self.pairs):,} pairs, {sum(pair.proposed for pair in self.pairs):,} proposed)"

    @cached_property
    def pairs(self) -> list[Pair]:
        """Every pair that shares an image, by subject and then by falling `included`."""
        ancestors, names = self.classes.ancestors, self.classes.names
        subject, part = np.nonzero(self.images)
        unrelated = (subject != part) & ~ancestors[subject, part] & ~ancestors[part, subject]
        subject, part = subject[unrelated], part[unrelated]
        boxes, images = self.boxes[subject, part], self.images[subject, part]
        included = self.inside[subject, part] / boxes
        reverse = self.inside[part, subject] / self.boxes[part, subject].clip(min=1)
        # The boxes of one image are not independent, so the interval counts images.
        proposed = (_lower_bound(included, images) >= MIN_INCLUDED) & (reverse < MAX_REVERSE)
        columns = subject, part, included, images / self.subject_images[subject], boxes, images, proposed
        order = np.lexsort((-included, subject))
        rows = zip(*(column[order].tolist() for column in columns), strict=True)
        return [Pair(names[s], names[p], *figures) for s, p, *figures in rows]

    @property
    def proposal(self) -> PartsMap:
        """The proposed parts map."""
        found: PartsMap = {}
        for pair in self.pairs:
            if pair.proposed:
                found.setdefault(pair.subject, []).append(pair.part)
        return found

    def as_yaml(self) -> str:
        """Return the proposal as a file to edit, with each pair's figures beside it."""
        notes = {
            (pair.subject, pair.part): f"included {pair.included:.0%} of {pair.boxes:,}, co-occur {pair.co_occur:.1%}"
            for pair in self.pairs
            if pair.proposed
        }
        return parts_text(self.proposal, notes)

    def to_json(self) -> dict[str, Any]:
        """Return the document that `parts --json` prints."""
        return {"tau": self.tau, "pairs": [pair._asdict() for pair in self.pairs], "proposal": self.proposal}


def parts(
    data: Data, *, out: PathLike | None = None, split: str | None = None, tau: float = TAU, **reading: Unpack[Reading]
) -> Relations:
    """Measure which classes lie inside which, and propose a parts map.

    Args:
        out: A new YAML file for the proposal, which `train` takes as `parts`.
        split: Only this split; by default every image, once.
        tau: A box is inside another when more than this share of it is.
    """
    if not 0 <= tau < 1:
        raise InputError(f"--tau is a share of a box, at least 0 and below 1, not {tau}. For 80%, give 0.8.")
    if out is not None:
        refuse_existing(Path(out))
    relations = _count(load(data, split, **reading), tau)
    if out is not None:
        with new_file(Path(out)) as draft:
            draft.write_text(relations.as_yaml(), encoding="utf-8")
    return relations


def _count(dataset: Dataset, tau: float) -> Relations:
    """With a hierarchy, a subject's box also stands for its ancestors: a hat on a Man is a hat on a Person."""
    boxes, classes = dataset.boxes, dataset.classes
    inside, totals, images = (np.zeros((len(classes),) * 2, np.int64) for _ in range(3))
    subject_images = np.zeros(len(classes), np.int64)

    def subjects(owner: np.ndarray, label: np.ndarray) -> tuple[np.ndarray, ...]:
        """Return each distinct pair of an owner and a class."""
        if classes.parents:
            widened = copies(Labels(owner, label, np.zeros(len(owner))), classes.implied)
            owner, label = widened.image, widened.label
        cells = np.sort(dataset.cells(owner, label))
        return np.divmod(cells[np.diff(cells, prepend=-1) != 0], len(classes))

    for rows in _equally_full(boxes):
        corners, labels = boxes.xyxy[rows], boxes.label[rows]  # (G, n, 4), (G, n)
        for span in np.array_split(np.arange(rows.shape[1]), -(-rows.size * rows.shape[1] // _PAIRS_AT_ONCE)):
            image, part, subject = np.nonzero(aiou(corners[:, span], corners) > tau)
            box, label = subjects(image * rows.shape[1] + span[part], labels[image, subject])
            np.add.at(inside, (label, labels.ravel()[box]), 1)

        owner = np.arange(len(rows)).repeat(rows.shape[1])
        image, subject = subjects(owner, labels.ravel())
        np.add.at(subject_images, subject, 1)
        ordered = np.sort(labels)[image]  # (subjects of all images, n)
        np.add.at(totals, (subject[:, None], ordered), 1)
        np.add.at(images, (subject[:, None], ordered), np.diff(ordered, prepend=-1) != 0)
    return Relations(classes, tau, inside, totals, images, subject_images)


def _equally_full(boxes: Boxes) -> Iterator[np.ndarray]:
    """Yield `(G, n)` rows of `boxes`: those of some images that have `n` each, and so need no padding."""
    counts = np.bincount(boxes.image)
    starts = counts.cumsum() - counts
    for count in np.unique(counts[counts > 0]).tolist():
        first, most = starts[counts == count], max(1, _PAIRS_AT_ONCE // count**2)
        for at in range(0, len(first), most):
            yield first[at : at + most, None] + np.arange(count)


def _lower_bound(share: np.ndarray, trials: np.ndarray, z: float = 1.96) -> np.ndarray:
    """Return the lower end of Wilson's interval."""
    return (share * trials + z**2 / 2 - z * np.sqrt(share * (1 - share) * trials + z**2 / 4)) / (trials + z**2)
