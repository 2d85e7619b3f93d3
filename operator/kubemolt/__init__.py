"""Makes Kubernetes upgrades that change an immutable field pass on the first try."""
