"""Writes the layers of an ONNX model as kiln types and weights. See docs/export.md."""
