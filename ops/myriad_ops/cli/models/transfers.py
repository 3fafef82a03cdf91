"""Progress bars for uploads and downloads, on stderr."""

from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from typing import TYPE_CHECKING, Any

from myriad.units import format_bytes
from myriad_ops.cli.output import console, note

if TYPE_CHECKING:
    from myriad.registry import Progress, Transfer

# A log gets one line for a transfer of this size or more, and no bar.
_WORTH_A_LINE_BYTES = 10_000_000


@contextmanager
def transfer_bars() -> Iterator["Progress"]:
    """A callback for the SDK's `progress`. Nothing is drawn until it is called."""
    from rich import progress

    out = console(stderr=True)
    bars = progress.Progress(
        progress.TextColumn("{task.description}", markup=False),
        progress.BarColumn(),
        progress.DownloadColumn(),
        progress.TransferSpeedColumn(),
        progress.TimeRemainingColumn(),
        console=out,
        transient=True,
        redirect_stdout=False,
    )
    tasks: dict[str, Any] = {}

    def show(step: "Transfer") -> None:
        title = f"{step.action.capitalize()} {step.name}"
        if title not in tasks:
            if not out.is_terminal:
                if step.total_bytes >= _WORTH_A_LINE_BYTES:
                    note(f"{title}: {format_bytes(step.total_bytes)}")
            elif not tasks:
                stack.enter_context(bars)
            tasks[title] = bars.add_task(title, total=None)
        bars.update(tasks[title], completed=step.done_bytes, total=step.total_bytes or None)

    with ExitStack() as stack:
        yield show
