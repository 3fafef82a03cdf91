"""Programs that nodes run: a job's command, and the engine of a serving job's replicas."""

import re
from pathlib import PurePosixPath
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from myriad.specs.mounts import Mounts
from myriad.validation import AnyCase, Count, Duration, Name, OneOrMore, Spec, field_error


def _as_written(value: Any) -> Any:
    if isinstance(value, bool | float):  # What was written, such as 1.10 or true, is lost.
        raise ValueError("put it in quotes, so that the program gets it as you wrote it")
    return value


def _one_name(name: str) -> str:
    step = name.removesuffix("/")
    if step in ("", "..") or "/" in step or not step.isprintable() or len(step.encode()) > 255:
        raise ValueError("should be the name of one file or folder, or `.` for the top")
    return name


# A registered `name`, `name@3` or `name@alias`. A client also takes a path, or a model's hub id,
# and registers what it finds there.
Reference = Annotated[str, Field(min_length=1, max_length=4096)]
Argument = Annotated[
    str, Field(max_length=65_536, pattern=r"^[^\x00]*$"), BeforeValidator(_as_written)
]
_Requirement = Annotated[str, Field(min_length=1, max_length=2048, pattern=r"^[^\x00\n]*$")]
VariableName = Annotated[str, Field(max_length=256, pattern=r"^[A-Za-z_][A-Za-z0-9_]*$")]
_FileName = Annotated[str, AfterValidator(_one_name)]
MOST_VARIABLES = 256
# Programs get the values of these, so a file's `1e-3` must not become `0.001`.
TEXT_FIELDS = ("command", "args", "env", "sweep")
EngineName = Literal["builtin", "vllm", "llamacpp", "command"]
# The fields that only some engines have.
_ENGINES_WITH = {
    "command": ("command",),
    "args": ("vllm", "llamacpp"),
    "health": ("command",),
    "quantize": ("llamacpp",),
    "tool_parser": ("vllm",),
}


class ProgramSpec(Spec):
    """A command, and what it is given. Text is run by `sh -c`, and a list as it stands."""

    command: Annotated[tuple[Argument, ...], Field(max_length=4096)] = ()
    """Text is run by `sh -c`, and a list as it stands."""
    env: Annotated[dict[VariableName, Argument], Field(max_length=MOST_VARIABLES)] = Field(
        default_factory=dict
    )
    """Variables. Colleagues can read the values, except a batch script's, and viewers cannot."""
    secrets: Annotated[tuple[VariableName, ...], Field(max_length=256), OneOrMore] = ()
    """Further variables, each set to the secret of that name. Logs show `***`."""
    # The client sends digests for the paths, and a folder as a zip whose name ends with a slash.
    files: Annotated[dict[_FileName, Reference], Field(max_length=256)] = Field(
        default_factory=dict
    )
    """Files and folders to send, as a list or as `name: path` pairs."""
    mounts: Mounts = ()
    """Folders of the node, data sets and models that it may see."""
    requirements: Annotated[tuple[_Requirement, ...], Field(max_length=1024), OneOrMore] = ()
    """What pip installs first: a list, or the name of a requirements file."""
    setup: Argument | None = None
    """A shell script that runs after that, once on each node."""

    @classmethod
    def _expand(cls, data: Any) -> Any:
        if isinstance(data, dict) and isinstance(data.get("command"), str):
            data["command"] = ("/bin/sh", "-c", data["command"])
        if isinstance(data, dict) and isinstance(data.get("files"), str):
            data["files"] = [data["files"]]
        if isinstance(data, dict) and isinstance(paths := data.get("files"), list):
            data["files"] = {_name_for(str(path)): path for path in paths}
            if len(data["files"]) < len(paths):
                raise field_error("files", "two have the same name. Give `name: path` pairs")
        if isinstance(data, dict) and isinstance(lines := data.get("setup"), list):
            data["setup"] = "\n".join(lines) if all(type(x) is str for x in lines) else lines
        return _with_requirements_file(data) if isinstance(data, dict) else data

    @model_validator(mode="after")
    def _check_secrets(self) -> Self:
        if both := self.env.keys() & self.secrets:
            raise field_error("secrets", f"{min(both)} is in env too. Keep one")
        return self


class EngineSpec(ProgramSpec):
    """What runs each replica. All but `builtin` are programs that speak OpenAI's API."""

    name: Annotated[EngineName, AnyCase] = "builtin"
    """Giving a `command` implies the last."""
    args: Annotated[tuple[Argument, ...], Field(max_length=1024), OneOrMore] = ()
    """Options for vLLM or llama.cpp, added after Myriad's."""
    context_tokens: Count | None = None
    """The longest request with its reply. By default 4,096, or in vLLM what fits."""
    health: Annotated[str, Field(pattern=r"^/[!-~]{0,255}$")] | None = None
    """For a command: a path that answers 5xx until it is ready. By default `/v1/models`."""
    start_timeout: Duration | None = None
    """How long it has to become healthy. By default 30m."""
    quantize: Annotated[Name, AnyCase] | None = None
    """For llama.cpp, a type such as `q8_0`. Without it, the weights stay as they are."""
    tool_parser: Annotated[str, Field(pattern=r"^\w{1,64}$")] | None = None
    """vLLM's `--tool-call-parser`, which it needs for tools."""

    @property
    def is_builtin(self) -> bool:
        return self.name == "builtin"

    @property
    def runs_own_code(self) -> bool:
        """Whether the tenant chooses what runs, as with a command."""
        return any(getattr(self, name) for name in (*ProgramSpec.model_fields, "args"))

    @classmethod
    def _expand(cls, data: Any) -> Any:
        if isinstance(data, str):
            return {"name": data}
        if isinstance(data, dict) and data.get("command"):
            data.setdefault("name", "command")
        return super()._expand(data)

    @model_validator(mode="after")
    def _check_fields(self) -> Self:
        if self.name == "command" and not self.command:
            raise ValueError("give the program as its `command`")
        for field in (field for field, value in self if value and field != "name"):
            if self.is_builtin:
                raise field_error(field, "the builtin engine has no settings. Give a `name`")
            if self.name not in _ENGINES_WITH.get(field, [self.name]):
                raise field_error(field, f"only for {' and '.join(_ENGINES_WITH[field])} engines")
        return self


def _with_requirements_file(data: dict[str, Any]) -> dict[str, Any]:
    """One that lies beside the job's file is sent without being listed again."""
    given, files = data.get("requirements"), data.get("files", {})
    if isinstance(files, dict) and not files.keys() & {".", "./"}:
        lines = given if isinstance(given, list | tuple) else [given]
        names = [it for it in lines if isinstance(it, str) and re.fullmatch(r"\w[\w.-]*\.txt", it)]
        if names:
            data["files"] = {name: name for name in names} | files
    return data


def _name_for(path: str) -> str:
    name = PurePosixPath(path).name
    return "." if name in ("", "..") else name
