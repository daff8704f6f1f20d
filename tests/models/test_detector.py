from collections import OrderedDict

import pytest
import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torchvision.ops import FeaturePyramidNetwork, box_convert, box_iou, roi_align
from torchvision.ops.feature_pyramid_network import LastLevelMaxPool

from sparsebox.data import Classes
from sparsebox.models import Architecture, FasterRCNN
from sparsebox.models.faster_rcnn.head import pooling_taps
from sparsebox.models.faster_rcnn.proposals import ProposalHead
from sparsebox.models.faster_rcnn.pyramid import Pyramid, as_rows, grid, level_shapes
from sparsebox.ops import gather
from sparsebox.ops.compilation import compiled
from sparsebox.ops.hardware import autocast
from sparsebox.sampling import Criterion, Federated, PartAware
from sparsebox.sampling.criterion import SampleSizes
from sparsebox.training.settings import resolve
from tests.sampling.cases import random_targets, targets_of

CPU = torch.device("cpu")
SEEDS = torch.tensor([[1, 2], [3, 4]])
RULES = {"part-aware": PartAware(torch.ones(3, 3, dtype=torch.bool)), "federated": Federated()}


@pytest.fixture
def detector():
    torch.manual_seed(0)
    return FasterRCNN(Architecture("test_resnet", 16, 32, (4,), proposals=50), Classes.named("abc")).place(CPU)


def inputs(seed, boxes=5):
    torch.manual_seed(seed)
    targets = random_targets(2, boxes, 3)
    images = torch.randint(256, (2, 64, 96, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    return images, torch.tensor([[64.0, 96], [60, 70]]), targets._replace(boxes=targets.boxes * 2.7)


def criterion(rules):
    return Criterion(torch.eye(3, dtype=torch.bool), rules, SampleSizes(50, 64, 32))


def step(detector, images, sizes, targets, rules=RULES):
    detector.zero_grad()
    losses, counts = detector(images, sizes, targets, criterion(rules), SEEDS[: len(images)])
    sum(losses.values()).backward()
    return losses, counts


def test_the_pyramid_equals_torchvision():
    ours, theirs = Pyramid([3, 4, 5, 6], 8), FeaturePyramidNetwork([3, 4, 5, 6], 8, LastLevelMaxPool())
    theirs.load_state_dict(dict(zip(theirs.state_dict(), ours.state_dict().values(), strict=True)))
    features = [
        torch.randn(2, width, *shape) for width, shape in zip([3, 4, 5, 6], level_shapes(96, 160), strict=False)
    ]
    expected = list(theirs(OrderedDict(enumerate(features))).values())
    torch.testing.assert_close(ours(features, 96, 160), expected, atol=1e-4, rtol=1e-4)


def test_anchors_sit_on_their_cells_in_a_wide_image():
    anchors = grid(32, 64, (8.0,), (0.25, 1.0), CPU).anchors
    assert len(anchors) == 2 * sum(height * width for height, width in level_shapes(32, 64))
    row, column = 1, 5
    assert anchors[2 * (row * 16 + column) :][:2].tolist() == [[-10, -2, 54, 14], [6, -10, 38, 22]]


def test_the_proposal_head_on_patches_equals_its_dense_pass():
    torch.manual_seed(0)
    head, cells = ProposalHead(8, 3), grid(64, 96, (4.0,), (0.5, 1.0, 2.0), CPU)
    levels = [torch.randn(1, 8, *shape, requires_grad=True) for shape in level_shapes(64, 96)]
    dense = torch.cat([head(level) for level in levels], 1)
    index = torch.arange(dense.shape[1])
    neighbours = cells.neighbours[index // 3]
    patches = torch.cat([as_rows(level) for level in levels], 1)[:, neighbours] * (neighbours >= 0)[..., None]
    sparse, upstream = head.at(patches, (index % 3)[None]), torch.randn_like(dense)
    torch.testing.assert_close(sparse, dense)
    gradients = [torch.autograd.grad(output, [*levels, *head.parameters()], upstream) for output in (sparse, dense)]
    torch.testing.assert_close(*gradients, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize(("classes", "prior"), [(3, 0.01), (500, 0.0005)])
def test_classes_start_unlikely(classes, prior):
    head = FasterRCNN(Architecture("test_resnet", 8, 8), Classes.named(map(str, range(classes)))).head
    assert head.logits.bias.sigmoid().tolist() == pytest.approx([prior] * classes)


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("empty", [False, True])
def test_every_parameter_gets_a_finite_gradient(detector, precision, empty):
    images, sizes, targets = inputs(0)
    if empty:
        targets = targets._replace(boxes=targets.boxes * 0, labels=targets.labels * 0 - 1)
    with autocast(CPU, precision):
        losses, _ = detector(images, sizes, targets, criterion({}), SEEDS)
    sum(losses.values()).backward()
    assert list(losses) == ["objectness", "proposal_box", "class", "box"]
    assert (losses["box"] == 0) == empty and losses["class"] > 0
    assert all(parameter.grad.isfinite().all() for parameter in detector.parameters())
    assert all(parameter.grad.any() for parameter in detector.proposer.parameters())


def test_an_ignored_class_gets_no_gradient_and_is_counted(detector):
    images, sizes, _ = inputs(0)
    targets = targets_of([[10, 10, 40, 50]], [0], states=[3, 2, 0])
    _, counts = step(detector, images[:1], sizes[:1], targets, {"federated": Federated()})
    assert (detector.head.logits.bias.grad != 0).tolist() == [True, True, False]
    assert counts == {"all": 96, "federated": 32}


def test_a_region_over_the_whole_image_leaves_nothing_to_learn(detector):
    images, sizes, _ = inputs(0)
    targets = targets_of([[-999, -999, 999, 999]], [0], states=[3, 2, 2], regions=[True])
    losses, _ = step(detector, images[:1], sizes[:1], targets)
    assert [loss.item() for loss in losses.values()] == [0, 0, 0, 0]


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.calls = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        result = func(*args, **(kwargs or {}))
        self.calls.append((func.__name__, getattr(result, "shape", None)))
        return result


def test_a_step_has_fixed_shapes_and_never_reads_from_the_device(detector):
    recorders = [Recorder() for _ in range(3)]
    for seed, recorder in enumerate(recorders):  # The first fills the cache of anchors.
        batch = inputs(seed)
        with recorder:
            step(detector, *batch)
    assert recorders[1].calls == recorders[2].calls
    reading = ("_local_scalar_dense", "nonzero", "masked_select", "unique", "_unique", "equal", "repeat_interleave")
    assert not [name for name, _ in recorders[1].calls if name.startswith(reading)]
    # Only the CPU's own NMS turns an array into a tensor; a GPU would wait for any other such copy.
    assert sum(name.startswith("lift_fresh") for name, _ in recorders[1].calls) == 1


def test_compiled_stages_are_whole_graphs_and_give_the_same_step(detector):
    detector.backbone.freeze()
    torch._dynamo.reset()
    counters = torch._dynamo.utils.counters
    counters.clear()
    graphs = []
    for boxes in (32, 64, 96, 128):
        batch = inputs(boxes, boxes)
        expected = step(detector, *batch), [parameter.grad for parameter in detector.parameters()]
        with compiled("aot_eager"):
            actual = step(detector, *batch), [parameter.grad for parameter in detector.parameters()]
        torch.testing.assert_close(actual, expected, atol=1e-4, rtol=1e-3)
        graphs.append(counters["stats"]["unique_graphs"])
    assert not counters["graph_break"]
    assert graphs[0] > 0 and graphs[1] == graphs[-1], "more boxes must not mean more compiling"


def test_detections_are_sorted_inside_their_images_and_suppressed_by_class(detector):
    images, sizes, _ = inputs(0)
    boxes, scores, labels = detector.eval().detect(images, sizes, 40)
    assert (scores[:, 1:] <= scores[:, :-1]).all() and (scores > 0).all()
    assert (boxes >= 0).all() and (boxes[1, :, 2] <= 70).all() and (boxes[1, :, 3] <= 60).all()
    overlap = box_iou(boxes[0], boxes[0]).triu(1)
    assert overlap[labels[0, :, None] == labels[0]].max() <= 0.5


def test_the_context_head_pools_a_box_of_twice_the_area_after_each_proposal():
    level, cells = torch.randn(1, 3, 16, 24), grid(64, 96, (8.0,), (1.0,), CPU)
    table = torch.cat([as_rows(level), torch.zeros(1, len(cells.neighbours) - 16 * 24, 3)], 1)
    boxes = torch.tensor([[[20.0, 10, 60, 30], [0, 0, 20, 40]]])
    pooled = gather(table, *pooling_taps(cells.layout, boxes, Architecture(context=True)))[0].view(2, 2, 7, 7, 3)
    sides = box_convert(boxes[0], "xyxy", "cxcywh") * torch.tensor([1, 1, 2**0.5, 2**0.5])
    for place, own in enumerate([boxes[0], box_convert(sides, "cxcywh", "xyxy")]):
        expected = roi_align(level, [own], 7, 1 / 4, 2, aligned=True).permute(0, 2, 3, 1)
        torch.testing.assert_close(pooled[:, place], expected, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("preset", ["paper-oid", "competition"])
def test_the_appendixs_networks_learn_and_detect(preset):
    settings = resolve(None, {"preset": preset, "weights": "random", "channels": 16, "head_width": 16, "proposals": 50})
    network = FasterRCNN(settings, Classes.named("abc")).place(CPU)
    images, sizes, targets = inputs(0)
    assert all(loss.isfinite() for loss in step(network, images, sizes, targets)[0].values())
    assert all(parameter.grad is not None for parameter in network.parameters() if parameter.requires_grad)
    assert network.eval().detect(images, sizes, 10)[0].shape == (2, 10, 4)
    assert (network.proposer.shapes, network.head.bins) == {"paper-oid": (3, 49), "competition": (10, 98)}[preset]
