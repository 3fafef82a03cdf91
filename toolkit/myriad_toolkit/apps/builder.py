"""Apps written in Python. A builder gives the same spec as the YAML file would."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, Self, TypedDict, Unpack

from myriad.apps import AppSource
from myriad.errors import InvalidInput
from myriad.specs.apps import with_files
from myriad_toolkit.agents.builder import AgentBuilder
from myriad_toolkit.agents.combining import combined
from myriad_toolkit.tools.shipping import shipped
from myriad_toolkit.values.types import written


class Options(TypedDict, total=False):
    """What every block takes."""

    when: str
    after: str | Sequence[str]
    retries: int
    timeout: str | float


class Blocks:
    """A workflow. Each method adds a block, by the name that templates then use for its result."""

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

    def model(
        self,
        name: str,
        model: str,
        prompt: str,
        *,
        instructions: str | None = None,
        sources: str | None = None,
        memory: int | None = None,
        returns: Any = None,
        max_tokens: int | None = None,
        temperature: float | None = None,
        **options: Unpack[Options],
    ) -> Self:
        """`returns` is a Python type, a pydantic class, or a list of the possible answers."""
        return self.block(
            name,
            "model",
            model=model,
            prompt=prompt,
            instructions=instructions,
            sources=sources,
            memory=memory,
            returns=returns and written(returns),
            max_tokens=max_tokens,
            temperature=temperature,
            **options,
        )

    def retrieve(
        self,
        name: str,
        knowledge: str,
        query: str,
        *,
        limit: int | None = None,
        **options: Unpack[Options],
    ) -> Self:
        return self.block(
            name, "retrieve", knowledge=knowledge, query=query, limit=limit, **options
        )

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
        blocks: "Blocks",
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
            self._brought.append(shipped(tool))
        named = tool if isinstance(tool, str) else tool.__name__
        return self.block(name, "tool", tool=named, arguments=arguments, **options)

    def agent(
        self, name: str, agent: AgentBuilder, prompt: str, **options: Unpack[Options]
    ) -> Self:
        self._brought.append(source := agent.source())
        first = next(iter(source.spec["agents"]))
        return self.block(name, "agent", agent=first, prompt=prompt, **options)

    def approval(
        self, name: str, question: str, *, details: Any = None, **options: Unpack[Options]
    ) -> Self:
        return self.block(name, "approval", question=question, details=details, **options)

    def output(self, template: Any) -> Self:
        self._spec["output"] = template
        return self


class AppBuilder(Blocks):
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
        fields |= {key: written(fields[key]) for key in ("parameters", "returns") if key in fields}
        self._brought.append(with_files({"tools": {name: fields}}, Path()))
        return self

    def files(self, *paths: str) -> Self:
        """More files for the tools, relative to the current folder."""
        self._brought.append(with_files({"files": list(paths)}, Path()))
        return self

    def price(self, model: str, **prices: float) -> Self:
        """`input_price` and `output_price` for a million tokens, and `call_price`."""
        self._spec.setdefault("prices", {})[model] = prices
        return self

    def build(self) -> AppSource:
        """Raises `InvalidInput` for a cycle, an unknown name or a type mismatch."""
        from myriad_toolkit.apps.vetting import check_alone

        check_alone(source := combined([AppSource(spec=self._spec), *self._brought]))
        return source
