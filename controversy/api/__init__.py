"""The verbs, and the results that they give."""
