"""NVIDIA GPUs, seen from outside through NVML."""
