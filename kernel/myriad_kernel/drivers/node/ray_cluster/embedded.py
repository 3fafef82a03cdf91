"""A server's own Ray, which starts when something first needs it."""

import json
import logging
import os
import secrets
import signal
import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict
from pathlib import Path

import structlog

from myriad.errors import Unavailable
from myriad_kernel.drivers.node.files.disk import VERSIONS
from myriad_kernel.drivers.node.ray_cluster.access import (
    HOME_LABEL,
    LOOPBACK,
    PRIVATE_RAY,
    RayKeys,
    split_address,
    write_secret,
)
from myriad_kernel.drivers.node.ray_cluster.daemon import (
    QUICK_HEALTH_CHECKS,
    SCRATCH_LINK,
    Plan,
    RayDaemon,
    Started,
    owning,
)
from myriad_kernel.drivers.node.supervision.processes import OWNER_VARIABLE
from myriad_kernel.drivers.node.supervision.supervisor import Supervisor

log = structlog.get_logger()

_HEAD_FILE = "head.json"
# Set in the server, for `delete_logs_of`.
_SCRATCH_VARIABLE = "MYRIAD_RAY_SCRATCH"


class EmbeddedRay:
    """It ends with the server, even after `kill -9`, unless machines have joined it."""

    def __init__(
        self,
        folder: Path,
        namespace: str | None = None,
        public_host: Callable[[], str] = lambda: LOOPBACK,
    ) -> None:
        """`public_host` finds the address at which other machines reach the server."""
        assert "ray" not in sys.modules, "Ray reads its settings on import, so they must come first"
        self._folder, self._namespace = folder.resolve(), namespace
        self._public_host = public_host
        self.is_up = False
        self._head: Started | None = None
        self._keys = RayKeys("", "")
        self._starting = threading.Lock()
        self._stack = ExitStack()

    def __enter__(self) -> "EmbeddedRay":
        self._stack.enter_context(owning(self._folder))
        for name in [name for name in os.environ if name.startswith("RAY_")]:
            del os.environ[name]  # They are for some other cluster.
        # Whatever else the server starts must not outlive it either.
        mark = secrets.token_hex(8)
        self._stack.enter_context(Supervisor(mark=f"{OWNER_VARIABLE}={mark}"))
        os.environ.update(PRIVATE_RAY | {OWNER_VARIABLE: mark})
        # Ray would take SIGTERM from a server that is already running, and treat it as a crash.
        os.environ["RAY_DISABLE_FAILURE_SIGNAL_HANDLER"] = "1"
        self._find_head()
        if self._head:
            self.start()
            self._say_where()
        return self

    def __exit__(self, *exception: object) -> None:
        with self._starting, self._stack:
            machines = self._detach() if self.is_up else None
            if machines:
                detail = "Their jobs go on. Ray ends by itself once they have all left."
                log.info("ray_stays_for_machines", machines=machines, detail=detail)
            elif machines == 0:
                self._end_head()

    @property
    def access(self) -> tuple[str, RayKeys]:
        assert self._head
        return self._head.head, self._keys

    def start(self, expects_machines: bool = False) -> None:
        """Blocks for seconds the first time. Any thread may call it."""
        with self._starting:
            if not self.is_up:
                if not (self._head and self._head.is_running(self._folder)):
                    self._start_head(expects_machines)
                self._attach()
                self.is_up = True

    def _find_head(self) -> None:
        """The last server's, which machines have kept alive."""
        if left := _left_head(self._folder):
            self._head, self._keys, versions = left
            if versions != VERSIONS:
                log.warning("ray_replaced", detail=f"It ran {versions}. Its jobs start again.")
                self._end_head()
        else:  # One that runs on another machine takes this as the sign to let its machines go.
            (self._folder / SCRATCH_LINK).unlink(missing_ok=True)

    def _say_where(self) -> None:
        """It is kept even if --host has changed, since to end it would end the machines' jobs."""
        address = self.access[0]
        log.info("ray_adopted", address=address)
        if split_address(address)[0] != self._public_host():
            detail = "That follows an earlier --host. Stop all machines and the server to move it."
            log.warning("ray_listens_elsewhere", address=address, detail=detail)

    def _start_head(self, expects_machines: bool) -> None:
        host = self._public_host() if expects_machines else LOOPBACK
        self._keys = RayKeys.new(host)
        variables = self._keys.install(self._folder, host)
        # They would also give up the head's own node, and so the server, if the machine stalled.
        checks = QUICK_HEALTH_CHECKS if expects_machines else {}
        daemon = RayDaemon(self._folder, Plan(host), variables | checks)
        os.environ.update(variables)
        import ray  # noqa: F401 (while the daemon does the same)

        self._head = daemon.started()
        if host != LOOPBACK:
            log.info("ray_listens", address=self._head.head)
        stored = {"head": asdict(self._head), "keys": asdict(self._keys), "versions": VERSIONS}
        write_secret(self._folder / _HEAD_FILE, json.dumps(stored).encode())

    def _attach(self) -> None:
        assert self._head
        host = split_address(self._head.head)[0]
        os.environ.update(self._keys.install(self._folder, host))
        os.environ[_SCRATCH_VARIABLE] = self._head.scratch
        import ray

        # It would print Ray's notices, such as of a lost node, between the lines of the log.
        setattr(ray._private.worker, "listen_error_messages", lambda *_: None)  # noqa: B010
        try:
            ray.init(
                self._head.head,
                namespace=self._namespace,
                log_to_driver=False,
                logging_level=logging.ERROR,
                _node_ip_address=host,
            )
        except Exception as error:
            cause = " ".join(str(error).split())[:300].rstrip(".")
            self._end_head()
            raise Unavailable(f"Ray does not answer: {cause}.", "RAY_UNREACHABLE") from None

    def _detach(self) -> int:
        """Returns how many machines have joined."""
        import ray

        try:
            listed = ray.nodes()  # type: ignore[no-untyped-call]
            return sum(each["Alive"] and HOME_LABEL in each["Labels"] for each in listed)
        finally:
            ray.shutdown()

    def _end_head(self) -> None:
        self._head = None
        end_head(self._folder)


def end_head(folder: Path) -> None:
    """That of the home's last server, if it still runs. Its machines will ask to join again."""
    if left := _left_head(folder := folder.resolve()):
        with suppress(ProcessLookupError):
            os.kill(left[0].pid, signal.SIGTERM)
        while left[0].is_running(folder):
            time.sleep(0.02)
    (folder / _HEAD_FILE).unlink(missing_ok=True)


def _left_head(folder: Path) -> tuple[Started, RayKeys, str] | None:
    """With its keys and its versions."""
    with suppress(OSError, ValueError, KeyError, TypeError):
        stored = json.loads((folder / _HEAD_FILE).read_bytes())
        if (head := Started(**stored["head"])).is_running(folder):
            return head, RayKeys(**stored["keys"]), stored["versions"]
    return None


@contextmanager
def embedded_ray(folder: Path) -> Iterator[None]:
    """A Ray on loopback, started at once."""
    with EmbeddedRay(folder) as ray:
        ray.start()
        yield


def delete_logs_of(pid: int) -> None:
    """Ray would keep three files for every worker that there has been.

    In the server, or under a daemon. No other Ray's logs are touched.
    """
    if scratch := os.environ.get(_SCRATCH_VARIABLE) or os.environ.get(OWNER_VARIABLE):
        for file in Path(scratch).glob(f"session_latest/logs/*worker-*[-_]{pid}.*"):
            file.unlink(missing_ok=True)
