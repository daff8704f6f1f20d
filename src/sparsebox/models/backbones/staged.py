"""A timm network whose own stages give the feature maps."""

from collections import Counter
from collections.abc import Iterable, Sequence
from typing import Any

import torch
from torch import Tensor, nn

from sparsebox.errors import InputError
from sparsebox.models.backbones.folding import fold
from sparsebox.models.backbones.loading import load_network


class Backbone(nn.Module):
    """Turns `(B, 3, H, W)` RGB bytes into feature maps, finest first.

    Args:
        name: A timm model, with or without a weights tag.
        weights: As for `load_network`.
        stages: Keep only these stages. By default, the maps are four, with strides from 4 to 32.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, weights: str, stages: Sequence[int] = ()) -> None:
        super().__init__()
        options = {"out_indices": tuple(stages)} if stages else {}
        self.body = load_network(name, weights, features_only=True, **options)
        for key in ("mean", "std"):
            self.register_buffer(key, 255 * torch.tensor(self.body.pretrained_cfg[key]).view(3, 1, 1))
        reductions = self.body.feature_info.reduction()
        self.chosen = [index for index, reduction in enumerate(reductions) if 4 <= reduction <= 32][-4:]
        if not stages:
            self.chosen = self.chosen[:1] * (4 - len(self.chosen)) + self.chosen
        self.widths = [self.body.feature_info.channels()[index] for index in self.chosen]
        self.has_stem = reductions[self.chosen[0]] == 4
        self.frozen_norms = False
        try:
            used = {id(node.variable) for node in _uses(self._probe()) if hasattr(node, "variable")}
        except (AssertionError, RuntimeError, ValueError) as error:
            raise InputError(f"Backbone {name!r} takes only one image size ({error}). Choose another.") from None
        for parameter in self.parameters():  # DistributedDataParallel would wait for the gradient of an unused one.
            parameter.requires_grad_(id(parameter) in used)

    def forward(self, images: Tensor) -> list[Tensor]:
        features = self.body((images - self.mean) / self.std)
        channels_last = getattr(self.body, "output_fmt", "NCHW") == "NHWC"
        return [features[index].permute(0, 3, 1, 2) if channels_last else features[index] for index in self.chosen]

    def train(self, mode: bool = True) -> "Backbone":
        super().train(mode)
        for norm in self._norms() if self.frozen_norms else ():
            norm.eval()
        return self

    def freeze(self) -> None:
        """Fix the batch norms, and the layers up to stride 4, as is usual with pretrained weights.

        A norm that alone reads a convolution's output is folded into it, which saves a pass over its activations.
        """
        self.frozen_norms = True
        made_by: dict[Any, nn.Module] = {}
        reads: dict[nn.Module, Any] = {}
        convolutions = [module for module in self.body.modules() if type(module) is nn.Conv2d]
        hooks = [conv.register_forward_hook(lambda m, _, y: made_by.update({y.grad_fn: m})) for conv in convolutions]
        hooks += [
            norm.register_forward_pre_hook(lambda m, x: reads.update({m: x[0].grad_fn})) for norm in self._norms()
        ]
        features = self._probe()
        for hook in hooks:
            hook.remove()
        uses, calls = _uses(features), Counter(made_by.values())
        for node in _uses(features[:1]) if self.has_stem else ():
            if hasattr(node, "variable"):
                node.variable.requires_grad_(False)
        for norm, node in reads.items():
            norm.requires_grad_(False)
            if node in made_by and uses[node] == 1 and calls[made_by[node]] == 1:
                fold(self.body, made_by[node], norm)

    def depths(self) -> dict[nn.Parameter, int]:
        """Return each parameter with a depth of 0: all stages learn at one rate."""
        return dict.fromkeys(self.parameters(), 0)

    def _norms(self) -> list[nn.Module]:
        return [module for module in self.body.modules() if isinstance(module, nn.BatchNorm2d)]

    def _probe(self) -> list[Tensor]:
        """Run one blank image, with gradients, and without touching the norms' statistics."""
        training = self.training
        with torch.enable_grad():
            features = self.eval()(torch.zeros(1, 3, 96, 128, device=self.mean.device))
        self.train(training)
        return features


def _uses(outputs: Iterable[Tensor]) -> Counter[Any]:
    """Count how often each node of the outputs' autograd graph is read."""
    uses: Counter[Any] = Counter()
    waiting = [output.grad_fn for output in outputs]
    while waiting:
        node = waiting.pop()
        uses[node] += 1
        if node is not None and uses[node] == 1:
            waiting += [source for source, _ in node.next_functions]
    return uses
