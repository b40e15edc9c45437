"""Judging a set of stimuli, with random numbers that no search has seen."""
