from pathlib import Path

MEASUREMENTS = Path(__file__).parents[2] / "measurements"
