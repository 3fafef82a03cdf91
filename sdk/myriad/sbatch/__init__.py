"""Slurm's batch scripts as jobs: reading their directives, and running them with `srun`."""
