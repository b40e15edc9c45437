"""The maths of features whose mapping to channels is unknown: only their inner products count."""
