"""Slurm's queue rules, which a replay may follow in place of ours."""
