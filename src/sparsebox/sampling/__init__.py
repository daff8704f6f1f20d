"""Matching, sampling, the rules and the loss, on plain tensors. Nothing here knows our detector.

Shape letters: B images, M padded boxes, Q a teacher's padded boxes, R proposals or anchors, K classes.
"""

from sparsebox.sampling.criterion import Criterion, Losses
from sparsebox.sampling.loss import sigmoid_loss
from sparsebox.sampling.rules import Federated, IgnoreExtra, PartAware, Propensity, Rule, SoftSampling, Subclasses
from sparsebox.sampling.targets import Extra, Targets

__all__ = [
    "Criterion",
    "Extra",
    "Federated",
    "IgnoreExtra",
    "Losses",
    "PartAware",
    "Propensity",
    "Rule",
    "SoftSampling",
    "Subclasses",
    "Targets",
    "sigmoid_loss",
]
