"""What a run of an agent has used, and what it may still use."""

from dataclasses import dataclass

from myriad.errors import MyriadError
from myriad.replies import TokenUsage
from myriad_toolkit.workflows.agent_spec import AgentSpec


@dataclass
class _Account:
    """Of an agent and those that came after it."""

    name: str
    agent: AgentSpec
    steps: int = 0
    tokens: int = 0
    cost: float = 0.0


class Budget:
    """Counts stored steps again as they are replayed, so a replay decides as the first run did."""

    def __init__(self) -> None:
        self._accounts: list[_Account] = []
        self.steps = 0

    def admit(self, name: str, agent: AgentSpec) -> None:
        """From now on, this agent's limits hold too."""
        self._accounts.append(_Account(name, agent))

    @property
    def steps_left(self) -> int:
        return min(each.agent.max_steps - each.steps for each in self._accounts)

    def spend(self, model: str, usage: TokenUsage) -> None:
        self.steps += 1
        for account in self._accounts:
            account.steps += 1
            account.tokens += usage.input_tokens + usage.output_tokens
            account.cost += usage.cost or 0.0
            if usage.cost is None and account.agent.max_cost is not None:
                raise MyriadError(
                    f"{account.name} has a `max_cost`, but the model {model} has no price. "
                    "Give it one under `prices`.",
                    "PRICE_MISSING",
                )

    def require_more(self) -> None:
        for account in self._accounts:
            for limit, used in (
                ("max_steps", account.steps),
                ("max_cost", account.cost),
                ("max_total_tokens", account.tokens),
            ):
                if (most := getattr(account.agent, limit)) is not None and used >= most:
                    raise MyriadError(
                        f"{account.name} was stopped before it had an answer. "
                        f"Its `{limit}` is {most:,.10g}, and it has used {used:,.10g}.",
                        "LIMIT_REACHED",
                    )
