"""Trained models: their file, their preprocessing and their predictions."""
