"""An entry under `tools:` in an app, and the tools that it turns out to offer."""

import re
import shlex
from typing import Annotated, Any, Literal, Self

from pydantic import BaseModel, BeforeValidator, Field, model_validator

from myriad.specs.mounts import Mounts
from myriad.validation import Duration, Name, OneOrMore, Spec, field_error
from myriad_toolkit.tools import urls
from myriad_toolkit.values.types import STRING, Schema, Type, kind_of, object_of, schema_of

_KINDS = ("python", "mcp", "http", "plugin")
_HTTP_ONLY = ("method", "description", "parameters", "returns")
# These say where a request goes and how long it is.
_RESERVED_HEADERS = ("host", "content-length", "transfer-encoding", "connection", "upgrade")

_Text = Annotated[str, Field(max_length=8192)]
_Texts = Annotated[dict[str, _Text], Field(max_length=64)]
_Upper = BeforeValidator(lambda value: value.upper() if isinstance(value, str) else value)


class ToolSpec(Spec):
    python: _Text | None = None
    """A file of the app, whose functions are the tools."""
    mcp: Annotated[tuple[_Text, ...], Field(min_length=1, max_length=256)] | None = None
    """The command or the URL of an MCP server."""
    http: _Text | None = None
    """A URL, in which `{name}` stands for an argument."""
    plugin: Name | None = None
    """The name of an installed plug-in."""

    only: Annotated[tuple[str, ...], OneOrMore, Field(max_length=128)] = ()
    """Which of its tools to take, instead of all."""
    prefix: Annotated[str, Field(pattern=r"^[A-Za-z0-9_-]*$", max_length=32)] = ""
    """Goes before their names, where two entries would clash."""
    changes_things: bool | dict[str, bool] | None = None
    """Overrules the tools' own marks, for all or by name."""
    timeout: Duration = 60.0
    """For one call."""
    env: _Texts = Field(default_factory=dict)
    """Variables for Python tools and local MCP servers."""
    mounts: Mounts = ()
    """Paths of the server that a Python tool or a local MCP server may use."""
    headers: _Texts = Field(default_factory=dict)
    """For HTTP tools and remote MCP servers."""

    method: Annotated[Literal["GET", "POST", "PUT", "PATCH", "DELETE"], _Upper] = "GET"
    """The method of an HTTP tool."""
    description: Annotated[str, Field(max_length=2000)] = ""
    """What a model is told of an HTTP tool."""
    parameters: Type = Field(default_factory=dict)
    """Its arguments' types. Those not in the URL go into the query or a JSON body."""
    returns: Type = "any"
    """The type of its reply. Only the listed fields are kept."""

    @property
    def url(self) -> str | None:
        """Of an HTTP tool or a remote MCP server."""
        return self.mcp[0] if self.mcp and "://" in self.mcp[0] else self.http

    @property
    def runs_code(self) -> bool:
        """The tenant's own, as against a plug-in that an admin has installed."""
        return self.url is None and self.plugin is None

    @property
    def http_parameters(self) -> Schema:
        """A name that only the URL mentions is text."""
        declared = schema_of(self.parameters)
        in_url = urls.placeholders(self.http or "")
        fields = dict.fromkeys(in_url, STRING) | declared.get("properties", {})
        optional = fields.keys() - {*in_url, *declared.get("required", ())}
        return object_of(fields, frozenset(optional))

    @classmethod
    def _expand(cls, data: Any) -> Any:
        match data:
            case {"mcp": str(line)}:
                try:
                    return data | {"mcp": shlex.split(line)}
                except ValueError as error:
                    raise field_error("mcp", str(error).lower()) from None
        return data

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(getattr(self, kind) is not None for kind in _KINDS) != 1:
            raise ValueError("give exactly one of `python`, `mcp`, `http` and `plugin`")
        if self.python is not None and not self.python.endswith(".py"):
            raise field_error("python", "should name a file that ends in .py")
        for name in _HTTP_ONLY:
            default = type(self).model_fields[name].get_default(call_default_factory=True)
            if self.http is None and getattr(self, name) != default:
                raise field_error(name, "is for `http` tools only")
        if kind_of(schema_of(self.parameters)) != "object":
            raise field_error("parameters", "should be `name: type` pairs, as in `city: string`")
        if self.mcp and self.url and (self.mcp[1:] or urls.placeholders(self.url)):
            raise field_error("mcp", "should be a command, or a URL alone")
        if self.url is not None:
            try:
                urls.check(self.url)
            except ValueError as error:
                raise field_error("mcp" if self.mcp else "http", str(error)) from None
        return self

    @model_validator(mode="after")
    def _check_settings(self) -> Self:
        # A variable such as LD_PRELOAD would let a tenant run code that it may not.
        if self.env and not self.runs_code:
            raise field_error("env", "is for Python tools and local MCP servers only")
        if self.mounts and not (self.runs_code and all(mount.path for mount in self.mounts)):
            raise field_error("mounts", "takes paths, for Python tools and local MCP servers only")
        if self.headers and self.url is None:
            raise field_error("headers", "are for HTTP tools and remote MCP servers only")
        for name, value in self.env.items():
            if not re.fullmatch(r"[A-Za-z_]\w*", name) or "\0" in value:
                raise field_error(("env", name), "is not a valid variable")
        for name, value in self.headers.items():
            if not re.fullmatch(r"[A-Za-z0-9_-]+", name) or name.lower() in _RESERVED_HEADERS:
                raise field_error(("headers", name), "is not a header that a tool may set")
            if not (value.isascii() and value.isprintable()):
                raise field_error(("headers", name), "should be one line of ASCII")
            if urls.placeholders(value):
                raise field_error(("headers", name), "an argument may stand only in the URL")
        return self


class Tool(BaseModel, frozen=True):
    """Found when the app is deployed, and stored with that version."""

    name: str
    # The entry under `tools:` that offers it.
    source: str
    description: str
    # Both have been through `plain_schema`. An unknown result is `{}`.
    parameters: Schema
    returns: Schema
    # An agent asks a person before it calls such a tool.
    changes_things: bool
    # As its source knows it, if that differs.
    own_name: str = ""
