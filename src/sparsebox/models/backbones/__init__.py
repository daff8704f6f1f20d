"""Pretrained timm networks as the source of feature maps."""
