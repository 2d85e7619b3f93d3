"""`make bench`: kubemolt beside the alternatives, on the sandbox. It is no test, and asserts no time."""
