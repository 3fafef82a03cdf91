"""What all the calls for one request have used and cost, whether or not they answered it."""

from dataclasses import replace

from myriad_modelbuilder.models.routing.members import RouteMember
from myriad_modelbuilder.models.serving.backend import Chunk
from myriad_modelbuilder.models.serving.requests import TokenUsage


class Bill:
    def __init__(self) -> None:
        self._calls: list[tuple[RouteMember, TokenUsage]] = []

    def open(self, member: RouteMember) -> None:
        self._calls.append((member, TokenUsage(0)))
        member.spent += member.call_price or 0

    def stamped(self, chunk: Chunk) -> Chunk:
        """The latest call's chunk, with the usage and the cost of them all."""
        member, before = self._calls[-1]
        if chunk.delta.usage:
            self._calls[-1] = member, chunk.delta.usage
            member.spent += member.cost_of(chunk.delta.usage) - member.cost_of(before)
        usages = [usage for _, usage in self._calls]
        total = TokenUsage(
            sum(usage.input_tokens for usage in usages),
            sum(usage.output_tokens for usage in usages),
            sum(usage.cpu_s for usage in usages),
        )
        priced = all(member.call_price is not None for member, _ in self._calls)
        cost = sum(member.cost_of(usage) for member, usage in self._calls) if priced else None
        return Chunk(replace(chunk.delta, usage=total), chunk.origin, cost)

    @property
    def is_itemised(self) -> bool:
        """Whether the latest call has told its usage so far. Providers tell it only at the end."""
        return self._calls[-1][1].input_tokens > 0
