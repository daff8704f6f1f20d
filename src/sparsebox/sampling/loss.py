"""The losses, as pure functions."""

import torch
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits


def sigmoid_loss(logits: Tensor, positive: Tensor, sampled: Tensor, weights: Tensor | float = 1.0) -> Tensor:
    """Equation 1: binary cross entropy for each proposal and class.

    The sum is divided by the number of sampled proposals, ignored ones included, so that ignoring one term does not
    raise the weight of the others.

    Args:
        logits: `(..., K)`. There is no background output.
        positive: `(..., K)` booleans. A positive term always weighs 1: no rule removes it.
        sampled: `(...)` booleans that are false for padding.
        weights: The product of the rules' weights.
    """
    terms = binary_cross_entropy_with_logits(logits.float(), positive.float(), reduction="none")
    return _mean_over((terms * torch.where(positive, 1.0, weights)).sum(-1), sampled, sampled)


def box_loss(deltas: Tensor, wanted: Tensor, foreground: Tensor, sampled: Tensor) -> Tensor:
    """The L1 distance of `(..., 4)` deltas on the foreground, over the same denominator as `sigmoid_loss`."""
    return _mean_over((deltas.float() - wanted).abs().sum(-1), foreground, sampled)


def _mean_over(terms: Tensor, counted: Tensor, sampled: Tensor) -> Tensor:
    return (terms * counted).sum() / sampled.sum().clamp(min=1)
