"""What the tests and benchmarks share: real programs, on loopback."""
