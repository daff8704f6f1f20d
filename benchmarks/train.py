"""A Faster R-CNN FPN training step beside tuned torchvision: `python benchmarks/train.py [--json] [--compile]`.

Both have the same ResNet, frozen layers, image size, anchors, proposal and sample counts, precision and optimiser, and
run in channels-last. Weights and boxes are random, and the batch is already on the device. On a GPU, or with
`--compile`, both are compiled: all of ours, and the parts of torchvision's that have fixed shapes.
"""

import argparse

import torch
from harness import best_times, report, row
from torchvision.models.detection import FasterRCNN
from torchvision.models.detection.backbone_utils import resnet_fpn_backbone

from sparsebox.data import Classes
from sparsebox.ops.hardware import autocast, choose_device, choose_precision
from sparsebox.sampling import PartAware, Targets
from sparsebox.sampling.matching import BOXES_AT_ONCE
from sparsebox.training import Batch
from sparsebox.training.learner import Learner, build_detector
from sparsebox.training.settings import Settings

# Backbone, batch size, height, width and classes.
CASES = {
    "cuda": [("resnet50", 16, 800, 1344, 500), ("resnet50", 2, 800, 1344, 500)],
    "cpu": [("resnet18", 4, 384, 512, 20), ("resnet50", 2, 384, 512, 500)],
}
LEARNING_RATE = 1e-5


def random_batch(images, height, width, classes, device):
    extent = torch.tensor([width, height])
    corner = torch.rand(images, BOXES_AT_ONCE, 2) * 0.6 * extent
    boxes = torch.cat([corner, corner + (0.03 + 0.37 * torch.rand_like(corner) ** 2) * extent], -1)
    real = torch.arange(BOXES_AT_ONCE) < torch.randint(1, 16, (images, 1))
    labels = torch.where(real, torch.randint(classes, real.shape), -1)
    states = torch.zeros(images, classes, dtype=torch.uint8)
    targets = Targets(boxes * real[..., None], labels, states, torch.zeros_like(real), states.clone())
    pixels = torch.randint(256, (images, height, width, 3), dtype=torch.uint8, device=device).permute(0, 3, 1, 2)
    sizes = torch.tensor([[height, width]] * images, dtype=torch.float32, device=device)
    return Batch(pixels, sizes, targets.to(device), torch.arange(images))


def calm(network):
    """Damp each residual branch, so that random weights under frozen norms give activations of a usual size."""
    for name, tensor in network.state_dict().items():
        if name.endswith(("bn2.weight", "bn3.weight")):
            tensor.fill_(0.2)


def our_step(backbone, classes, batch, compiling):
    settings = Settings(backbone=backbone, learning_rate=LEARNING_RATE)
    detector = build_detector(settings, Classes.named(map(str, range(classes))), load_weights=False)
    calm(detector)
    rule = PartAware(torch.rand(classes, classes, device=batch.images.device) < 0.05)
    learner = Learner(detector, settings, {"part-aware": rule}, "inductor" if compiling else None)
    return lambda: learner.step(batch, 0, 1)


def peer_step(backbone, classes, batch, compiling):
    device, (height, width) = batch.images.device, batch.images.shape[2:]
    body = resnet_fpn_backbone(backbone_name=backbone, weights=None, trainable_layers=3)
    model = FasterRCNN(body, classes + 1, min_size=height, max_size=width)
    calm(model)
    model.to(device, memory_format=torch.channels_last).train()
    # Its own batching would hand the backbone a channels-first tensor.
    model.backbone.register_forward_pre_hook(lambda _, x: x[0].contiguous(memory_format=torch.channels_last))
    if compiling:
        model.backbone.compile()
        model.rpn.head.compile()
    trainable = [parameter for parameter in model.parameters() if parameter.requires_grad]
    optimizer = torch.optim.SGD(trainable, LEARNING_RATE, momentum=0.9, weight_decay=1e-4, fused=True)
    images = list(batch.images / 255)
    targets = [
        {"boxes": boxes[labels >= 0], "labels": labels[labels >= 0] + 1}
        for boxes, labels in zip(batch.targets.boxes, batch.targets.labels, strict=True)
    ]

    def step():
        with autocast(device, choose_precision(device)):
            loss = sum(model(images, targets).values())
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()

    return step


def compare(device, compiling, backbone, images, height, width, classes):
    torch.manual_seed(0)
    torch.compiler.reset()
    batch = random_batch(images, height, width, classes, device)
    count = 10 if device.type == "cuda" else 1

    def repeated(step):
        def job():
            for _ in range(count):
                step()
            torch.get_device_module(device).synchronize()

        job()  # warms up, and compiles
        return job

    jobs = [repeated(make(backbone, classes, batch, compiling)) for make in (our_step, peer_step)]
    ours, peer = (seconds / count for seconds in best_times(*jobs, repeat=5))
    case = f"training step, {backbone}, {images} x {height} x {width}, {classes} classes"
    precision = str(choose_precision(device)).removeprefix("torch.")
    return row(case, ours, peer, "torchvision", device=device.type, precision=precision, compiled=compiling)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--compile", action="store_true", help="compile on a CPU too")
    arguments = parser.parse_args()
    device = choose_device()
    torch.backends.cudnn.benchmark = True
    compiling = arguments.compile or device.type == "cuda"
    report((compare(device, compiling, *case) for case in CASES[device.type]), arguments.json)


if __name__ == "__main__":
    main()
