"""What a run of an agent has used, and what it may still use."""

from dataclasses import dataclass

from myriad.errors import MyriadError
from myriad.replies import TokenUsage
from myriad_toolkit.workflows.spec import AgentSpec


@dataclass
class _Tally:
    """What an agent, and those that it handed off to, have used."""

    name: str
    agent: AgentSpec
    steps: int = 0
    tokens: int = 0
    cost: float = 0.0


class RunBudget:
    """Counts stored steps again as they are replayed, so a replay decides as the first run did."""

    def __init__(self) -> None:
        self._tallies: list[_Tally] = []
        self.steps = 0

    def admit(self, name: str, agent: AgentSpec) -> None:
        """From now on, this agent's limits hold too."""
        self._tallies.append(_Tally(name, agent))

    @property
    def steps_left(self) -> int:
        return min(each.agent.max_steps - each.steps for each in self._tallies)

    def spend(self, model: str, usage: TokenUsage) -> None:
        self.steps += 1
        for tally in self._tallies:
            tally.steps += 1
            tally.tokens += usage.input_tokens + usage.output_tokens
            tally.cost += usage.cost or 0.0
            if usage.cost is None and tally.agent.max_cost is not None:
                raise MyriadError(
                    f"{tally.name} has a `max_cost`, but the model {model} has no price. "
                    "Give it one under `prices`.",
                    "PRICE_MISSING",
                )

    def require_more(self) -> None:
        for tally in self._tallies:
            for limit, used in (
                ("max_steps", tally.steps),
                ("max_cost", tally.cost),
                ("max_total_tokens", tally.tokens),
            ):
                if (most := getattr(tally.agent, limit)) is not None and used >= most:
                    raise MyriadError(
                        f"{tally.name} was stopped before it had an answer. "
                        f"Its `{limit}` is {most:,.10g}, and it has used {used:,.10g}.",
                        "LIMIT_REACHED",
                    )
