"""A finding or a plan in, steps and blockers out. No I/O."""
