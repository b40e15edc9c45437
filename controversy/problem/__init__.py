"""Problems join an ensemble, a space and an objective into all that a search sees."""
