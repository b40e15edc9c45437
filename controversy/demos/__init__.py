"""Whole studies that need no download. Each has `run(seed, progress)`."""
