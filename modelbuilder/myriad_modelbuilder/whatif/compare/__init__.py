"""What if? Variants of one workload, replayed over the same seeds and set against a baseline."""
