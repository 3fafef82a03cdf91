"""Keeps docs/figures.md, and the figures that README.md quotes from it.

A table stands between `<!-- table NAME -->` and `<!-- end -->`. The list of missed targets and the
README's figures are drawn from the tables, so they also cover benchmarks that were not run again.
"""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.figures import Figure, shown

_TABLE = re.compile(r"<!-- table ([\w-]+) -->\n(.*?)<!-- end -->", re.DOTALL)
_HEADING = re.compile(r"^## (.+)", re.MULTILINE)
_QUOTE = re.compile(r"(<!-- ([\w-]+): (.+?) -->).*?(?=<!-- end -->)")
_MISSED = ", **missed**"


class Row(NamedTuple):
    what: str
    value: str
    detail: str
    target: str
    basis: str

    @classmethod
    def of(cls, figure: Figure) -> "Row":
        target = figure.target.describe(figure.unit) if figure.target else ""
        value = shown(figure.value, figure.unit)
        return cls(
            figure.what, value, figure.detail, target + _MISSED * figure.missed, figure.basis
        )


class Page:
    def __init__(self, root: Path) -> None:
        self.path = root / "docs/figures.md"
        self.readme = root / "README.md"

    def write(self, name: str, figures: Sequence[Figure], caption: str) -> None:
        """Replace one benchmark's table, and all that is drawn from it."""
        lines = ["| What | Figure | | Target | Basis |", "|---|--:|---|---|---|"]
        lines += [_line(Row.of(figure)) for figure in figures]
        lines += ["", f"<sub>{caption}</sub>"]
        text = _replaced(self.path.read_text("utf-8"), f"table {name}", lines)
        self.path.write_text(_replaced(text, "missed", _missed(text)), "utf-8")
        if (readme := self.readme_now()) != self.readme.read_text("utf-8"):
            self.readme.write_text(readme, "utf-8")

    def tables(self) -> dict[str, list[Row]]:
        return {name: rows for name, _, rows in _tables(self.path.read_text("utf-8"))}

    def readme_now(self) -> str:
        """README.md with the page's figure after each `<!-- NAME: WHAT -->`, or `?` if none."""
        values = {(name, r.what): r.value for name, rows in self.tables().items() for r in rows}
        readme = self.readme.read_text("utf-8")
        return _QUOTE.sub(lambda quote: quote[1] + values.get((quote[2], quote[3]), "?"), readme)


def _tables(text: str) -> Iterator[tuple[str, str, list[Row]]]:
    """Each one's name, the heading that it stands under, and its rows."""
    for table in _TABLE.finditer(text):
        lines = [line for line in table[2].splitlines() if line.startswith("|")][2:]
        rows = [Row(*(cell.strip() for cell in line.split("|")[1:-1])) for line in lines]
        yield table[1], _HEADING.findall(text, 0, table.start())[-1], rows


def _missed(text: str) -> list[str]:
    targets, lines = 0, []
    for _, heading, rows in _tables(text):
        link = f"[{heading}](#{heading.lower().replace(' ', '-')})"
        targets += sum(bool(row.target) for row in rows)
        for row in rows:
            if row.target.endswith(_MISSED):
                lines.append(_line((link, row.what, row.value, row.target.removesuffix(_MISSED))))
    head = ["", "| Section | What | Figure | Target |", "|---|---|--:|---|"] if lines else []
    return [f"{targets - len(lines)} of {targets} targets are met.", *head, *lines]


def _line(cells: Sequence[str]) -> str:
    return "|" + "".join(f" {cell} |" if cell else " |" for cell in cells)


def _replaced(text: str, marker: str, lines: Sequence[str]) -> str:
    before, start, rest = text.partition(f"<!-- {marker} -->\n")
    _, end, after = rest.partition("<!-- end -->")
    if not end:
        raise LookupError(f"docs/figures.md lacks `<!-- {marker} -->` and its `<!-- end -->`")
    return "".join((before, start, "\n", "\n".join(lines), "\n\n", end, after))
