"""Objects in, findings out. No I/O."""
