"""Learning: corrections to a real pool's predictions, from the steps that were measured on it."""
