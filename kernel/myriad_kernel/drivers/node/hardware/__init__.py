"""A machine's cores, memory and devices, and how a worker is given its part of them."""
