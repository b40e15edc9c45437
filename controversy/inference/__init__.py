"""Comparing models on measured responses."""
