"""The back end for NVIDIA GPUs. Only `--device cuda` imports it."""
