"""Models that other packages add, through the entry point group `myriad.providers`."""
