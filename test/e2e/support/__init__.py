"""What the end-to-end tests and the benchmarks share. None of it uses Quartet's own code."""
