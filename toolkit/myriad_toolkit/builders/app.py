"""The builders of apps and of maps."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Self, TypedDict, Unpack

from myriad.apps import AppSource
from myriad.errors import InvalidInput
from myriad_toolkit.builders import parts
from myriad_toolkit.builders.agent import AgentBuilder
from myriad_toolkit.values.types import written


class Options(TypedDict, total=False):
    """What every block takes."""

    when: str
    after: str | Sequence[str]
    retries: int
    timeout: str | float


class ModelOptions(Options, total=False):
    instructions: str | None
    sources: str | None
    memory: int | None
    # A Python type, a pydantic class, or a list of the possible answers.
    returns: Any
    max_tokens: int | None
    temperature: float | None


class WorkflowBuilder:
    """The blocks of an app or a map. Templates use each block's name for its result."""

    def __init__(self) -> None:
        self._spec: dict[str, Any] = {}
        # The tools, agents and files that blocks have brought along.
        self._brought: list[AppSource] = []

    def block(self, name: str, type: str, /, **fields: Any) -> Self:
        """A block of any type, such as a plug-in's."""
        given = {field: value for field, value in fields.items() if value is not None}
        if name in (blocks := self._spec.setdefault("blocks", {})):
            raise InvalidInput(f"Two blocks are named {name!r}. Rename one.")
        blocks[name] = {"type": type} | given
        return self

    def model(self, name: str, model: str, prompt: str, **options: Unpack[ModelOptions]) -> Self:
        options["returns"] = written(options.get("returns"))
        return self.block(name, "model", model=model, prompt=prompt, **options)

    def retrieve(
        self,
        name: str,
        knowledge: str,
        query: str,
        *,
        limit: int | None = None,
        memory: int | None = None,
        **options: Unpack[Options],
    ) -> Self:
        fields = {"knowledge": knowledge, "query": query, "limit": limit, "memory": memory}
        return self.block(name, "retrieve", **fields, **options)

    def template(self, name: str, template: Any, **options: Unpack[Options]) -> Self:
        return self.block(name, "template", template=template, **options)

    def branch(
        self,
        name: str,
        cases: Mapping[str, str],
        *,
        otherwise: str | None = None,
        **options: Unpack[Options],
    ) -> Self:
        return self.block(name, "branch", cases=dict(cases), otherwise=otherwise, **options)

    def map(
        self,
        name: str,
        over: str | Sequence[Any],
        blocks: "WorkflowBuilder",
        *,
        each: str | None = None,
        parallel: int | None = None,
        **options: Unpack[Options],
    ) -> Self:
        self._brought += blocks._brought
        inner = blocks._spec | dict(options)
        return self.block(name, "map", over=over, each=each, parallel=parallel, **inner)

    def tool(
        self,
        name: str,
        tool: str | Callable[..., Any],
        arguments: Mapping[str, Any] | str | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """`tool` is a function at the top level of a file, or a name from a `toolset`."""
        if not isinstance(tool, str):
            self._brought.append(parts.of_function(tool))
        named = tool if isinstance(tool, str) else tool.__name__
        return self.block(name, "tool", tool=named, arguments=arguments, **options)

    def agent(
        self, name: str, agent: AgentBuilder, prompt: str, **options: Unpack[Options]
    ) -> Self:
        self._brought.append(agent._source())
        return self.block(name, "agent", agent=agent._name, prompt=prompt, **options)

    def approval(
        self, name: str, question: str, *, details: Any = None, **options: Unpack[Options]
    ) -> Self:
        return self.block(name, "approval", question=question, details=details, **options)

    def output(self, template: Any) -> Self:
        self._spec["output"] = template
        return self


class AppBuilder(WorkflowBuilder):
    """Pass one to `client.apps.deploy`."""

    def __init__(self, name: str, description: str = "") -> None:
        super().__init__()
        self._spec |= {"name": name} | ({"description": description} if description else {})

    def inputs(self, **types: Any) -> Self:
        """Python types, such as `text=str` or `limit=int | None`. By default there is `text`."""
        self._spec["inputs"] = written(types)
        return self

    def toolset(self, name: str, /, **fields: Any) -> Self:
        """An entry under `tools:`, such as an MCP server or an HTTP call."""
        self._brought.append(parts.of_toolset(name, fields))
        return self

    def files(self, *paths: str) -> Self:
        """More files for the tools, relative to the current folder."""
        self._brought.append(parts.of_files(paths))
        return self

    def price(self, model: str, **prices: float) -> Self:
        """`input_price` and `output_price` for a million tokens, and `call_price`."""
        self._spec.setdefault("prices", {})[model] = prices
        return self

    def build(self) -> AppSource:
        """Raises `InvalidInput` for a cycle, an unknown name or a type mismatch."""
        from myriad_toolkit.apps.validation import check_offline

        check_offline(source := parts.combined([AppSource(spec=self._spec), *self._brought]))
        return source
