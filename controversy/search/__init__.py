"""Searches: climbing a function over a space. None knows an objective by name."""
