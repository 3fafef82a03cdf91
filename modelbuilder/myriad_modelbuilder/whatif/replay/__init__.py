"""Running a scenario or a trace through the real kernel and scheduler, in virtual time."""
