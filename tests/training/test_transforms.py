import numpy as np
import torch
from hypothesis import given
from hypothesis import strategies as st

from sparsebox.boxes import area
from sparsebox.data import Coverage, State
from sparsebox.sampling import Extra, Federated
from sparsebox.training import Example
from sparsebox.training.batches.loader import targets_of
from sparsebox.training.batches.transforms import cropped, mirrored, mosaic, pasted

CLASSES = 4
SEEDS = st.integers(0, 10**6)


def example(random, height=40, width=60):
    """Each class that is present has one box, in a stripe of its own, painted in the colour `label + 1`."""
    states = torch.tensor(random.integers(4, size=CLASSES), dtype=torch.uint8)
    labels = ((states == State.PARTIAL) | (states == State.COMPLETE)).nonzero()[:, 0]
    image, boxes, stripe = torch.zeros(height, width, 3, dtype=torch.uint8), [], width // CLASSES
    for label in labels.tolist():
        top, bottom = sorted(random.choice(height + 1, 2, replace=False).tolist())
        boxes.append([label * stripe, top, (label + 1) * stripe, bottom])
        image[top:bottom, label * stripe : (label + 1) * stripe] = label + 1
    boxes, flags = torch.tensor(boxes).float().view(-1, 4), torch.zeros(len(labels), dtype=torch.bool)
    coverage = torch.tensor(random.integers(1, 4, size=CLASSES), dtype=torch.uint8)
    return Example(image.permute(2, 0, 1), boxes, labels, states, flags, coverage, Extra(boxes, labels, ~flags))


def window(random, whole):
    corner = [int(random.integers(side - 4)) for side in whole.image.shape[:0:-1]]
    return cropped(whole, corner, random.integers(4, 60, 2).tolist())


def joined(seed):
    random = np.random.default_rng(seed)
    first, second = example(random), window(random, example(random, 20, 28))
    if random.random() < 0.5:
        return first, second, mosaic(window(random, first), mirrored(second))
    return first, second, pasted(first, second, random.integers(20, size=2).tolist())


@given(SEEDS)
def test_an_unverified_class_never_becomes_a_negative(seed):
    first, second, both = joined(seed)
    unverified = (first.states < State.ABSENT) | (second.states < State.ABSENT)
    assert (both.states < State.ABSENT).equal(unverified)
    assert window(np.random.default_rng(seed), both).states.equal(both.states)
    assert (both.states[both.labels] != State.ABSENT).all()
    for rule in Federated(), Federated([Coverage.IMAGE_LABELS]):
        before, other, after = (rule(None, targets_of([own])) for own in (first, second, both))
        assert after.equal(before * other)


@given(SEEDS)
def test_every_visible_object_stays_under_a_box_of_its_class(seed):
    both = joined(seed)[2]
    for label in range(CLASSES):
        unboxed = both.image[0] == label + 1
        for x1, y1, x2, y2 in both.boxes[both.labels == label].long().tolist():
            assert (both.image[0, y1:y2, x1:x2] == label + 1).any()
            unboxed[y1:y2, x1:x2] = False
        assert not unboxed.any()
    assert both.extra.boxes.equal(both.boxes) and both.extra.positive.equal(~both.regions)


@given(SEEDS)
def test_a_crop_keeps_tight_boxes_and_ignores_slivers(seed):
    random = np.random.default_rng(seed)
    whole = example(random)
    part = window(random, whole)
    for box, label, region in zip(part.boxes, part.labels, part.regions, strict=True):
        pixels = (part.image[0] == label + 1).sum()
        assert area(box) == pixels
        assert region == (pixels / (whole.image[0] == label + 1).sum() < 0.3)
