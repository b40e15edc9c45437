"""A study file, or the flags that stand for one, becomes objects and then a result."""
