import pytest
import torch
from torchvision.models.detection._utils import BoxCoder, Matcher
from torchvision.ops import box_iou

from sparsebox.sampling.deltas import decode, encode
from sparsebox.sampling.matching import draw, positives, random_keys, sample_anchors, sample_proposals
from tests.ops.checks import random_boxes
from tests.sampling.cases import targets_of


def by_index(sample, values):
    return {
        int(i): value for i, value, valid in zip(sample.chosen[0], values[0], sample.valid[0], strict=True) if valid
    }


@pytest.mark.parametrize("count", [1, 5, 100])
def test_anchors_match_as_in_torchvision_however_many_boxes(count):
    torch.manual_seed(count)
    anchors, boxes = random_boxes(4000, extent=300), random_boxes(count, extent=300)
    expected = Matcher(0.7, 0.3, allow_low_quality_matches=True)(box_iou(boxes, anchors))
    sample = sample_anchors(anchors, targets_of(boxes.tolist(), [0] * count), torch.rand(1, 4000), 4000)
    foreground, matched = by_index(sample, sample.foreground), by_index(sample, sample.matched)
    assert {i: bool(value) for i, value in foreground.items()} == {
        i: match >= 0 for i, match in enumerate(expected.tolist()) if match != Matcher.BETWEEN_THRESHOLDS
    }
    assert all(matched[i].equal(boxes[expected[i]]) for i in foreground if foreground[i])


def test_proposals_match_as_in_torchvision_and_include_every_box():
    torch.manual_seed(0)
    proposals, boxes = random_boxes(3000), random_boxes(40)
    proposals[-100:] = 0
    expected = Matcher(0.5, 0.5)(box_iou(boxes, torch.cat([proposals, boxes])))
    sample = sample_proposals(proposals[None], targets_of(boxes.tolist(), [0] * 40), torch.rand(1, 3041), 4000)
    foreground = by_index(sample, sample.foreground)
    assert set(foreground) == {*range(2900), *range(3000, 3040)}
    assert all(bool(value) == (expected[i] >= 0) for i, value in foreground.items())


@pytest.mark.parametrize(
    ("fore", "back", "drawn"), [(50, 100, (8, 24)), (3, 100, (3, 29)), (0, 100, (0, 32)), (50, 4, (8, 4))]
)
def test_a_draw_is_balanced_and_fair(fore, back, drawn):
    torch.manual_seed(0)
    place = torch.arange(200).expand(2000, 200)
    index, foreground, valid = draw(place < fore, place >= 200 - back, torch.rand(2000, 200), 32, 0.25)
    assert (foreground.sum(1) == drawn[0]).all() and ((valid & ~foreground).sum(1) == drawn[1]).all()
    expected = (place[0] < fore) * drawn[0] / max(fore, 1) + (place[0] >= 200 - back) * drawn[1] / back
    torch.testing.assert_close(index[valid].bincount(minlength=200) / 2000, expected, atol=0.05, rtol=0)


def test_a_region_teaches_neither_background_nor_a_box():
    targets = targets_of([[0, 0, 100, 100], [60, 60, 80, 80]], [0, 0], regions=[True, False])
    inside, whole, on_box, outside = [10, 10, 20, 20], [0, 0, 100, 100], [60, 60, 80, 80], [150, 150, 170, 170]
    candidates = torch.tensor([inside, whole, on_box, outside], dtype=torch.float32)
    anchors = sample_anchors(candidates, targets, torch.rand(1, 4), 16)
    assert by_index(anchors, anchors.foreground) == {2: True, 3: False}
    proposals = sample_proposals(candidates[None].repeat(1, 3, 1), targets, torch.rand(1, 15), 16)
    assert {index % 4 for index in by_index(proposals, proposals.foreground) if index < 12} <= {2, 3}
    assert all(box.tolist() == on_box for box in proposals.matched[proposals.foreground])


def test_a_box_is_positive_for_its_ancestors_and_for_a_twin_of_another_class():
    implied = torch.eye(4, dtype=torch.bool)
    implied[1, 0] = True
    targets = targets_of([[0, 0, 10, 10], [0, 0, 10, 10], [0, 0, 10, 12]], [1, 2, 3], [3] * 4)
    proposals = torch.tensor([[[0, 0, 10, 9.0]] + [[50, 50, 60, 60]] * 19])
    sample = sample_proposals(proposals, targets, torch.rand(1, 24), 24)
    wanted = by_index(sample, positives(sample, targets, implied))
    assert wanted[0].tolist() == [True, True, True, False]
    assert not wanted[1].any()


def test_deltas_equal_torchvision_and_clip_to_a_wide_image():
    torch.manual_seed(0)
    references, boxes = random_boxes(200) + torch.tensor([0, 0, 2, 2]), random_boxes(200)
    deltas = encode(references, boxes)
    torch.testing.assert_close(deltas, BoxCoder((1, 1, 1, 1)).encode_single(boxes, references), atol=1e-4, rtol=1e-4)
    decoded = decode(references[None], deltas[None], torch.tensor([[60.0, 120]]))[0]
    torch.testing.assert_close(decoded, boxes.minimum(torch.tensor([120.0, 60, 120, 60])), atol=1e-3, rtol=0)


def test_random_keys_are_uniform_unrelated_and_the_same_at_any_length():
    keys = random_keys(torch.tensor([0, 1, 2**32 - 1, 12345]), 20_000)
    assert keys[:, :50].equal(random_keys(torch.tensor([0, 1, 2**32 - 1, 12345]), 50)) and keys.max() < 1
    assert (keys.sort().values - torch.linspace(0, 1, 20_000)).abs().max() < 0.015
    shifted = torch.stack([keys[0, lag : lag + 19_000] for lag in (1, 3, 96)])
    assert torch.cat([keys[:, :19_000], shifted]).corrcoef().triu(1).abs().max() < 0.03
