"""Calibrating one system to one site, from the benchmarks and step times measured there."""
