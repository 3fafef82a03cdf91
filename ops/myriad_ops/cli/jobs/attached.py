"""A job that lives only as long as the command that follows it, as under `srun`."""

import asyncio
import math
import os
import signal
import sys
import time
from contextlib import suppress
from pathlib import Path

import myriad
from myriad.errors import MyriadError
from myriad.registry import Transfer
from myriad.specs.any_job import JobSpec
from myriad_ops.cli.jobs.job_view import printable
from myriad_ops.cli.models.transfers import transfer_bars
from myriad_ops.cli.output import note, print_json

_SECOND_PRESS_S = 2.0
_TOLD_EVENTS = ("preempted", "interrupted", "retrying")


async def run_attached(spec: JobSpec, out: Path | None, as_json: bool) -> int:
    """Returns the status to exit with."""
    async with myriad.AsyncClient() as client:
        attachment = _Attachment(client, as_json)
        for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) is not signal.SIG_IGN:  # As under nohup.
                asyncio.get_running_loop().add_signal_handler(number, attachment.on_signal, number)
        try:
            job = await attachment.run(spec)
            if out and job.attempts and not attachment.signal:
                with transfer_bars() as progress:
                    await client.pull(job.id, out=out, progress=progress)
        except asyncio.CancelledError:
            return 128 + attachment.signal
    if as_json:
        print_json(job)
    if attachment.signal and job.state == "cancelled":
        return 128 + attachment.signal
    if job.exit_status is None:
        fate = "failed" if job.state == "failed" else f"was {job.state}"
        raise MyriadError(f"{job.id} {fate}. {printable(job.reason)}")
    return job.exit_status


class _Attachment:
    def __init__(self, client: "myriad.AsyncClient", as_json: bool) -> None:
        self._client = client
        # With --json, stdout is for the one document.
        self._output = sys.stderr if as_json else sys.stdout
        # The signal for which the job is being cancelled.
        self.signal = 0
        self._id, self._is_running, self._has_ended = "", False, False
        self._pressed_s = -math.inf
        self._cancel_due = asyncio.Event()
        self._main = asyncio.current_task()

    def on_signal(self, number: int) -> None:
        """At a terminal one Ctrl-C is often a slip, so a running job needs a second."""
        assert self._main is not None
        is_first_press = time.monotonic() - self._pressed_s > _SECOND_PRESS_S
        if self._has_ended or (self.signal and number == signal.SIGINT):
            self.signal = self.signal or number
            self._main.cancel()
        elif number == signal.SIGINT and self._is_running and is_first_press and os.isatty(0):
            self._pressed_s = time.monotonic()
            note(f"{self._id} is running. Press Ctrl-C again within 2 s to cancel it.")
        else:
            self.signal = number
            self._cancel_due.set()

    async def run(self, spec: JobSpec) -> "myriad.Job":
        job = await self._submit(spec)
        self._id, self._is_running = job.id, job.state == "running"
        if job.budget_warning:
            note(f"warning: {job.budget_warning}")
        if not job.state.ended:
            waits = f" waits. {job.refusal}" if job.refusal else " is submitted."
            note(f"{job.id}{waits}")
            try:
                async with asyncio.TaskGroup() as group:
                    cancelling = group.create_task(self._cancel_when_due())
                    group.create_task(self._tell_events())
                    await self._print_log()
                    cancelling.cancel()
            except* MyriadError as errors:
                note(f"{job.id} may go on. To end it: myriad cancel {job.id}")
                raise errors.exceptions[0] from None
        self._has_ended = True
        return await self._client.job(job.id)

    async def _submit(self, spec: JobSpec) -> "myriad.Job":
        """A signal stops an upload. The call that stores the job is seen through, for its id."""
        with transfer_bars() as show:

            def progress(transfer: Transfer) -> None:
                if self.signal:
                    raise MyriadError("Interrupted. Nothing was submitted.")
                show(transfer)

            return await self._client.submit(spec, progress=progress)

    async def _cancel_when_due(self) -> None:
        await self._cancel_due.wait()
        with suppress(OSError):  # The terminal may have gone.
            note(f"Cancelling {self._id}. Ctrl-C leaves without waiting for its output.")
        cancelling = asyncio.ensure_future(self._client.cancel(self._id))
        try:
            await asyncio.shield(cancelling)
        finally:  # However soon the next Ctrl-C comes, the job must not outlive it.
            await cancelling

    async def _tell_events(self) -> None:
        async for event in self._client.watch(self._id):
            self._is_running = event.state == "running"
            if event.type in _TOLD_EVENTS:
                note(f"{self._id}: {printable(event.message)}")

    async def _print_log(self) -> None:
        async for piece in self._client.logs(self._id, follow=True):
            try:
                self._output.write(printable(piece) if self._output.isatty() else piece)
                self._output.flush()
            except OSError:  # As with `| head`, whose end would end a local command too.
                os.dup2(os.open(os.devnull, os.O_WRONLY), self._output.fileno())
                self.on_signal(signal.SIGPIPE)
