"""Any timm network as the source of four feature maps."""

import logging
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from typing import Any

import timm
import torch
from torch import Tensor, nn

from sparsebox.errors import InputError, listing, unknown
from sparsebox.models.backbones.folding import fold

# timm warns of each classifier weight that a feature extractor has no use for.
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)

# What timm's transformer families call the option that frees their image size.
_ANY_SIZE_OPTIONS: tuple[dict[str, Any], ...] = ({"dynamic_img_size": True}, {"strict_img_size": False})
_UNUSUAL_SEED = 1_618_033_989  # a file of random weights will not have come from it


class Backbone(nn.Module):
    """Turns `(B, 3, H, W)` RGB bytes into feature maps, finest first.

    Args:
        name: A timm model, with or without a weights tag.
        weights: `imagenet` for timm's download, a local file, or `random`.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, name: str, weights: str) -> None:
        super().__init__()
        self.body = _load(name, weights)
        for key in ("mean", "std"):
            self.register_buffer(key, 255 * torch.tensor(self.body.pretrained_cfg[key]).view(3, 1, 1))
        reductions = self.body.feature_info.reduction()
        self.chosen = [index for index, reduction in enumerate(reductions) if 4 <= reduction <= 32][-4:]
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


def _load(name: str, weights: str) -> Any:
    # Registered names only: timm would follow a `hf-hub:` or `local-dir:` name, even one from a model file.
    if ":" in name or not timm.is_model(name):
        raise InputError(unknown("timm backbone", name, timm.list_models()))
    if weights in ("imagenet", "random"):
        return _create(name, weights, pretrained=weights == "imagenet")
    if not Path(weights).is_file():
        raise InputError(f"weights is {weights!r}, which is not a file. Give `imagenet`, `random` or a file.")
    # timm skips the layers that a file lacks. They are the ones that equal a random network's from the same seed.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(_UNUSUAL_SEED)
        blank = _create(name, "random", pretrained=False).state_dict()
        torch.default_generator.manual_seed(_UNUSUAL_SEED)
        body = _create(name, weights, pretrained=True, pretrained_cfg_overlay={"file": weights, "custom_load": False})
    missing = [key for key, tensor in body.named_parameters() if tensor.ndim > 1 and tensor.equal(blank[key])]
    if missing:
        raise InputError(
            f"{weights} has no weights for {listing(missing, 3)} of {name}. Set --backbone to its network."
        )
    return body


def _create(name: str, weights: str, **options: Any) -> Any:
    try:
        fixed_size = getattr(timm.get_pretrained_cfg(name), "fixed_input_size", False)
        for extra in _ANY_SIZE_OPTIONS if fixed_size else ():
            try:
                return timm.create_model(name, features_only=True, **options, **extra)
            except TypeError:
                continue
        return timm.create_model(name, features_only=True, **options)
    except Exception as error:  # The hub client, the file readers and timm each raise their own types.
        cause = " ".join(str(error).split())[:300]
        remedy = "Check the backbone's name and the network, or give a local file of its weights with --weights."
        raise InputError(f"Backbone {name!r} with weights {weights!r} failed to load: {cause} {remedy}") from None
