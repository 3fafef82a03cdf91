"""The `slurm` driver: it runs jobs on an existing Slurm cluster, as an ordinary user."""
