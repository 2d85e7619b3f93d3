"""Reads the wanted state out of deployers' records. No I/O."""
