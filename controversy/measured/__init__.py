"""From what a lab hands in to `Data`: arrays, patterns and long tables."""
