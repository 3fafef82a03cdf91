"""A real, throwaway PostgreSQL. It listens only on a socket in its own folder."""

import ctypes
import os
import pwd
import secrets
import shutil
import signal
import subprocess
import tempfile
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import psycopg

_PR_SET_PDEATHSIG = 1
_START_WALL_S = 180.0
# The signal for a parent's death comes when the thread that forked ends, so one thread forks all.
_PARENT = ThreadPoolExecutor(1, "postgres")


def programs() -> Path | None:
    """The folder that holds its server. Debian keeps that off the PATH."""
    found = [shutil.which("initdb"), *Path("/usr/lib/postgresql").glob("*/bin/initdb")]
    return next((Path(each).resolve().parent for each in found if each), None)


class Postgres:
    def __init__(self, *settings: str) -> None:
        """Each setting is `name=value`."""
        self._settings, self.password = settings, secrets.token_hex(12)
        self.folder = Path(tempfile.mkdtemp(prefix="myriad-pg-", dir="/tmp"))
        self._as: dict[str, Any] = {"cwd": self.folder, "stdin": subprocess.DEVNULL}
        (self.folder / "password").write_text(self.password)
        if not os.geteuid():  # It refuses to run as root.
            nobody = pwd.getpwnam("nobody")
            self._as |= {"user": nobody.pw_uid, "group": nobody.pw_gid, "extra_groups": []}
            for path in (self.folder, self.folder / "password"):
                os.chown(path, nobody.pw_uid, nobody.pw_gid)
        options = ["--username=myriad", "--pwfile=password", "--auth=md5", "--no-sync"]
        # As at most sites, and unlike in SQLite, text sorts as in a dictionary.
        options += ["--encoding=UTF8", "--locale=C", "--locale-provider=icu", "--icu-locale=en"]
        initdb = [str(self._program("initdb")), *options, "data"]
        subprocess.run(initdb, check=True, stdout=subprocess.DEVNULL, **self._as)
        self.start()

    def start(self) -> None:
        settings = "listen_addresses=", f"unix_socket_directories={self.folder}", *self._settings
        command = [str(self._program("postgres")), "-D", "data", *(f"--{it}" for it in settings)]
        prctl = ctypes.CDLL(None).prctl
        with (self.folder / "log").open("a") as log:
            self._process = _PARENT.submit(
                lambda: subprocess.Popen(
                    command,
                    stderr=log,
                    preexec_fn=lambda: prctl(_PR_SET_PDEATHSIG, signal.SIGQUIT),
                    **self._as,
                )
            ).result()
        deadline_s = time.monotonic() + _START_WALL_S
        while not self._answers():
            if self._process.poll() is not None or time.monotonic() > deadline_s:
                raise RuntimeError(f"PostgreSQL did not start: {(self.folder / 'log').read_text()}")
            time.sleep(0.02)

    def stop(self, as_a_crash: bool = False) -> None:
        self._process.send_signal(signal.SIGQUIT if as_a_crash else signal.SIGINT)
        self._process.wait()

    def close(self) -> None:
        self.stop(as_a_crash=True)
        shutil.rmtree(self.folder)

    def url(self, database: str = "postgres") -> str:
        return f"postgresql://myriad:{self.password}@/{database}?host={self.folder}"

    def new_database(self) -> str:
        """Its URL."""
        sql(self.url(), f"CREATE DATABASE {(name := f'myriad_{secrets.token_hex(6)}')}")
        return self.url(name)

    def _answers(self) -> bool:
        try:
            return bool(sql(self.url(), "SELECT 1"))
        except psycopg.OperationalError:
            return False

    def _program(self, name: str) -> Path:
        folder = programs()
        assert folder, "PostgreSQL is not installed"
        return folder / name


def sql(url: str, statement: str) -> list[tuple[Any, ...]]:
    with psycopg.connect(url, autocommit=True) as connection:
        cursor = connection.execute(statement.encode())
        return cursor.fetchall() if cursor.description else []
