"""Handing a design to the software that runs the experiment."""
