"""The agent for Python targets. It imports only the protocol, the stdlib, numpy and onnxruntime."""
