"""Objectives: predictions to one number, where higher is better."""
