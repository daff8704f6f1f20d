"""What the methods cost: `python benchmarks/methods.py [--json] [--compile] [--only TEXT]`.

The peer of the rules is the step without them, and that of `parts` is reading its file.
"""

import tempfile
from pathlib import Path

import generated
import torch
from harness import best_times, report, row, torch_options
from train import LEARNING_RATE, STEPS, our_step, random_batch, warmed

from sparsebox import load, parts
from sparsebox.console import quiet
from sparsebox.ops.memory import reused_memory
from sparsebox.sampling import Extra, Federated, IgnoreExtra, PartAware, Propensity, SoftSampling
from sparsebox.training.settings import Settings


def rules(options):
    """All rules at once, with a teacher's boxes, at 500 classes."""
    device, (_, backbone, images, *shape) = options.device, STEPS[options.device.type][0]
    batch, classes = random_batch(images, *shape, device), shape[2]
    other = random_batch(images, *shape, device).targets
    taught = batch._replace(targets=batch.targets._replace(extra=Extra(other.boxes, other.labels, other.labels > 250)))
    every = {
        "part-aware": PartAware(torch.rand(classes, classes, device=device) < 0.05),
        "federated": Federated(),
        "soft-sampling": SoftSampling(),
        "pseudo-label": IgnoreExtra(torch.eye(classes, device=device).bool()),
        "propensity": Propensity(torch.full((classes,), 0.5, device=device)),
    }
    settings = Settings(backbone, batch_size=images, learning_rate=LEARNING_RATE)
    steps = our_step(settings, taught, options.compile, every), our_step(settings, batch, options.compile, {})
    jobs, counts, _, _ = zip(*(warmed(step, device) for step in steps), strict=True)
    with reused_memory(device):
        ours, bare = (seconds / counts[0] for seconds in best_times(*jobs, repeat=8))
    return ours, bare, "no rules"


def statistics(_):
    with tempfile.TemporaryDirectory() as name, quiet():
        generated.open_images(Path(name), 1_700_000)
        file = Path(name, "train-bbox.csv")
        return *best_times(lambda: parts(file).pairs, lambda: load(file), repeat=1), "load"


def main():
    options = torch_options(__doc__)
    cases = {"step with five rules, 500 classes": rules, "parts on 14 million boxes": statistics}
    report((row(name, *measure(options)) for name, measure in cases.items() if options.only in name), options.json)


if __name__ == "__main__":
    main()
