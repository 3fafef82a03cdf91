"""Training across pools of different chips, with uneven batch shares or uneven stages.

Unlike the search on one pool, this one is not exhaustive. It assumes that transfers between pools
overlap with computation as well as a pool's own do, which no measured run checks.
"""
