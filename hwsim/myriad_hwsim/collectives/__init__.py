"""The collective engine: how long any set of chips takes to reduce, gather or exchange data."""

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
