"""Matching, sampling, the rules and the loss, on plain tensors. Nothing here knows our detector.

Shape letters: B images, M padded boxes, R proposals or anchors, K classes.
"""

from sparsebox.sampling.loss import sigmoid_loss
from sparsebox.sampling.rules import Federated, PartAware, Rule, Subclasses
from sparsebox.sampling.targets import Targets

__all__ = ["Federated", "PartAware", "Rule", "Subclasses", "Targets", "sigmoid_loss"]
