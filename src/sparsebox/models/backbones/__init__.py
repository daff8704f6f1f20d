"""Pretrained timm networks as the source of four feature maps."""

from sparsebox.errors import InputError
from sparsebox.models.architecture import Architecture
from sparsebox.models.backbones.hybrid import HybridBackbone
from sparsebox.models.backbones.loading import DownloadError, is_plain_transformer, offline_advice, require_weights
from sparsebox.models.backbones.staged import Backbone


def create_backbone(architecture: Architecture, weights: str) -> Backbone | HybridBackbone:
    """Return an architecture's backbone. Only a plain vision transformer has use for a `stem`."""
    stem = architecture.stem if is_plain_transformer(architecture.backbone) else None
    names = [architecture.backbone, stem] if stem else [architecture.backbone]
    require_weights(names, weights)
    try:
        if stem:
            return HybridBackbone(architecture.backbone, stem, weights)
        return Backbone(architecture.backbone, weights)
    except DownloadError as error:
        raise InputError(f"{error}\nIs this machine offline? {offline_advice(names)}") from None
