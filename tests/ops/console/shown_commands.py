"""Finds the commands that pages show, in their own files and in the server's messages."""

import ast
import re

from tests.manual import ROOT

_PACKAGES = ("ops", "toolkit", "modelbuilder", "kernel", "hwsim")
_COMMENT = re.compile(r"^\s*(//|/\*|\* ).*", re.MULTILINE)
# From a program's name to the end of its string or element. A command that is put together from
# pieces is found as its first piece, which then fails.
_COMMAND = re.compile(
    r"(?<![\w./-])(?:myriad|curl|pip|python3?|docker|kubectl|sudo) [^\"'`<\n]*"
    r"|(?<=[\"'`>])myriad(?=[\"'`<])"
)


def in_page(source):
    return _COMMAND.findall(_COMMENT.sub("", source))


def in_pages():
    """In every page that any package serves: the console's, the chat page and reports."""
    files = (path for kind in ("js", "html") for path in _files(kind))
    return sorted({command for path in files for command in in_page(path.read_text("utf-8"))})


def in_messages():
    """What the server's messages put in backticks, with `{}` for each value that is filled in."""
    found = set()
    for path in _files("py"):
        if "cli" not in path.relative_to(ROOT).parts and "`myriad " in path.read_text("utf-8"):
            for text in _strings(ast.parse(path.read_text("utf-8"))):
                found.update(re.findall(r"`(myriad [^`]+)`", text))
    return sorted(found)


def _files(suffix):
    return [path for package in _PACKAGES for path in (ROOT / package).rglob(f"*.{suffix}")]


def _strings(node):
    if isinstance(node, ast.JoinedStr):
        yield "".join(
            part.value if isinstance(part, ast.Constant) else "{}" for part in node.values
        )
    elif isinstance(node, ast.Constant):
        yield str(node.value)
    elif not (isinstance(node, ast.Expr) and isinstance(node.value, ast.Constant)):  # A docstring.
        for child in ast.iter_child_nodes(node):
            yield from _strings(child)
