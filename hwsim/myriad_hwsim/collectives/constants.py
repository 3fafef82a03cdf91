"""The collective engine's fitted constants. Each default is its value before any fit."""

import functools
import json
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

CONSTANTS_FILE = Path(__file__).with_name("constants.json")


@dataclass(frozen=True)
class Constants:
    """Times start from NCCL's own tuning table, and shares from vendors' planning figures."""

    launch_s: float = 8e-6
    """Starting a collective and noticing that it has ended."""
    step_s: float = 0.6e-6
    """One hand-over between chips, beyond the time on the wire."""
    peer_s: float = 0.25e-6
    """Posting one more peer's message in an all-to-all or an in-switch reduction."""
    tree_level_steps: float = 3.0
    """A level of a tree inside a domain, in hand-overs."""
    in_switch_start_s: float = 17e-6
    """The barriers around a reduction in the switch."""
    network_start_s: float = 15e-6
    """Waking the hosts' network threads, once for each pass over the data."""
    network_step_s: float = 4e-6
    """One hand-over from NIC to NIC."""

    eager_slowdown: float = 1.0
    """The extra wire time of the low-latency protocol, whose flags take half of each packet."""
    bulk_start_s: float = 20e-6
    """What the full-rate protocol adds to the launch, filling and draining its buffers."""
    bulk_step_s: float = 2.8e-6
    """What it adds to each hand-over."""
    bulk_network_step_s: float = 11e-6
    bulk_peer_s: float = 1e-6
    """What it adds for each peer of an all-to-all."""
    bulk_in_switch_s: float = 8e-6
    """What it adds for each member of an in-switch reduction."""

    link_efficiency: Mapping[str, float] = field(
        default_factory=lambda: {"switch": 0.78, "mesh": 0.7, "torus": 0.9}
    )
    """The share of line rate that a long ring sustains, by family of fabric."""
    nic_efficiency: float = 0.92
    pair_efficiency: float = 0.87
    """Two chips open too few channels to fill their links. From here on, shares of a ring's."""
    exchange_efficiency: float = 0.92
    tree_efficiency: float = 0.9
    in_switch_efficiency: float = 0.82
    fan_in_efficiency: float = 0.98
    """What an in-switch reduction keeps each time that its members double beyond eight."""
    tree_nics: float = 8.0
    """The most NICs of one domain that one tree drives."""

    latency_scale: Mapping[str, float] = field(default_factory=dict)
    """By chip architecture; 1 for one that nobody has measured."""
    efficiency_scale: Mapping[str, float] = field(default_factory=dict)


@functools.cache
def fitted_constants() -> Constants:
    return Constants(**json.loads(CONSTANTS_FILE.read_text(encoding="utf-8")))
