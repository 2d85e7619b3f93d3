"""The local cluster that the demo and the tests share."""
