"""What kubemolt stores in a cluster, and the vocabulary that every layer shares."""
