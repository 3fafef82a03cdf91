"""Choosing the sizes of jobs that give a range, when they start and while they run."""
