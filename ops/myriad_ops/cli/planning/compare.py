"""`myriad compare`: what if the cluster, its policy or its jobs were different?"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from itertools import count
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from myriad_ops.cli.inputs import Encoding, with_home_systems
from myriad_ops.cli.output import JsonFlag, console, note, print_json, print_table
from myriad_ops.cli.planning.replay import print_match
from myriad_ops.cli.planning.report_files import CsvOption, HtmlOption, ReportFiles

if TYPE_CHECKING:
    from myriad_modelbuilder.whatif.compare.findings import Findings

_BAR_WIDTH = 20
_FULL_TABLE_WIDTH = 100


def compare(
    file: Annotated[Path, typer.Argument(metavar="FILE.yaml", help="A workload and variants.")],
    seeds: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=1000, help="By default the file's, or else 8."),
    ] = None,
    workers: Annotated[
        int | None,
        typer.Option(metavar="N", min=1, max=1024, help="Replays at once. By default one a core."),
    ] = None,
    encoding: Encoding = None,
    as_json: JsonFlag = False,
    csv: CsvOption = None,
    html: HtmlOption = None,
) -> None:
    """Replay variants of one workload, and say how each differs from the baseline."""
    from myriad_modelbuilder.whatif.compare.comparison import load_comparison
    from myriad_modelbuilder.whatif.compare.findings import findings_of
    from myriad_modelbuilder.whatif.compare.runner import run_trials
    from myriad_ops.reports.comparison import comparison_page, comparison_sheet

    comparison, files = load_comparison(file, with_home_systems), ReportFiles(csv, html)
    files.check(comparison.inputs)
    for line in comparison.notes:
        note(line)
    seeds = (seeds or comparison.seeds) if comparison.varied else 1
    with _progress_bar(seeds * len(comparison.variants)) as advance:
        findings = findings_of(comparison, run_trials(comparison, seeds, workers, advance))
    files.write(
        lambda: comparison_sheet(findings), lambda: comparison_page(findings, comparison.notes)
    )
    if as_json:
        print_json(findings)
    else:
        _print(findings)


@contextmanager
def _progress_bar(replays: int) -> Iterator[Callable[[], object]]:
    from rich.progress import MofNCompleteColumn, Progress, TimeElapsedColumn

    out = console(stderr=True)
    if not out.is_terminal:
        done = count(1)
        yield lambda: _log_progress(next(done), replays)
        return
    columns = (*Progress.get_default_columns()[:2], MofNCompleteColumn(), TimeElapsedColumn())
    # Ray wants the real streams, for their file descriptors.
    with Progress(
        *columns, console=out, transient=True, redirect_stdout=False, redirect_stderr=False
    ) as progress:
        bar = progress.add_task("Replaying", total=replays)
        yield lambda: progress.advance(bar)


def _log_progress(done: int, replays: int) -> None:
    """In a log, the bar gets a line whenever it has grown by a tenth."""
    if 10 * done // replays > 10 * (done - 1) // replays:
        note(f"[{'#' * (_BAR_WIDTH * done // replays):{_BAR_WIDTH}}] {done} of {replays} replays")


def _print(findings: "Findings") -> None:
    from myriad_ops.reports.comparison import changes, differences_table, method, subtitle

    print_match(findings.match)
    out = console()
    out.print(f"{subtitle(findings)}\n{method(findings)}")
    without: tuple[str, ...] = ()
    if findings.seeds == 1:
        without = (">std dev", ">95% interval")
    elif out.width < _FULL_TABLE_WIDTH:
        without = (">difference", ">std dev")
    baseline, *variants = findings.variants
    for line in (*baseline.changes, *baseline.caveats):
        out.print(f"Baseline: {line}")
    for variant in variants:
        out.print(f"\n{variant.name}", style="bold")
        out.print("; ".join(changes(variant)))
        print_table(*differences_table(findings, variant).plain(without))
        for caveat in variant.caveats:
            out.print(f"Note: {caveat}")
