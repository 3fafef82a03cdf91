"""Who is calling, what they may do, and the record of what they did."""

from myriad_kernel.access.caller import Caller
from myriad_kernel.access.calls import Call
from myriad_kernel.access.gate import Gate, new_token, token_hash

__all__ = ["Call", "Caller", "Gate", "new_token", "token_hash"]
