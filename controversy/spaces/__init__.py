"""Spaces: parameters to stimuli."""
