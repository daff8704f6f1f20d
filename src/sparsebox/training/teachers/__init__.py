"""What a run learns beyond its labels: pseudo labels, distillation and replay."""
