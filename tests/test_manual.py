"""The manual against the product: its links lead somewhere, and its commands exist."""

import ast
import re
import subprocess

import pytest

from docs import generate
from tests.manual import ROOT, blocks
from tests.release import surface

PAGES = sorted(
    str(path.relative_to(ROOT))
    for pattern in ("*.md", "docs/**/*.md", "examples/**/README.md", "sdk/README.md")
    for path in ROOT.glob(pattern)
)
COMMANDS = dict(generate.commands.every_command())


def prose(path):
    return re.sub(r"^```.*?^```", "", path.read_text("utf-8"), flags=re.DOTALL | re.MULTILINE)


def anchors(path):
    headings = re.findall(r"^#+ (.*)", prose(path), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


def links(page):
    """The file and the anchor of each link that stays in the repository."""
    path = ROOT / page
    for target in re.findall(r"\]\((?!https?:)([^)]+)\)", prose(path)):
        file, _, anchor = target.partition("#")
        yield (path.parent / file).resolve() if file else path, anchor


def shown_commands(page):
    path = ROOT / page
    scripts = [text for kind, text in blocks(path) if kind in ("sh", "console")]
    spans = re.findall(r"`(myriad [^`]+)`", prose(path).replace("\n", " "))
    for text in (*scripts, *spans):
        text = re.sub(r"\"[^\"\n$]*\"|'[^'\n]*'", "TEXT", text.replace("\\\n", " "))
        yield from re.findall(
            r"(?:^|[ (])(myriad (?!myriad)(?:\\\||[^|#;&)\n])*)", text, re.MULTILINE
        )


@pytest.mark.parametrize("page", PAGES)
def test_every_link_leads_somewhere(page):
    broken = [
        f"{file.name}#{anchor}"
        for file, anchor in links(page)
        if not file.exists() or (anchor and anchor not in anchors(file))
    ]
    assert broken == []


def test_the_contents_lead_to_every_page():
    linked = {file for file, _ in links("docs/README.md")} | {ROOT / "docs/README.md"}
    assert [page for page in PAGES if page.startswith("docs") and ROOT / page not in linked] == []


@pytest.mark.parametrize("path", generate.PAGES, ids=lambda path: path.name)
def test_a_generated_page_is_current(path):
    assert path.read_text("utf-8") == generate.PAGES[path](), "Run: make docs"


@pytest.mark.parametrize("page", PAGES)
def test_every_command_and_option_that_is_shown_exists(page):
    for line in shown_commands(page):
        name = max((n for n in COMMANDS if re.match(rf"{n}(?![\w-])", line)), key=len)
        rest, command = line.removeprefix(name).partition(" -- ")[0], COMMANDS[name]
        if hasattr(command, "list_commands"):
            assert not re.match(r" [a-z]", rest), f"no such command: {line}"
        options = {"--help"}.union(*(each.opts + each.secondary_opts for each in command.params))
        assert set(re.findall(r"(?<![\w-])--[a-z][\w-]*", rest)) <= options, line


@pytest.mark.parametrize("page", PAGES)
def test_every_script_parses(page):
    for kind, text in blocks(ROOT / page):
        if kind == "python":
            compile(text, page, "exec", ast.PyCF_ALLOW_TOP_LEVEL_AWAIT)
        elif kind == "sh":
            assert subprocess.run(["bash", "-nc", text]).returncode == 0, text


def test_every_file_that_the_architecture_names_exists():
    named = re.findall(r"`([\w/]+\.py)`", prose(ROOT / "docs/architecture.md"))
    files = [f"/{path}" for path in ROOT.glob("[!.]*/**/*.py")]
    assert [name for name in named if not any(f.endswith(f"/{name}") for f in files)] == []


def test_the_page_on_the_sdk_names_every_method():
    named = set(re.findall(r"\w+", (ROOT / "docs/reference/api.md").read_text("utf-8")))
    public = [name for name in surface.of_python() if name.startswith("myriad.Client.")]
    methods = {name.rpartition(".")[2] for name in public if "._" not in name}
    # The last three serve `myriad join`.
    assert methods - named == {"close", "nodes", "join", "leave"}
