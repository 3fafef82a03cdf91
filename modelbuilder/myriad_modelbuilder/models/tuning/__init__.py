"""Real fine-tuning."""
