"""Slurm's `sacct` output, which looks like CSV but quotes nothing and may break a record."""

import re
from collections.abc import Iterator
from itertools import islice, pairwise
from pathlib import Path
from statistics import median_low

from myriad.files.grids import Grid
from myriad.files.text import Lines

Records = Iterator[tuple[int, list[str]]]

_HEADER_WITHIN_LINES = 50
_SAMPLE_LINES = 200
_ID_FIELDS = frozenset(("jobid", "jobidraw"))
_OWN_FIELDS = frozenset(("jobidraw", "alloctres", "reqtres", "allocgres", "nnodes", "elapsedraw"))
_FREE_TEXT_FIELDS = frozenset(
    ("jobname", "comment", "admincomment", "systemcomment", "constraints", "submitline", "workdir")
)
_CSV_DELIMITERS = (",", ";", "\t")
_RULE = re.compile(r"-+( -+)+")
_STEP = re.compile(r"(\d+(?:[_+]\d+)?)\.(?:(batch|extern|interactive)|\d+(?:\+\d+)?)")
_CHIP_KINDS = "gpu|npu|xpu|tpu|hpu|dcu|mlu"
_TRES = re.compile(rf"gres/(?:{_CHIP_KINDS})(:[^=,;]+)?=(\d{{1,9}}(?:\.\d+)?)(k?)", re.IGNORECASE)
_GRES = re.compile(rf"\b(?:{_CHIP_KINDS})(?::[^:,]+)?:(\d{{1,9}})\b", re.IGNORECASE)


class SacctDump(Grid):
    """The output of `sacct --parsable2`, with any `--delimiter`, or its padded default."""

    def __init__(self, path: Path, lines: Lines, header_line: int, header: str, rule: str) -> None:
        self.path = path
        self.header_line = header_line
        self._lines = lines
        self._header_text = header
        self._delimiter = _delimiter_of(header)
        self._edges = [dashes.start() for dashes in re.finditer("-+", rule)]
        names = self._slice(header) if rule else header.split(self._delimiter)
        self.header = [name.strip() for name in names]
        if not rule:
            self.header += [""] * self._trailing_delimiters()
        free = [at for at, name in enumerate(self.header) if name.lower() in _FREE_TEXT_FIELDS]
        self._only_free_text = free[0] if len(free) == 1 else None
        self._ends_in_free_text = len(self.header) - 1 in free

    @classmethod
    def find(cls, path: Path, lines: Lines) -> "SacctDump | None":
        """The dump in a file, or None if the file is ordinary CSV."""
        head = [line.rstrip() for line in islice(lines(), _HEADER_WITHIN_LINES)]
        for number, (line, below) in enumerate(pairwise([*head, ""]), start=1):
            if _RULE.fullmatch(below) and len(line.split()) == len(below.split()):
                return cls(path, lines, number, line, rule=below)
            delimiter = _delimiter_of(line)
            if delimiter not in (" ", *_CSV_DELIMITERS) and '"' not in line:
                names = {name.strip().lower() for name in line.split(delimiter)}
                if len(names) > 2 and names & (_ID_FIELDS | _OWN_FIELDS):
                    return cls(path, lines, number, line, rule="")
        return None

    def records(self) -> Records:
        """Each record's first line and cells. One that cannot be repaired has the wrong width."""
        body = enumerate(self._lines(), start=1)
        numbered = (
            (number, line.rstrip("\n"))
            for number, line in islice(body, self.header_line, None)
            if line.strip() and line.rstrip() != self._header_text
        )
        if self._edges:
            return ((at, self._slice(line)) for at, line in numbered if line.strip("- "))
        return self._rejoined(numbered)

    def _trailing_delimiters(self) -> int:
        """How many more the rows end in than the header does, if most of them agree."""
        surpluses = []
        for line in islice(self._lines(), self.header_line, self.header_line + _SAMPLE_LINES):
            surplus = line.rstrip().split(self._delimiter)[len(self.header) :]
            surpluses.append(0 if any(surplus) else len(surplus))
        return median_low(surpluses or [0])

    def _slice(self, line: str) -> list[str]:
        return [line[start:end].strip() for start, end in pairwise([*self._edges, len(line)])]

    def _rejoined(self, lines: Iterator[tuple[int, str]]) -> Records:
        """Join the pieces of records in which a field, such as SubmitLine, held a newline."""
        width = len(self.header)
        first_line = 0
        broken: list[str] = []
        for number, line in lines:
            cells = line.split(self._delimiter)
            if broken and len(cells) < width and len(broken) + len(cells) - 1 <= width:
                broken[-1:] = [f"{broken[-1][:1000]} {cells[0]}", *cells[1:]]
                if len(broken) == width:
                    yield first_line, broken
                    broken = []
                continue
            if broken:
                yield first_line, broken
                broken = []
            if len(cells) == 1 and self._ends_in_free_text:
                continue  # The rest of the last record's last field.
            if len(cells) < width:
                first_line, broken = number, cells
            elif "".join(cells).strip():
                yield number, cells if len(cells) == width else self._narrowed(cells)
        if broken:
            yield first_line, broken

    def _narrowed(self, cells: list[str]) -> list[str]:
        """A record whose text holds the delimiter is repaired if only one field is free text."""
        if (at := self._only_free_text) is None:
            return cells
        end = at + len(cells) - len(self.header) + 1
        return [*cells[:at], self._delimiter.join(cells[at:end]), *cells[end:]]


def _delimiter_of(header: str) -> str:
    found = re.match(r"\s*[A-Za-z]+(\W{1,8})", header)
    return (found[1].strip(" ") if found else "") or " "


def has_slurm_fields(keys: set[str]) -> bool:
    """Whether headings, in lower case and without spaces, are those of an accounting dump."""
    return bool(keys & _OWN_FIELDS) or {"jobid", "submit", "elapsed"} <= keys


def step_of(job_id: str) -> tuple[str, bool] | None:
    """The job that an id such as `17.0` may be a step of, and whether only a step is named so."""
    step = _STEP.fullmatch(job_id.lower())
    return (step[1], bool(step[2])) if step else None


def chips_in_resources(text: str) -> float:
    """The accelerators in `cpu=96,gres/gpu=8,node=1` or in `gpu:a100:8`."""
    totals = [0.0, 0.0]  # Slurm may list the same chips twice: in all, and by model.
    for model, count, thousands in _TRES.findall(text):
        totals[bool(model)] += float(count) * (1024 if thousands else 1)
    return totals[0] or totals[1] or sum(map(float, _GRES.findall(text)))
