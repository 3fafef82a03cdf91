"""Which changes to a release's surface break its promise.

What its user docs showed keeps working. A break needs a row in the changelog, with what users gain
and the step that upgrades them.
"""

import re
import textwrap

from tests.manual import ROOT

_USER_DOCS = "README.md", "sdk/README.md", "docs/guides/*.md", "docs/reference/*.md"
_WORD = re.compile(r"[A-Za-z_][\w-]*", re.ASCII)
_FACT = re.compile(r" (?:no longer|now) (?:has the filter|is a|\w+) -*(\S+)")


def words_in_docs():
    pages = (page for each in (*_USER_DOCS, "examples/**/*.md") for page in ROOT.glob(each))
    words = {word for page in pages for word in _WORD.findall(page.read_text("utf-8"))}
    text = " ".join(sorted(words))
    return textwrap.fill(text, 100, break_on_hyphens=False, break_long_words=False) + "\n"


def changes_since(version):
    changelog = (ROOT / "CHANGELOG.md").read_text("utf-8")
    return changelog[: changelog.index(f"\n## {version}\n")]


def unannounced(breaks, shown_words, changes):
    announced = {word for change, _, _ in upgrade_rows(changes) for word in _code_words(change)}
    return [each for each in breaks if _subject(each) in shown_words - announced]


def upgrade_rows(changes):
    """Each break, with its gain and its step."""
    rows = [line.strip("|").split(" | ") for line in changes.splitlines() if line[:2] == "| "]
    return [row for row in rows if len(row) == 3 and all(map(str.strip, row))]


def _subject(broken):
    """The field, option or name that a line of `surface.breaks` is about."""
    fact = _FACT.search(broken)
    if fact and fact[1] not in ("argument", "awaited") and " arguments" not in broken:
        return fact[1]
    name = broken[: fact.start()] if fact else broken.removesuffix(" is gone")
    return _WORD.findall(name)[-1]


def _code_words(text):
    return _WORD.findall(" ".join(re.findall("`([^`]*)`", text)))
