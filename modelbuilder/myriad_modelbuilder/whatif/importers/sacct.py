"""Slurm's `sacct` output, which looks like CSV but quotes nothing and may break a record."""

import re
from collections.abc import Iterator
from itertools import chain, islice, pairwise
from pathlib import Path
from statistics import median_low
from typing import NamedTuple

from myriad.files.grids import Grid
from myriad.files.text import Lines

Records = Iterator[tuple[int, list[str]]]

COMMAND = (
    "sacct --allusers --allocations --duplicates --parsable2 --starttime now-30days --format "
    "JobID,Account,Partition,QOS,Priority,Submit,Eligible,Start,End,Elapsed,Timelimit,State,AllocTRES"
)
_HEADER_WITHIN_LINES = 50
_SAMPLE_LINES = 200
_ID_FIELDS = frozenset(("jobid", "jobidraw"))
_OWN_FIELDS = frozenset(("jobidraw", "alloctres", "reqtres", "allocgres", "nnodes", "elapsedraw"))
_FREE_TEXT_FIELDS = frozenset(
    ("jobname", "comment", "admincomment", "systemcomment", "constraints", "submitline", "workdir")
)
_CSV_DELIMITERS = (",", ";", "\t")
_RULE = re.compile(r"-+( -+)+")
_ID = re.compile(r"\s*\d")
_MOST_CELLS = 1000
_STEP = re.compile(r"(\d+(?:[_+]\d+)?)\.(?:(batch|extern|interactive)|\d+(?:\+\d+)?)")
_CHIP_KINDS = "gpu|npu|xpu|tpu|hpu|dcu|mlu"
_KINDS = f"({_CHIP_KINDS}|shard|mps)"
_TRES = re.compile(rf"gres/{_KINDS}(?::([^=,;]+))?=(\d{{1,9}}(?:\.\d+)?)(k?)")
_GRES = re.compile(rf"\b{_KINDS}(?::([^:,]+))?:(\d{{1,9}})(k?)\b")
_NODES = re.compile(r"(?<![\w/])node=(\d{1,9}(?:\.\d+)?)(k?)")
_MIG = re.compile(r"(?<![a-z0-9])([1-7])g\.(\d{1,3})gb.*")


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
        first_row = next(filter(str.strip, islice(lines(), header_line, None)), "")
        self._ids_come_first = bool(
            free and self.header[0].lower() in _ID_FIELDS and _ID.match(first_row)
        )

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
        first_line = 0
        record: list[str] = []
        for number, line in chain(lines, [(0, "")]):
            cells = line.split(self._delimiter)
            if record and number and self._continues(record, cells):
                if cells[1:]:  # The middle of a free text is of no use.
                    record[-1:] = [f"{record[-1][:1000]} {cells[0]}", *cells[1:]]
                continue
            if "".join(record).strip():
                yield first_line, self._narrowed(record)
            first_line, record = number, cells

    def _continues(self, record: list[str], cells: list[str]) -> bool:
        width = len(self.header)
        if max(len(record), len(cells)) < width and len(record) + len(cells) - 1 <= width:
            return True
        if len(cells) == 1 and self._ends_in_free_text:
            return True
        if len(record) == len(cells) == width:  # The second may be a row of totals.
            return False
        # Text with both a newline and the delimiter can make lines of any width.
        begins_with_id = bool(_ID.match(cells[0]))
        return self._ids_come_first and not begins_with_id and len(record) < _MOST_CELLS

    def _narrowed(self, cells: list[str]) -> list[str]:
        """A record whose text holds the delimiter is repaired if only one field is free text."""
        if (at := self._only_free_text) is None or len(cells) <= len(self.header):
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


class Resources(NamedTuple):
    # A MIG slice counts as its part of a GPU.
    chips: float
    chip_type: str | None = None
    nodes: int | None = None
    # Only the site knows how many make a GPU.
    shards: float = 0.0


def read_resources(text: str) -> Resources:
    """From `cpu=96,gres/gpu=8,node=1` or `gpu:a100:8`."""
    text = text.lower()
    counts: dict[str, dict[str, float]] = {"chip": {}, "shard": {}, "mps": {}}
    for kind, model, count, thousands in _TRES.findall(text) or _GRES.findall(text):
        by_model = counts.get(kind, counts["chip"])
        by_model[model] = by_model.get(model, 0) + float(count) * (1024 if thousands else 1)
    # Slurm may list the same chips twice: in all, and by model.
    chips, shards, percent = (own.get("", 0.0) or sum(own.values(), 0.0) for own in counts.values())
    chips -= sum(count * (1 - _part_of_gpu(model)) for model, count in counts["chip"].items())
    models = {_MIG.sub("", model).strip("_-") for own in counts.values() for model in own} - {""}
    nodes = _NODES.search(text)
    return Resources(
        chips or percent / 100,
        models.pop() if len(models) == 1 else None,
        int(float(nodes[1]) * (1024 if nodes[2] else 1)) or None if nodes else None,
        0.0 if chips else shards,
    )


def _part_of_gpu(model: str) -> float:
    """A MIG profile such as `3g.40gb` has three of seven slices, or of four on an A30."""
    if not (profile := _MIG.search(model)):
        return 1.0
    slices = int(profile[1])
    return min(slices / (4 if int(profile[2]) == 6 * slices else 7), 1.0)
