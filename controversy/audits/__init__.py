"""Checks that tell reconstruction from classification plus hallucination."""
