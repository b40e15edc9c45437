"""Responses: how a prediction becomes noisy data."""
