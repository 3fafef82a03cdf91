"""A site's measurements, each ready to be predicted under any corrections."""

from collections import Counter, defaultdict
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Protocol

from myriad.errors import InvalidInput
from myriad.files.tables import Row, read_table
from myriad.files.text import read_text
from myriad.units import counted
from myriad_hwsim.calibration.site import nccl_log
from myriad_hwsim.catalog import Catalog, System
from myriad_hwsim.collectives import Communicator, Op
from myriad_hwsim.tables import collectives, training
from myriad_hwsim.tables.collectives import COLLECTIVES, Placement
from myriad_hwsim.tables.estimating import at_line_of
from myriad_hwsim.tables.kind import Context
from myriad_hwsim.tables.training import TRAINING, TrainingRow
from myriad_hwsim.training import Ranks, estimate_step

_MOST_BYTES = 16_000_000
_MOST_ROWS = {"collective": nccl_log.MOST_ROWS, "step": 200}


class Series(Protocol):
    """Measurements of one setting, from one file."""

    @property
    def label(self) -> str: ...
    @property
    def measured_s(self) -> Sequence[float]: ...
    @property
    def cases(self) -> Sequence[Hashable]:
        """What each row measured. Repeats of a case are held out of a fit together."""

    def predict_s(self, system: System) -> list[float]: ...


@dataclass(frozen=True)
class Sweep:
    """One collective on one placement, at several sizes."""

    label: str
    placement: Placement
    op: Op
    sizes_bytes: Sequence[float]
    measured_s: Sequence[float]

    @property
    def cases(self) -> Sequence[Hashable]:
        return [(self.op, self.placement.chips, size) for size in self.sizes_bytes]

    @property
    def spans_domains(self) -> bool:
        return self.placement.pool().domains > 1

    def predict_s(self, system: System) -> list[float]:
        placement = replace(self.placement, system=system)
        communicator = Communicator(placement.pool(), placement.groups_for(self.op))
        return [communicator.time_s(self.op, size) for size in self.sizes_bytes]


@dataclass(frozen=True)
class Steps:
    """Training runs, each with its layout."""

    label: str
    rows: Sequence[TrainingRow]
    measured_s: Sequence[float]

    @property
    def cases(self) -> Sequence[Hashable]:
        return [(row.run, row.layout) for row in self.rows]

    def predict_s(self, system: System) -> list[float]:
        return [
            estimate_step(
                run, layout, Ranks(replace(ranks.pool, system=system), ranks.chips)
            ).step_s
            for run, layout, ranks, _ in self.rows
        ]


@dataclass(frozen=True)
class Hints:
    """What the user adds where files leave a choice."""

    op: Op | None = None
    chips: int | None = None
    chips_per_domain: int | None = None
    models: Path | None = None


@dataclass
class Measurements:
    system: System
    catalog: Catalog
    hints: Hints
    sweeps: list[Sweep] = field(default_factory=list)
    steps: list[Steps] = field(default_factory=list)
    skipped: Counter[str] = field(default_factory=Counter)
    notes: list[str] = field(default_factory=list)
    _rows: Counter[str] = field(default_factory=Counter)

    def read(self, path: Path) -> None:
        """Add a benchmark's output, or a table of training runs or of collectives."""
        text = read_text(path, _MOST_BYTES)
        if nccl_log.is_log(text):
            self._read_log(path, text)
        else:
            self._read_table(path)

    def _read_log(self, path: Path, text: str) -> None:
        system, hints = self.system, self.hints
        log = nccl_log.read_log(path, text, system.chips_per_tray, hints.op, hints.chips)
        self.skipped += log.skipped
        for run in log.runs:
            if run.device and system.chip.name.split()[0].lower() not in run.device:
                self._note(
                    f"Check --system: {path.name} ran on {run.device[:60].upper()}, "
                    f"and {system.name} has {system.chip.name}."
                )
            try:
                placement = Placement(system, run.chips, self._chips_per_domain(path, run))
                sizes, times_s = zip(*run.times_s, strict=True)
                self._count("collective", len(times_s))
                self._add_sweep(path, placement, run.op, sizes, times_s)
            except InvalidInput as error:
                raise InvalidInput(f"{path}: {error}", error.reason) from None

    def _chips_per_domain(self, path: Path, run: nccl_log.Run) -> int:
        most, tray = self.system.chips_per_domain, self.system.chips_per_tray
        if self.hints.chips_per_domain:
            return self.hints.chips_per_domain
        if most == tray and run.chips_per_host:
            return min(run.chips_per_host, most)
        domains = -(-run.chips // most)
        if run.chips > tray:
            self._note(
                f"The {run.chips:,} chips of {path.name} are assumed to lie in "
                f"{counted(domains, 'scale-up domain')} (--chips-per-domain)."
            )
        return -(-run.chips // (domains * tray)) * tray

    def _read_table(self, path: Path) -> None:
        names = {*TRAINING.columns, *COLLECTIVES.columns}
        aliases = {**TRAINING.aliases, **COLLECTIVES.aliases}
        table = read_table(path, names, aliases, _MOST_BYTES)
        if not names & set(table.columns):
            raise InvalidInput(
                f"{path}: neither the output of nccl-tests nor a table of step times, which "
                f"needs the columns {', '.join(TRAINING.required[1:])} and step_s.",
                "INVALID_TABLE",
            )
        kind = COLLECTIVES if {"op", "time_us"} & set(table.columns) else TRAINING
        table.require(*(name for name in kind.required if name != "system"), *kind.measured)
        self.notes += [f"{path.name}: {note}" for note in table.ignored_note(kind.columns)]
        context = Context(self.catalog, path, self.hints.models)
        steps: list[tuple[TrainingRow, float]] = []
        sweeps: defaultdict[tuple[Placement, Op], list[tuple[float, float]]] = defaultdict(list)
        for row in table:
            if (time_s := self._time_s(row, kind.measured[0])) is None:
                continue
            with at_line_of(row):
                own = row.with_text("system", self.system.name)
                self._count("step" if kind is TRAINING else "collective", 1)
                if kind is TRAINING:
                    steps.append((training.read_run(own, context), time_s))
                else:
                    placement, op, size_bytes = collectives.read_run(own, self.catalog)
                    collectives.communicator(placement, op).time_s(op, size_bytes)  # Checks it.
                    sweeps[placement, op].append((size_bytes, time_s))
                    self._check_runs(len(sweeps))
        if steps:
            self.steps.append(Steps(f"{path.name}: training steps", *zip(*steps, strict=True)))
            for note in (note for run, _ in steps for note in run.notes):
                self._note(note)
        for (placement, op), times in sweeps.items():
            self._add_sweep(path, placement, op, *zip(*times, strict=True))

    def _time_s(self, row: Row, column: str) -> float | None:
        """The row's measured time, or None if the row is skipped."""
        if (row.optional_text("system") or self.system.name).lower() != self.system.name:
            self.skipped["another system"] += 1
            return None
        if not (time := row.optional_number(column)):
            self.skipped["no measured time"] += 1
            return None
        time_s = time / 1e6 if column == "time_us" else time
        if not nccl_log.is_possible(time_s):
            raise row.error(f"{time:g} is not a time that could have been measured.", column)
        return time_s

    def _add_sweep(
        self,
        path: Path,
        placement: Placement,
        op: Op,
        sizes_bytes: Sequence[float],
        times_s: Sequence[float],
    ) -> None:
        label = f"{path.name}: {op} on {placement.chips:,}"
        if placement.chips == 1:
            self.skipped["one chip"] += len(times_s)
        else:
            self._check_runs(1)
            self.sweeps.append(Sweep(label, placement, op, sizes_bytes, times_s))

    def _count(self, kind: str, rows: int) -> None:
        self._rows[kind] += rows
        if self._rows[kind] > _MOST_ROWS[kind]:
            raise InvalidInput(f"over the limit of {_MOST_ROWS[kind]:,} {kind} times.")

    def _check_runs(self, more: int) -> None:
        if len(self.sweeps) + more > nccl_log.MOST_RUNS:
            raise InvalidInput(f"over the limit of {nccl_log.MOST_RUNS} runs of collectives.")

    def _note(self, note: str) -> None:
        if note not in self.notes:
            self.notes.append(note)
