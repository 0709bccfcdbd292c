"""Runs inside the environment under test. Imports only the stdlib, numpy and onnxruntime."""
