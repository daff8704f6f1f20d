"""Reading and writing datasets and detections. Nothing here imports torch."""
