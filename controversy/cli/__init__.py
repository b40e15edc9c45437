"""The command line. Flags become a study."""
