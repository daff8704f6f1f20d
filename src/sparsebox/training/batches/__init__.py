"""From a dataset to batches: examples, their order, their augmentation and the loader."""
