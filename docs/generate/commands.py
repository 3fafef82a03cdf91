"""The list of commands, from their help."""

import inspect
from collections import Counter
from collections.abc import Iterable, Iterator
from enum import EnumType, StrEnum
from typing import Any, cast

import typer

from myriad_ops.cli.app import SECTIONS, build_app

_OPENING = """\
<!-- `make docs` writes this page from the commands' help. -->

# Commands

`myriad COMMAND --help` prints the same. A command exits with 2 for bad input, and with 1 for any
other failure. With `--json`, it prints one JSON document for scripts. An option that ends in `…`
may be repeated. Many commands take these options:
"""
_REPEATED = "May be repeated."
# An option that this many commands describe in the same words is explained once.
_COMMON_FROM = 5


def every_command(name: str = "myriad", command: Any = None) -> Iterator[tuple[str, Any]]:
    """Every command and group, by the words that call it."""
    command = command or typer.main.get_command(build_app())
    yield name, command
    for word, inner in getattr(command, "commands", {}).items():
        yield from every_command(f"{name} {word}", inner)


def page() -> str:
    runnable = {name: each for name, each in every_command() if not hasattr(each, "commands")}
    common = _common([option for each in runnable.values() for option in _options(each)])
    lines = [_OPENING, *(f"- `{flag}`: {meaning}" for flag, meaning in common)]
    for title, words in SECTIONS.items():
        lines += ["", f"## {title}"]
        for word in words:
            for name in (name for name in runnable if name.split()[1] == word):
                lines += ["", *_entry(name, runnable[name], common)]
    return "\n".join(lines) + "\n"


def _common(options: list[tuple[str, str]]) -> list[tuple[str, str]]:
    uses = Counter(option for option in options if option[1])
    return sorted(option for option, count in uses.items() if count >= _COMMON_FROM)


def _entry(name: str, command: Any, common: list[tuple[str, str]]) -> list[str]:
    arguments = [each for each in command.params if each.param_type_name == "argument"]
    usage = " ".join([name, *map(_argument, arguments)])
    options = _options(command)
    named = [f"`{flag}`" for flag, meaning in options if not meaning or (flag, meaning) in common]
    also = f"Takes {', '.join(named)}." if named else ""
    explained = [
        f"- `{flag}`: {meaning}"
        for flag, meaning in options
        if meaning and (flag, meaning) not in common
    ]
    opening = " ".join(f"**`{usage}`** {inspect.cleandoc(command.help)} {also}".split())
    return [opening, *([""] if explained else []), *explained]


def _argument(argument: Any) -> str:
    shown = (argument.metavar or argument.name.upper()).replace("...", "…")
    shown = shown.replace("[", "").replace("]", "")
    shown += "…" * (argument.nargs == -1 and "…" not in shown)
    return shown if argument.required else f"[{shown}]"


def _options(command: Any) -> list[tuple[str, str]]:
    """Each one's flag and meaning. Values are named only by `--help`, unless they are choices."""
    found = []
    for option in command.params:
        if option.param_type_name == "option" and not option.hidden and "--json" not in option.opts:
            flag = "/".join([max(option.opts, key=len), *option.secondary_opts])
            flag += "…" * option.multiple
            if isinstance(kind := option.type_descriptor.annotation, EnumType):
                flag += " " + "|".join(map(str, cast(Iterable[StrEnum], kind)))
            elif "=" in (option.metavar or ""):
                flag += f" {option.metavar}"
            found.append((flag, " ".join(_meaning(option).split())))
    return found


def _meaning(option: Any) -> str:
    text = (option.help or "").replace(_REPEATED, "")
    has_default = option.show_default and not option.is_flag and option.default not in (None, "")
    if has_default and isinstance(option.default, int | float | str):
        default = getattr(option.default, "value", option.default)
        text += f" Default: {default:g}." if isinstance(default, float) else f" Default: {default}."
    return f"{text} Required." if option.required else text
