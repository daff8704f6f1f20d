"""The commands that work on datasets. Nothing here imports torch."""
