"""Keeps the figures in docs/figures.md, and those that README.md quotes from it.

The page chooses what it shows. A row that begins `| <!--NAME-->WHAT |` gets that figure of that
benchmark, and its detail too if the table has a third column. The second column's heading is the
basis of all its rows. `benchmarks/last_runs.json` has the date and host of each benchmark's
figures, so that the page's one sentence about them stays true when only some are run again.
"""

import json
import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import NamedTuple

from benchmarks.harness.figures import Figure, shown

_HEADING = re.compile(r"\| What \| (Measured|Simulated|Assumed) \|( Detail \|)?")
_ROW = re.compile(r"\| <!--([\w-]+)-->(.+?) \| (.+?) \|")
_QUOTE = re.compile(r"(<!-- ([\w-]+): (.+?) -->).*?(?=<!-- end -->)")
_TAKEN = re.compile(r"(?<=<!--taken-->).*?(?=<!--end-->)")


class Row(NamedTuple):
    benchmark: str
    what: str
    value: str
    basis: str
    has_detail: bool


class Page:
    def __init__(self, root: Path) -> None:
        self.path = root / "docs/figures.md"
        self.readme = root / "README.md"
        self.last_runs = root / "benchmarks/last_runs.json"

    def rows(self) -> list[Row]:
        return [row for _, row in self._lines() if row]

    def lacking(self, name: str, figures: Sequence[Figure]) -> list[str]:
        """The rows that the page wants of this benchmark, and that are not among the figures."""
        given = {(figure.what, figure.basis) for figure in figures}
        wanted = ((row.what, row.basis) for row in self.rows() if row.benchmark == name)
        return [f"{what} ({basis})" for what, basis in wanted if (what, basis) not in given]

    def write(self, name: str, figures: Sequence[Figure], date: str, host: str) -> None:
        """Replace one benchmark's rows, and all that is drawn from them."""
        by_what, lines = {figure.what: figure for figure in figures}, []
        for line, row in self._lines():
            lines.append(_line(row, by_what[row.what]) if row and row.benchmark == name else line)
        runs = self._runs() | {name: {"date": date, "host": host}}
        entries = (f'  "{each}": {json.dumps(runs[each])}' for each in sorted(runs))
        self.last_runs.write_text("{\n" + ",\n".join(entries) + "\n}\n", "utf-8")
        self.path.write_text(_TAKEN.sub(lambda _: self.taken(), "\n".join(lines)), "utf-8")
        if (readme := self.readme_now()) != self.readme.read_text("utf-8"):
            self.readme.write_text(readme, "utf-8")

    def taken(self) -> str:
        """When and where, of the benchmarks that have rows."""
        shown_here = {row.benchmark for row in self.rows()}
        runs = {name: run for name, run in self._runs().items() if name in shown_here}
        if not runs:
            return ""
        dates = sorted({run["date"] for run in runs.values()})
        when = f"on {dates[0]}" if len(dates) == 1 else f"from {dates[0]} to {dates[-1]}"
        usual = Counter(run["host"] for run in runs.values()).most_common(1)[0][0]
        others = [
            f"`{name}` on {run['host']}" for name, run in runs.items() if run["host"] != usual
        ]
        return f"{when}, on {usual}" + f" ({'; '.join(others)})" * bool(others)

    def readme_now(self) -> str:
        """README.md with the page's figure after each `<!-- NAME: WHAT -->`, or `?` if none."""
        values = {(row.benchmark, row.what): row.value for row in self.rows()}
        readme = self.readme.read_text("utf-8")
        return _QUOTE.sub(lambda quote: quote[1] + values.get((quote[2], quote[3]), "?"), readme)

    def _runs(self) -> dict[str, dict[str, str]]:
        return dict(json.loads(self.last_runs.read_text("utf-8")))

    def _lines(self) -> Iterator[tuple[str, Row | None]]:
        basis, has_detail = "", False
        for line in self.path.read_text("utf-8").split("\n"):
            if heading := _HEADING.fullmatch(line):
                basis, has_detail = heading[1].lower(), bool(heading[2])
            elif not line:
                basis = ""
            found = _ROW.match(line)
            yield line, Row(found[1], found[2], found[3], basis, has_detail) if found else None


def _line(row: Row, figure: Figure) -> str:
    line = f"| <!--{row.benchmark}-->{row.what} | {shown(figure.value, figure.unit)} |"
    return f"{line} {figure.detail} |" if row.has_detail and figure.detail else line
