"""Models and data sets: their files, versions and lineage."""
