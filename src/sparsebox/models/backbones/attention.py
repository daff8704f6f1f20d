"""A vision transformer's attention, written out for a CPU in bfloat16."""

from typing import Any

import torch
from timm.layers import Attention
from torch import Tensor, nn
from torch.nn.functional import scaled_dot_product_attention

_MOST_TOKENS = 1200  # Above this, the fused kernel's smaller memory matters more.
_LOGIT_RANGE = 50  # Lower logits would give denormal numbers, on which the softmax takes five times as long.


class _Attention(nn.Module):
    """PyTorch's fused CPU kernel is no quicker in bfloat16 than in float32. Two matrix products take half its time."""

    def __init__(self, original: Any) -> None:
        super().__init__()
        self.qkv, self.proj, self.heads, self.scale = original.qkv, original.proj, original.num_heads, original.scale

    def forward(self, tokens: Tensor, **_: Any) -> Tensor:
        query, key, value = self.qkv(tokens).unflatten(2, (3, self.heads, -1)).permute(2, 0, 3, 1, 4).unbind(0)
        if query.dtype == torch.bfloat16 and query.device.type == "cpu" and tokens.shape[1] <= _MOST_TOKENS:
            # The softmax ignores the keys' mean, which would make the logits too large for 16 bits to tell apart.
            logits = (query * self.scale) @ (key - key.mean(2, keepdim=True)).mT
            with torch.no_grad():
                logits.clamp_(min=logits.amax(-1, keepdim=True) - _LOGIT_RANGE)
            mixed = logits.softmax(-1) @ value
        else:
            mixed = scaled_dot_product_attention(query, key, value, scale=self.scale)
        return self.proj(mixed.transpose(1, 2).flatten(2))


def speed_up_attention(network: nn.Module) -> None:
    """Replace the plain attention layers of a network. Its state dict stays the same."""
    for name, module in list(network.named_modules()):
        if type(module) is not Attention:
            continue
        layers = {key for key, layer in module.named_children() if not isinstance(layer, nn.Identity | nn.Dropout)}
        if layers == {"qkv", "proj"}:
            network.set_submodule(name, _Attention(module))
