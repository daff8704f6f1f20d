"""The ONNX graph that `export` writes. These modules need the extra `onnx`."""
