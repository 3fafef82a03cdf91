"""When waiting jobs will start: the real scheduler, run forward on a copy of the state."""
