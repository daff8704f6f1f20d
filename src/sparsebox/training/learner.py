"""One optimisation step, and the state that it changes."""

from collections.abc import Mapping
from typing import Any

import torch
from torch import Tensor

from sparsebox.data import Classes
from sparsebox.models import Detector
from sparsebox.models.detector import Sampling
from sparsebox.ops.compilation import compiled
from sparsebox.ops.hardware import autocast, choose_device, choose_precision
from sparsebox.sampling import Rule
from sparsebox.training.loader import Batch
from sparsebox.training.settings import Settings


def build_detector(settings: Settings, classes: Classes, load_weights: bool = True) -> Detector:
    """Return the detector that a run starts from. Pretrained norms are frozen; random ones have to learn."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(settings.seed)
        detector = Detector(settings, classes, settings.weights if load_weights else "random")
    if settings.weights != "random":
        detector.backbone.freeze()
    return detector


class Learner:
    """A detector with its optimiser.

    Args:
        backend: The `torch.compile` backend, or `None` to run uncompiled.
    """

    def __init__(self, detector: Detector, settings: Settings, rules: Mapping[str, Rule], backend: str | None) -> None:
        self.device = choose_device(settings.device)
        self.precision = choose_precision(self.device, settings.precision)
        self.detector, self.settings, self.backend = detector.place(self.device).train(), settings, backend
        self.sampling = Sampling(settings.train_proposals, settings.anchors, settings.rois, rules)
        self.parameters = [parameter for parameter in detector.parameters() if parameter.requires_grad]
        self.optimizer = _optimizer(self.parameters, settings)
        self.scaler = torch.GradScaler(self.device.type, enabled=self.precision == torch.float16)
        self.generator = torch.Generator(self.device)

    def step(self, batch: Batch, step: int, steps: int) -> tuple[dict[str, Tensor], dict[str, Tensor]]:
        """Learn from one batch. The losses and the counts of loss terms stay on the device."""
        # The random state follows from the step, so a checkpoint needs none. A CPU generator reads 32 bits of its seed.
        self.generator.manual_seed((self.settings.seed * 2_654_435_761 + step) % 2**32)
        for group in self.optimizer.param_groups:
            group["lr"] = self.settings.learning_rate_at(step, steps)
        images, sizes = (tensor.to(self.device, non_blocking=True) for tensor in (batch.images, batch.sizes))
        with compiled(self.backend), autocast(self.device, self.precision):
            losses, counts = self.detector(images, sizes, batch.targets.to(self.device), self.sampling, self.generator)
        self.scaler.scale(torch.stack(list(losses.values())).sum()).backward()
        if self.settings.clip_norm:
            self.scaler.unscale_(self.optimizer)
            torch.nn.utils.clip_grad_norm_(self.parameters, self.settings.clip_norm)
        self.scaler.step(self.optimizer)
        self.scaler.update()
        self.optimizer.zero_grad()
        return {name: loss.detach() for name, loss in losses.items()}, counts

    def is_finite(self) -> bool:
        """Return whether all weights are finite. This waits for the device."""
        return bool(torch.nn.utils.get_total_norm(self.parameters, torch.inf).isfinite())

    def state_dict(self) -> dict[str, Any]:
        """Return what a resumed run needs."""
        return {name: getattr(self, name).state_dict() for name in ("detector", "optimizer", "scaler")}

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Take up a saved state. The scaler's is empty if the run was in another precision until now."""
        for name in filter(state.get, ("detector", "optimizer", "scaler")):
            getattr(self, name).load_state_dict(state[name])


def _optimizer(parameters: list[torch.nn.Parameter], settings: Settings) -> torch.optim.Optimizer:
    if settings.optimizer == "sgd":
        return torch.optim.SGD(parameters, momentum=settings.momentum, weight_decay=settings.weight_decay, fused=True)
    groups: list[dict[str, Any]] = [
        {"params": [parameter for parameter in parameters if parameter.ndim > 1]},
        {"params": [parameter for parameter in parameters if parameter.ndim <= 1], "weight_decay": 0.0},
    ]
    return torch.optim.AdamW(groups, betas=(settings.momentum, 0.999), weight_decay=settings.weight_decay, fused=True)
