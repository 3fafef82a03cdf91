"""The real machines under the simulated cluster: one with embedded Ray, or a Ray cluster's."""
