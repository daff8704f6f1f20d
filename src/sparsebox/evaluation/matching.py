"""The one matcher.

A protocol asks for a matching at every overlap threshold and in every range of areas. Each such pair is a *lane*, one
bit of an integer (`area * T + threshold`), so a single pass over the ranked detections makes all the matchings.
Shape letters: D detections, M true boxes, K classes, A area ranges, T thresholds.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import pyarrow.compute as pc

from sparsebox.boxes import side
from sparsebox.data import Coverage, Dataset, State
from sparsebox.data.detections import ScoredBoxes
from sparsebox.evaluation.compiled import blocks, in_parallel, kernel
from sparsebox.evaluation.protocols import Protocol, Role
from sparsebox.evaluation.ranking import group, rank

_side = kernel(side)


@dataclass(frozen=True, eq=False)
class Matches:
    """What became of each detection. The `(D,)` arrays are in rank order: by class, then by falling score.

    Attributes:
        thresholds: The protocol's thresholds, and then 0.5 if they lack it.
        starts: `(K + 1,)` where each class's detections begin.
        row: Each detection's row in `found`.
        hit: The lanes in which it is a true positive.
        miss: The lanes in which it is a false positive. In any other lane it is neither.
        depth: How many better detections of its class its image has.
        unjudged: The lanes in which it would be a false positive, if its class were verified in its image.
        counted: `(M, A)` whether each true box is one to be found.
        counts: `(K, A)` how many of those each class has.
        found_at: `(M,)` the score of the detection that hit each true box in the first lane, or -inf.
        cut: How many detections the protocol's limit for each image removed.
    """

    protocol: Protocol
    truth: Dataset
    found: ScoredBoxes
    thresholds: tuple[float, ...]
    starts: np.ndarray
    row: np.ndarray
    image: np.ndarray
    score: np.ndarray
    hit: np.ndarray
    miss: np.ndarray
    depth: np.ndarray
    unjudged: np.ndarray
    counted: np.ndarray
    counts: np.ndarray
    found_at: np.ndarray
    cut: int

    def stops(self, score: float) -> np.ndarray:
        """Return `(K,)` where each class's detections above a score end."""
        return self.starts[:-1] + self.per_class(self.score > score)

    def per_class(self, values: np.ndarray) -> np.ndarray:
        """Return each class's sum of `(D,)` whole numbers."""
        sums, filled = np.zeros(len(self.counts), np.int64), np.flatnonzero(np.diff(self.starts))
        sums[filled] = np.add.reduceat(values, self.starts[filled], dtype=np.int64)
        return sums


class _Rules(NamedTuple):
    thresholds: np.ndarray
    areas: np.ndarray
    fallback: bool
    margin: float
    cell_limit: int
    images: int


class _Truth(NamedTuple):
    """True boxes by class, then image, then file order. `taken` and `found_at` are written."""

    starts: np.ndarray
    image: np.ndarray
    xyxy: np.ndarray
    role: np.ndarray
    counted: np.ndarray
    taken: np.ndarray
    found_at: np.ndarray


class _Ranked(NamedTuple):
    """The detections of a run of classes. The last four arrays are written."""

    starts: np.ndarray
    image: np.ndarray
    xyxy: np.ndarray
    score: np.ndarray
    verified: np.ndarray
    hit: np.ndarray
    miss: np.ndarray
    depth: np.ndarray
    unjudged: np.ndarray


def match(truth: Dataset, found: ScoredBoxes, protocol: Protocol, min_score: float | None = None) -> Matches:
    """Match detections whose `image` and `label` index the truth's. A label of -1 is a class that the truth lacks."""
    classes, boxes = len(truth.classes), truth.boxes
    thresholds = protocol.thresholds + (() if 0.5 in protocol.thresholds else (0.5,))
    rules = _Rules(
        np.minimum(thresholds, 1 - 1e-10),  # as in COCO: rounding must not keep equal boxes apart
        np.array(protocol.areas),
        protocol.fallback,
        protocol.margin,
        protocol.cell_limit,
        len(truth),
    )
    role, counted = _roles(truth, protocol)
    lanes = counted @ (np.uint64(2 ** len(thresholds) - 1) << np.arange(counted.shape[1], dtype="u8") * len(thresholds))
    order, truth_starts = group(boxes.label, classes)
    targets = _Truth(
        truth_starts,
        boxes.image[order],
        boxes.xyxy.take(order, axis=0),
        role[order],
        lanes[order],
        np.zeros(len(boxes), np.uint64),
        np.full(len(boxes), -np.inf),
    )

    label, cut = _labels_that_count(found, protocol, classes, len(truth), min_score)
    verified = _verified(truth, found.image, label)
    row, starts, score = _rank(truth, found, label, protocol)
    image, depth = np.empty((2, len(row)), np.int32)
    hit, miss = np.empty((2, len(row)), np.uint64)
    unjudged = np.zeros(len(row), np.uint64)

    def work(run: tuple[int, int]) -> None:
        first, last = run
        span = slice(starts[first], starts[last])
        rows = row[span]
        image[span] = found.image.take(rows)
        ranked = _Ranked(
            starts[first : last + 1] - starts[first],
            image[span],
            found.xyxy.take(rows, axis=0),
            score[span],
            verified.take(rows),
            hit[span],
            miss[span],
            depth[span],
            unjudged[span],
        )
        _match(ranked, targets._replace(starts=truth_starts[first : last + 1]), rules)

    in_parallel(work, blocks(starts))
    found_at = np.empty(len(boxes))
    found_at[order] = targets.found_at
    counts = np.stack([np.bincount(boxes.label[wanted], minlength=classes) for wanted in counted.T], axis=1)
    return Matches(
        protocol, truth, found, thresholds, starts, row, image, score, hit, miss, depth, unjudged, counted, counts,
        found_at, cut,
    )  # fmt: skip


def _roles(truth: Dataset, protocol: Protocol) -> tuple[np.ndarray, np.ndarray]:
    """Return each true box's role, and in which area ranges it is counted."""
    boxes = truth.boxes
    role = np.zeros(len(boxes), np.uint8)
    for flag, given in protocol.roles:
        role[getattr(boxes, flag)] = given
    area, (low, high) = boxes.area, np.array(protocol.areas).T
    if len(protocol.areas) == 1:
        area = np.zeros(len(boxes))
    elif np.isnan(area).any():
        area = np.where(np.isnan(area), side(boxes.xyxy[:, :2], boxes.xyxy[:, 2:]).prod(1), area)
    wanted = (role == Role.ORDINARY.value) | (role == Role.GROUP.value)
    return role, (wanted & (area >= low[:, None]) & (area <= high[:, None])).T


def _labels_that_count(
    found: ScoredBoxes, protocol: Protocol, classes: int, images: int, min_score: float | None
) -> tuple[np.ndarray, int]:
    """Return the labels, with `classes` for those that take no part in matching, and how many the image limit cut."""
    skipped, cut = found.label < 0, 0
    floor = max(protocol.score_floor, -np.inf if min_score is None else min_score)
    if floor > -np.inf:
        skipped |= found.score <= floor
    if protocol.drops_empty:
        skipped |= (found.xyxy[:, 2] <= found.xyxy[:, 0]) | (found.xyxy[:, 3] <= found.xyxy[:, 1])
    if protocol.image_limit and np.bincount(found.image).max(initial=0) > protocol.image_limit:
        order, starts, _ = rank(found.image, found.score, images)
        beyond = order[np.arange(len(order)) - np.repeat(starts[:-1], np.diff(starts)) >= protocol.image_limit]
        cut, skipped[beyond] = int((~skipped[beyond]).sum()), True
    return np.where(skipped, np.int32(classes), found.label) if skipped.any() else found.label, cut


def _verified(truth: Dataset, image: np.ndarray, label: np.ndarray) -> np.ndarray:
    """Return whether each detection's class is verified in its image. Only doubtful classes are looked up."""
    doubtful = np.append((truth.coverage != Coverage.EXHAUSTIVE.value).any(0), False)
    doubtful[truth.labels.label] = True
    verified = np.ones(len(label), bool)
    if doubtful.any():
        rows = np.flatnonzero(doubtful.take(label))
        verified[rows] = truth.states_at(image[rows], label[rows]) >= State.ABSENT.value
    return verified


def _rank(
    truth: Dataset, found: ScoredBoxes, label: np.ndarray, protocol: Protocol
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the rows that count in rank order, where each class starts, and the scores."""
    classes, before = len(truth.classes), None
    if protocol.fallback:
        place = pc.rank(truth.images.id).to_numpy().astype(np.int32).take(found.image)
        if (place[1:] < place[:-1]).any():
            before, _ = group(place, len(truth) + 1)
    if before is None:
        row, starts, score = rank(label, found.score, classes + 1)
    else:
        row, starts, score = rank(label.take(before), found.score.take(before), classes + 1)
        row = before.take(row)
    return row[: starts[classes]], starts[:-1], score[: starts[classes]]


@kernel
def own_area(xyxy: np.ndarray, row: int, margin: float) -> float:
    """Return the area of one box."""
    return (_side(xyxy[row, 0], xyxy[row, 2]) + margin) * (_side(xyxy[row, 1], xyxy[row, 3]) + margin)


@kernel
def shared_area(a: np.ndarray, row: int, b: np.ndarray, other: int, margin: float) -> float:
    """Return the area that two boxes share."""
    width = min(a[row, 2], b[other, 2]) - max(a[row, 0], b[other, 0]) + margin
    height = min(a[row, 3], b[other, 3]) - max(a[row, 1], b[other, 1]) + margin
    return max(width, 0.0) * max(height, 0.0)


@kernel
def _match(ranked: _Ranked, truth: _Truth, rules: _Rules) -> None:
    none, one, margin = np.uint64(0), np.uint64(1), rules.margin
    steps = len(rules.thresholds)
    first_range = (one << np.uint64(steps)) - one
    every_range = none  # times a mask of thresholds, this repeats the mask for every area range
    for span in range(len(rules.areas)):
        every_range |= one << np.uint64(span * steps)
    lowest = 1.0
    for threshold in rules.thresholds:
        lowest = min(lowest, threshold)

    # For each image: the class that the entry is about, its first true box, its last + 1, and its detections so far.
    cells = np.empty((rules.images, 4), np.int32)
    for image in range(rules.images):
        cells[image, 0] = -1
    near = np.empty(truth.starts[-1] - truth.starts[0], np.int64)
    overlaps, areas = np.empty(len(near)), np.empty(len(near))
    base = truth.starts[0]
    for box in range(base, truth.starts[-1]):
        areas[box - base] = own_area(truth.xyxy, box, margin)

    for label in range(len(ranked.starts) - 1):
        for box in range(truth.starts[label], truth.starts[label + 1]):
            image = truth.image[box]
            if cells[image, 0] != label:
                cells[image, 0], cells[image, 1], cells[image, 3] = label, box, 0
            cells[image, 2] = box + 1

        for at in range(ranked.starts[label], ranked.starts[label + 1]):
            image = ranked.image[at]
            if cells[image, 0] != label:
                cells[image, 0], cells[image, 1], cells[image, 2], cells[image, 3] = label, 0, 0, 0
            ranked.depth[at], ranked.hit[at], ranked.miss[at] = cells[image, 3], none, none
            cells[image, 3] += 1
            if ranked.depth[at] >= rules.cell_limit:
                continue
            area = own_area(ranked.xyxy, at, margin)

            # The boxes that overlap enough, best first.
            count = 0
            for box in range(cells[image, 1], cells[image, 2]):
                shared = shared_area(ranked.xyxy, at, truth.xyxy, box, margin)
                if not shared:
                    continue
                overlap = shared / (area if truth.role[box] >= Role.REGION else area + areas[box - base] - shared)
                if overlap >= lowest:
                    place = count
                    while place and (
                        overlap > overlaps[place - 1] or (rules.fallback and overlap == overlaps[place - 1])
                    ):
                        near[place], overlaps[place] = near[place - 1], overlaps[place - 1]
                        place -= 1
                    near[place], overlaps[place] = box, overlap
                    count += 1

            # First the boxes that must be found one by one, then those that excuse a detection.
            unmatched = first_range * every_range
            for turn in range(2 if count else 0):
                for place in range(count):
                    box, reached = near[place], none
                    role, counted = truth.role[box], truth.counted[box]
                    for step in range(steps):
                        reached |= np.uint64(overlaps[place] >= rules.thresholds[step]) << np.uint64(step)
                    lanes = unmatched & reached * every_range
                    if rules.fallback:
                        lanes &= ~counted if turn else counted
                    elif (role >= Role.REGION) != (turn == 1):
                        continue
                    fresh = lanes & ~truth.taken[box]
                    unmatched &= ~(lanes if role >= Role.DIFFICULT else fresh)
                    if role != Role.GROUP or ranked.score[at] > 0:  # as in the Open Images reference
                        truth.taken[box] |= fresh
                        ranked.hit[at] |= fresh & counted
                        if fresh & counted & one:
                            truth.found_at[box] = ranked.score[at]
                    if not rules.fallback:
                        break

            fits = none
            for span in range(len(rules.areas)):
                inside = (area >= rules.areas[span, 0]) & (area <= rules.areas[span, 1])
                fits |= np.uint64(inside) << np.uint64(span * steps)
            if ranked.verified[at]:
                ranked.miss[at] = unmatched & fits * first_range
            else:
                ranked.unjudged[at] = unmatched & fits * first_range
