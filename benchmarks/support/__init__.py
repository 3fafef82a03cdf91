"""What several benchmarks share, and the peers and data sets that they need."""
