"""The collective engine: how long any set of chips takes to reduce, gather or exchange data.

Every algorithm that applies is timed, and the fastest is taken:

    time = latency + wire + eager × bulk / (eager + bulk)

Latency is the launch and the chain of hops. Wire is the time of the busiest link (fabric, NIC or
pod uplink) at its sustained rate. The last term is the protocol's; see `algorithms`.

Groups that run at once share NICs, links and uplinks, and the worst-placed one counts. In an uneven
group, the domain with the fewest members sets how many NICs carry the traffic. With broken parts, a
group keeps the share of links that its worst chip has left, and one break halves a ring.
"""

from myriad_hwsim.collectives.bridge import BridgedCommunicator
from myriad_hwsim.collectives.communicator import CollectiveTime, Communicator
from myriad_hwsim.collectives.conditions import Conditions
from myriad_hwsim.collectives.contention import uplink_shares
from myriad_hwsim.collectives.ops import Op

__all__ = [
    "BridgedCommunicator",
    "CollectiveTime",
    "Communicator",
    "Conditions",
    "Op",
    "uplink_shares",
]
