"""Creating a timm network, with downloaded, local or random weights."""

import logging
import re
from collections.abc import Sequence
from functools import cache
from pathlib import Path
from typing import Any

import timm
import torch

from sparsebox.errors import InputError, listing, unknown

# timm warns of each classifier weight that a feature extractor has no use for.
logging.getLogger("timm.models._builder").setLevel(logging.ERROR)

PATCH = 16  # Patches that do not divide a batch's sides, such as DINOv2's 14, are resampled to this size.
# What timm's transformer families call the option that frees their image size.
_ANY_SIZE_OPTIONS: tuple[dict[str, Any], ...] = ({"dynamic_img_size": True}, {"strict_img_size": False})
_UNUSUAL_SEED = 1_618_033_989  # a file of random weights will not have come from it


class DownloadError(InputError):
    """A network's weights could not be downloaded."""


def load_network(name: str, weights: str, **options: Any) -> Any:
    """Return a timm network that takes any image size.

    Args:
        weights: `imagenet` for timm's download, `random`, a file, or a folder that holds `NAME.safetensors`.
        options: For `timm.create_model`.
    """
    # Registered names only: timm would follow a `hf-hub:` or `local-dir:` name, even one from a model file.
    if ":" in name or not timm.is_model(name):
        raise InputError(unknown("timm backbone", name, timm.list_models()))
    if weights in ("imagenet", "random"):
        return _create(name, weights, pretrained=weights == "imagenet", **options)
    file = _file(name, Path(weights))
    # timm skips the layers that a file lacks. They are the ones that equal a random network's from the same seed.
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(_UNUSUAL_SEED)
        blank = _create(name, "random", pretrained=False, **options).state_dict()
        torch.default_generator.manual_seed(_UNUSUAL_SEED)
        source = {"file": str(file), "custom_load": False}
        network = _create(name, str(file), pretrained=True, pretrained_cfg_overlay=source, **options)
    missing = [key for key, tensor in network.named_parameters() if tensor.ndim > 1 and tensor.equal(blank[key])]
    if missing:
        raise InputError(f"{file} has no weights for {listing(missing, 3)} of {name}. Set --backbone to its network.")
    # An interrupted download can have the right length, and zeros where the rest belongs.
    for key, tensor in network.named_parameters():
        if tensor.ndim > 1 and not tensor.any() and blank[key].any():
            raise InputError(f"{file} is damaged: it has zeros in place of {key}. Copy or download it again.")
    return network


@cache
def strides_of(name: str) -> tuple[int, ...]:
    """Return the strides of a network's feature maps."""
    with torch.random.fork_rng(devices=[]):
        return tuple(load_network(name, "random", features_only=True).feature_info.reduction())


def is_plain_transformer(name: str) -> bool:
    """Return whether a network is a vision transformer with one stride, as ViT, DeiT and EVA are."""
    return re.match(r"(vit|deit3?|eva\d*|beit3|aimv2)_.*patch\d+", name) is not None


def require_weights(names: Sequence[str], weights: str) -> None:
    """Refuse local weights that are not there for each of these networks."""
    path = Path(weights)
    if weights in ("imagenet", "random") or (len(names) == 1 and path.is_file()):
        return
    if not path.exists():
        raise InputError(f"weights is {weights!r}, which is not a file. Give `imagenet`, `random`, a file or a folder.")
    if not (path.is_dir() and all(_file(name, path).is_file() for name in names)):
        raise InputError(f"{path} does not hold the weights of {' and '.join(names)}. {offline_advice(names)}")


def offline_advice(names: Sequence[str]) -> str:
    """Say which files to fetch for these networks, and how to give them."""
    lines = ["Download these files into one folder, under these names, and give that folder with --weights DIR:"]
    for name in names:
        repository = getattr(timm.get_pretrained_cfg(name), "hf_hub_id", None) or f"timm/{name}"
        lines.append(f"  https://huggingface.co/{repository}/resolve/main/model.safetensors as {name}.safetensors")
    return "\n".join(lines)


def _file(name: str, weights: Path) -> Path:
    return weights / f"{name}.safetensors" if weights.is_dir() else weights


def _create(name: str, weights: str, **options: Any) -> Any:
    config = None
    try:
        config = timm.get_pretrained_cfg(name)
        if config and (patch := re.search(r"patch(\d+)", name)) and 32 % int(patch[1]):
            # As many patches as before, so that the position embedding keeps its grid.
            options |= {"patch_size": PATCH, "img_size": config.input_size[1] // int(patch[1]) * PATCH}
        for extra in _ANY_SIZE_OPTIONS if config and config.fixed_input_size else ():
            try:
                return timm.create_model(name, **options, **extra)
            except TypeError:
                continue
        return timm.create_model(name, **options)
    except Exception as error:  # The hub client, the file readers and timm each raise their own types.
        cause = " ".join(str(error).split())[:300]
        if weights == "imagenet" and config and config.has_weights:
            raise DownloadError(f"The weights of {name} could not be downloaded: {cause}") from None
        remedy = "Check the backbone's name, or give a file of its weights with --weights."
        raise InputError(f"Backbone {name!r} with weights {weights!r} failed to load: {cause} {remedy}") from None
