"""Finds ONNX Runtime builds and keeps one cached environment for each."""
