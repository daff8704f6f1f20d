"""Faster R-CNN with a feature pyramid, in fixed shapes."""

from sparsebox.models.faster_rcnn.network import FasterRCNN

__all__ = ["FasterRCNN"]
