"""The machine: child processes, platforms and GPUs."""
