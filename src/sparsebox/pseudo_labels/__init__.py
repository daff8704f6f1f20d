"""Pseudo labels: a teacher's detections, a filter that judges them by the ground truth, and a threshold per class."""
