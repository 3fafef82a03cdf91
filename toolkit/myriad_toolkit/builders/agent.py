"""The builder of agents."""

from collections.abc import Callable
from typing import Any, Self

from myriad.apps import AppSource
from myriad_toolkit.builders import parts
from myriad_toolkit.values.types import written


class AgentBuilder:
    """Pass one to `client.apps.deploy` as a whole app, or to `AppBuilder.agent` as a block."""

    def __init__(self, name: str, model: str, description: str = "") -> None:
        """The `description` is what agents that may hand off to this one are told."""
        self._name = name
        self._spec: dict[str, Any] = {"model": model}
        self._set(description=description or None)
        self._brought: list[AppSource] = []
        self._others: list[AgentBuilder] = []

    def instructions(self, text: str) -> Self:
        return self._set(instructions=text)

    def tool(self, *tools: Callable[..., Any] | str) -> Self:
        """Typed functions at the top level of a file, or the names of tools that the app has."""
        self._brought += [parts.of_function(each) for each in tools if not isinstance(each, str)]
        return self._add("tools", *(t if isinstance(t, str) else t.__name__ for t in tools))

    def toolset(self, name: str, /, **fields: Any) -> Self:
        """An entry under `tools:`, such as an MCP server or an HTTP call, with all that it has."""
        self._brought.append(parts.of_toolset(name, fields))
        return self._add("tools", name)

    def must_use_tool(self) -> Self:
        return self._set(must_use_tool=True)

    def files(self, *paths: str) -> Self:
        """More files for the tools, relative to the current folder."""
        self._brought.append(parts.of_files(paths))
        return self

    def knowledge(self, *bases: str, passages: int | None = None) -> Self:
        return self._add("knowledge", *bases)._set(passages=passages)

    def memory(self, turns: int) -> Self:
        return self._set(memory=turns)

    def returns(self, type: Any) -> Self:
        """A Python type, a pydantic class, or a list of the possible answers."""
        return self._set(returns=written(type))

    def handoff(self, *agents: "AgentBuilder") -> Self:
        self._others += agents
        return self._add("handoffs", *(agent._name for agent in agents))

    def limits(
        self,
        *,
        max_steps: int | None = None,
        max_cost: float | None = None,
        max_total_tokens: int | None = None,
        max_tokens: int | None = None,
        max_result_chars: int | None = None,
    ) -> Self:
        return self._set(
            max_steps=max_steps,
            max_cost=max_cost,
            max_total_tokens=max_total_tokens,
            max_tokens=max_tokens,
            max_result_chars=max_result_chars,
        )

    def temperature(self, value: float) -> Self:
        return self._set(temperature=value)

    def price(self, **prices: float) -> Self:
        """Of its model: `input_price` and `output_price` for a million tokens, and `call_price`."""
        self._brought.append(AppSource(spec={"prices": {self._spec["model"]: prices}}))
        return self

    def build(self) -> AppSource:
        """An app of this agent, by its name. Raises `InvalidInput` for what is wrong with it."""
        from myriad_toolkit.apps.validation import check_offline

        own = {"name": self._name} | {k: v for k, v in self._spec.items() if k == "description"}
        check_offline(source := parts.combined([AppSource(spec=own), self._source()]))
        return source

    def _source(self) -> AppSource:
        """Unchecked, and with all that it may hand off to."""
        team = [self]
        for member in team:
            team += [other for other in member._others if other not in team]
        agents = (AppSource(spec={"agents": {each._name: each._spec}}) for each in team)
        return parts.combined([*agents, *(brought for each in team for brought in each._brought)])

    def _set(self, **fields: Any) -> Self:
        self._spec |= {field: value for field, value in fields.items() if value is not None}
        return self

    def _add(self, field: str, *names: str) -> Self:
        self._spec[field] = [*dict.fromkeys([*self._spec.get(field, ()), *names])]
        return self
