"""A plain vision transformer for the coarse feature maps, beside the first stages of a small network for the fine."""

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d

from sparsebox.errors import InputError
from sparsebox.models.backbones.attention import speed_up_attention
from sparsebox.models.backbones.loading import load_network, strides_of
from sparsebox.models.backbones.staged import Backbone

_FINE_STRIDES = (4, 8)
_READ_AT = (0.5, 0.75, 1.0)  # shares of the transformer's depth; the middle knows more of edges, the end of classes
_GAIN = 0.5  # brings the normalised tokens near the size of the stem's features


class HybridBackbone(nn.Module):
    """Turns `(B, 3, H, W)` RGB bytes into four feature maps, finest first."""

    mean: Tensor
    std: Tensor

    def __init__(self, transformer: str, stem: str, weights: str) -> None:
        super().__init__()
        self.transformer = load_network(transformer, weights, num_classes=0)
        if not set(_FINE_STRIDES) <= set(strides := strides_of(stem)):
            raise InputError(f"The stem {stem} has no features at strides 4 and 8. Choose another, such as resnet18.")
        self.stem = Backbone(stem, weights, [strides.index(stride) for stride in _FINE_STRIDES])
        speed_up_attention(self.transformer)
        for name, layer in self.transformer.named_children():
            # DistributedDataParallel would wait for the gradients of the layers that pool and classify.
            layer.requires_grad_(name in ("patch_embed", "blocks"))
        for key in ("mean", "std"):
            self.register_buffer(key, 255 * torch.tensor(self.transformer.pretrained_cfg[key]).view(3, 1, 1))
        self.blocks_read = sorted({max(round(share * len(self.transformer.blocks)) - 1, 0) for share in _READ_AT})
        self.widths = [*self.stem.widths, *[self.transformer.embed_dim * len(self.blocks_read)] * 2]

    def forward(self, images: Tensor) -> list[Tensor]:
        fine = self.stem(images)
        maps = self.transformer.forward_intermediates(
            (images - self.mean) / self.std, indices=self.blocks_read, norm=True, intermediates_only=True
        )
        coarse = torch.cat([(tokens * _GAIN).to(fine[0].dtype) for tokens in maps], 1)
        coarse = coarse.contiguous(memory_format=torch.channels_last)
        return [*fine, coarse, avg_pool2d(coarse, 2, ceil_mode=True)]

    def freeze(self) -> None:
        """Fix the stem's norms and its first stage."""
        self.stem.freeze()

    def depths(self) -> dict[nn.Parameter, int]:
        """Return each parameter with the number of the transformer's blocks above it. The stem counts as the top."""
        blocks = self.transformer.blocks
        depths = dict.fromkeys(self.transformer.parameters(), len(blocks))
        for depth, block in enumerate(reversed(blocks)):
            depths |= dict.fromkeys(block.parameters(), depth)
        return depths | self.stem.depths()
