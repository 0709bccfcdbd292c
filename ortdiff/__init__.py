"""Measure ONNX Runtime memory leaks across releases and execution providers."""

__version__ = "0.1.0"
