import gc
import sys
from collections import Counter
from dataclasses import replace

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from sparsebox import InputError, State
from sparsebox.data import Boxes, Classes, Coverage, Dataset, Images, Labels, Source
from sparsebox.training import DetectionDataset, DetectionLoader
from sparsebox.training.batches.sampler import BatchSampler


def bright_boxes(folder, boxes, sizes, classes=None, labels=None):
    """Black images with a white rectangle under each box."""
    for image, size in enumerate(sizes):
        pixels = np.zeros(size, np.uint8)
        for x1, y1, x2, y2 in boxes.xyxy[boxes.image == image].astype(int).clip(0):
            pixels[y1:y2, x1:x2] = 255
        Image.fromarray(pixels).save(folder / f"{image}.png")
    classes = classes or Classes.named("ab")
    images = Images(list(range(len(sizes))), [f"{image}.png" for image in range(len(sizes))], sizes)
    source = Source("test", "coco", folder, np.full(len(classes), Coverage.IMAGE_LABELS))
    return Dataset(classes, images, boxes, (source,), Labels.empty() if labels is None else labels)


@given(st.lists(st.tuples(*[st.integers(5, 3000)] * 2), min_size=1, max_size=40), st.integers(1, 6), st.integers(1, 4))
def test_an_epoch_shows_each_image_once_on_a_few_canvases(sizes, batch_size, most):
    plan = BatchSampler(np.array(sizes), batch_size, (100, 200), 300, most_canvases=most)
    orders = list(plan.orders(0, 2 * len(plan)))
    for epoch in (orders[: len(plan)], orders[len(plan) :]):
        assert sorted(np.concatenate([order.images for order in epoch])) == list(range(len(sizes)))
    assert len({order.canvas for order in orders}) <= most
    for order in orders:
        assert (order.sizes <= order.canvas).all() and not np.mod(order.canvas, 32).any()
        own = plan.sizes[order.images]
        assert np.abs(own * (order.sizes.max(1) / own.max(1))[:, None] - order.sizes).max() <= 2
    middle = len(plan) // 2
    for later, order in zip(plan.orders(middle, len(orders)), orders[middle:], strict=True):
        assert (later.images == order.images).all() and (later.sizes == order.sizes).all() and later.seed == order.seed


def test_the_papers_scale_jitter_survives_the_canvases():
    sizes = np.array([(480, 640), (427, 640), (640, 480), (500, 500)] * 1000)
    plan = BatchSampler(sizes, 16, (650, 1056), 1333, most_canvases=4, fill=True)
    orders = list(plan.orders(0, len(plan)))
    edges = np.concatenate([order.sizes.min(1) for order in orders])
    assert np.mean((edges >= 650) & (edges <= 1056)) > 0.99 and edges.max() > 1040 and np.mean(edges < 700) > 0.1
    assert (
        sum(order.sizes.prod(1).sum() for order in orders) / sum(16 * np.prod(order.canvas) for order in orders) > 0.75
    )


def test_boxes_follow_their_pixels_through_resizing_flips_and_padding(tmp_path):
    boxes = Boxes([0, 1], [0, 1], [[10, 20, 70, 50], [30, 100, 50, 180]])
    dataset = DetectionDataset(bright_boxes(tmp_path, boxes, [(80, 200), (200, 120), (64, 64)]))
    loader, lefts = DetectionLoader(dataset, 3, short_edge=(64, 160), long_edge=300), set()
    for _ in range(10):
        (batch,) = loader
        assert batch.images.is_contiguous(memory_format=torch.channels_last)
        for image, size, box, index in zip(
            batch.images, batch.sizes, batch.targets.boxes[:, 0], batch.indices, strict=True
        ):
            if index == 2:
                assert not box.any()
                continue
            rows, columns = (image[0] > 127).nonzero().T
            drawn = torch.stack([columns.min(), rows.min(), columns.max() + 1, rows.max() + 1])
            torch.testing.assert_close(drawn.float(), box, atol=1, rtol=0)
            lefts |= {round(float(box[0] / size[1]), 2)} if index == 0 else set()
    assert lefts == {0.05, 0.65}


def test_no_box_is_dropped_from_a_crowded_image(tmp_path):
    corners = np.random.default_rng(0).uniform(0, 60, (1500, 2))
    dataset = bright_boxes(tmp_path, Boxes([0] * 1500, [1] * 1500, np.hstack([corners, corners + 3])), [(64, 64)] * 2)
    (batch,) = DetectionLoader(DetectionDataset(dataset), 2, short_edge=(32, 32), box_step=32)
    assert batch.targets.labels.shape == (2, 1504) and sorted((batch.targets.labels >= 0).sum(1).tolist()) == [0, 1500]


def test_boxes_without_area_are_dropped_and_named(tmp_path, caplog):
    boxes = Boxes([0] * 3, [0, 0, 1], [[10, 10, 10, 30], [50, -5, 90, 20], [70, 0, 90, 20]], crowd=[False, True, False])
    example = DetectionDataset(bright_boxes(tmp_path, boxes, [(40, 60)]))[0]
    assert example.boxes.tolist() == [[50, 0, 60, 20]] and example.regions.tolist() == [True]
    assert example.states.tolist() == [State.COMPLETE, State.PARTIAL]
    assert "2 boxes with no area" in caplog.text and "0.png" in caplog.text


def test_states_follow_the_hierarchy_and_a_label_without_a_box_is_partial(tmp_path):
    names = ("person", "man", "animal", "dog", "tree", "car")
    classes = Classes(names, names, ((), (0,), (), (2,), (), ()))
    labels = Labels([0, 0, 0], [0, 2, 4], [State.COMPLETE, State.ABSENT, State.COMPLETE])
    dataset = bright_boxes(tmp_path, Boxes([0], [1], [[0, 0, 9, 9]]), [(32, 32)], classes, labels)
    (batch,) = DetectionLoader(DetectionDataset(dataset), short_edge=(32, 32))
    assert [State(state).name for state in batch.targets.states[0].tolist()] == [
        *("COMPLETE", "COMPLETE", "ABSENT", "ABSENT", "PARTIAL", "UNKNOWN")
    ]


def test_images_of_rare_classes_are_repeated(tmp_path):
    boxes = Boxes(range(25), [1] + [0] * 24, [[0, 0, 9, 9]] * 25)
    plan = DetectionLoader(DetectionDataset(bright_boxes(tmp_path, boxes, [(32, 32)] * 25)), 5, repeat_below=0.36).plan
    shown = Counter(image for order in plan.orders(0, 5 * 200) for image in order.images.tolist())
    assert shown[0] / shown[1] == pytest.approx(3, rel=0.1) and shown.total() == 25 * 200


def test_workers_give_the_same_batches_and_the_same_errors(scenes):
    dataset = DetectionDataset(scenes)
    loaders = [DetectionLoader(dataset, 4, short_edge=(32, 64), colour_jitter=0.3, num_workers=n) for n in (0, 1)]
    torch.testing.assert_close(*(list(loader) for loader in loaders))
    wrong = replace(scenes, images=replace(scenes.images, size=scenes.images.size[:, ::-1]))
    with pytest.raises(InputError, match=r"^\S+train-\d+.jpg is 480 x 384 when upright.*384 x 480"):
        list(DetectionLoader(DetectionDataset(wrong), num_workers=1))


def test_a_plain_data_loader_takes_the_dataset(scenes):
    examples = next(iter(torch.utils.data.DataLoader(DetectionDataset(scenes, "test"), 4, collate_fn=list)))
    assert [example.image.shape for example in examples] == [(3, 384, 480)] * 4
    assert examples[0].boxes.tolist() == scenes.split("test").boxes_of(0).xyxy.tolist()


def test_turned_grey_and_cmyk_images_share_a_batch_with_their_boxes_in_place(tmp_path):
    dataset = bright_boxes(tmp_path, Boxes(range(4), [0] * 4, [[8, 16, 24, 48]] * 4), [(96, 32)] * 4)
    for image, (mode, orientation, turn) in enumerate([("L", 1, 0), ("CMYK", 1, 0), ("RGB", 6, 90), ("RGB", 3, 180)]):
        exif = Image.Exif()
        exif[0x0112] = orientation
        with Image.open(dataset.path(image)) as upright:
            stored = upright.convert(mode).rotate(turn, expand=True)
        stored.save(dataset.path(image), "JPEG", quality=95, exif=exif)
    (batch,) = DetectionLoader(DetectionDataset(dataset), 4, short_edge=(32, 32), flip=False)
    expected = torch.zeros(4, 3, 96, 32, dtype=torch.bool)
    expected[..., 16:48, 8:24] = True
    assert (batch.images > 127).equal(expected) and batch.targets.boxes[:, 0].tolist() == [[8, 16, 24, 48]] * 4


def test_annotations_hold_no_python_object_for_each_box(tmp_path):
    """A forked worker copies the page of every Python object that it reads, and shares flat arrays."""
    few = bright_boxes(tmp_path, Boxes([0], [0], [[0, 0, 9, 9]]), [(32, 32)])

    def objects_held(boxes):
        data = replace(few, boxes=few.boxes[np.zeros(boxes, int)])
        gc.collect()
        before = sys.getallocatedblocks()
        loader = DetectionLoader(DetectionDataset(data), short_edge=(32, 32))
        assert [batch.targets.labels.numel() for batch in loader] == [boxes]
        assert all(column.dtype != object for column in vars(data.boxes).values())
        gc.collect()
        return sys.getallocatedblocks() - before

    objects_held(1)  # lets the libraries fill their caches
    assert objects_held(100_000) < 1000
