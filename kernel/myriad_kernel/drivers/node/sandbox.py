"""What a tenant's program may see of its node, as a command line for bubblewrap.

A sandbox starts empty, and gets the system's software, Myriad's Python and what is its own. It has
its own processes and, unless it is offline, shares the network, which the ranks of a job need.
"""

import asyncio
import json
import os
import pwd
import shutil
import stat
import subprocess
import sys
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from myriad.errors import MyriadError
from myriad.home import Home
from myriad_kernel.drivers.node.files.disk import FOLDER_VARIABLE
from myriad_kernel.drivers.node.supervision.processes import OWNER_VARIABLE
from myriad_kernel.drivers.node.supervision.supervisor import PROGRAM, Supervisor, SupervisorGone

_SYSTEM = ("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/etc", "/opt", "/sys")
_ISOLATION = (
    *("--unshare-user", "--unshare-pid", "--unshare-ipc", "--cap-drop", "ALL"),
    # The supervisor is the first process, so nothing in the sandbox can kill it or outlive it.
    *("--as-pid-1", "--die-with-parent"),
    *("--proc", "/proc", "--dev", "/dev", "--tmpfs", "/dev/shm"),
)
_INSTALL = "Install it with `apt install bubblewrap` or `dnf install bubblewrap`."
_PERMIT = (
    "It needs user namespaces: see `sysctl user.max_user_namespaces` and "
    "`kernel.apparmor_restrict_unprivileged_userns`, and in a container the manual's page on "
    "deploying."
)
_DO_WITHOUT = (
    "Or an admin can trust the tenant with all that Myriad's user can reach: "
    "myriad cluster allow-commands TENANT --no-sandbox"
)


@dataclass(frozen=True)
class Mount:
    source: Path
    target: Path
    writable: bool = False
    # The folder that the admin allowed. None for the registry's own files, which are links.
    within: Path | None = None


@dataclass(frozen=True)
class Sandbox:
    mounts: tuple[Mount, ...] = ()
    # Besides what every node keeps to itself.
    private: tuple[Path, ...] = ()
    # If not, its mounts are only checked.
    is_on: bool = True
    # Then its network is a loopback of its own, which nothing else can reach.
    is_offline: bool = False


@dataclass(frozen=True)
class Contents:
    """What a node puts into a sandbox for the program itself."""

    # Without one at /tmp, that is kept in memory.
    folders: Sequence[Mount] = ()
    devices: Sequence[Path] = ()
    software: Sequence[Path] = ()


async def supervised(
    sandbox: Sandbox,
    contents: Contents,
    node_environment: Mapping[str, str] = os.environ,
    cores: Sequence[int] = (),
    memory_bytes: int = 0,
    grace_wall_s: float = 0.0,
) -> Supervisor:
    """A supervisor that is ready to start processes in the sandbox."""
    with ExitStack() as stack:
        # A mount may be on a network that is slow to answer.
        command, opened = await asyncio.to_thread(
            _command, stack, sandbox, contents, node_environment
        )
        # From the loop's thread, since the sandbox dies with the thread that started it.
        supervisor = Supervisor(
            sandbox=command,
            sandbox_descriptors=opened,
            cores=cores,
            memory_bytes=memory_bytes,
            grace_wall_s=grace_wall_s,
        )
    try:
        await supervisor.ready()
    except SupervisorGone as gone:
        if command and str(gone):
            raise _unavailable(str(gone), _PERMIT) from None
        raise
    except asyncio.CancelledError:
        await supervisor.stop(0.0)
        raise
    return supervisor


async def problem() -> str:
    """Why no sandbox can start on this machine, and what to do. Empty if one can."""
    try:
        await (await supervised(Sandbox(), Contents())).stop(0.0)
    except MyriadError as error:
        return str(error)
    return ""


def libraries_beside_path(environment: Mapping[str, str]) -> list[Path]:
    """What the programs of a conda or a virtual environment load, unless that is in the home."""
    folders = (Path(entry) for entry in os.get_exec_path(environment) if entry.endswith("/bin"))
    found = (folder.parent / name for folder in folders for name in ("lib", "lib64", "pyvenv.cfg"))
    return [path for path in found if not _is_within(Path(os.path.realpath(path)), _users_home())]


def _command(
    stack: ExitStack, sandbox: Sandbox, contents: Contents, environment: Mapping[str, str]
) -> tuple[list[str], list[int]]:
    """With the descriptors that it needs, which `stack` closes."""
    private, software = _private(sandbox, environment), _software(contents, environment)
    opened = {mount: _open(stack, mount, private, software) for mount in sandbox.mounts}
    if not sandbox.is_on:
        return [], []
    if (bubblewrap := shutil.which("bwrap", path=environment.get("PATH"))) is None:
        raise _unavailable("bubblewrap is not installed", _INSTALL)
    layout = _Layout(private)
    for path in software:
        layout.show(path)
    for mount in contents.folders:
        layout.bind(mount)
    for mount, descriptor in opened.items():
        layout.mount(mount, descriptor)
    network = ["--unshare-net"] * sandbox.is_offline
    command = [bubblewrap, *_ISOLATION, *network, *layout.arguments(contents.devices), "--"]
    return command, [descriptor for descriptor in opened.values() if descriptor is not None]


def _unavailable(cause: str, remedy: str) -> MyriadError:
    message = f"The sandbox cannot start: {cause.rstrip('.')}. {remedy} {_DO_WITHOUT}"
    return MyriadError(message, "NO_SANDBOX")


class _Layout:
    """The sandbox's mounts by their targets. Deeper ones are made later, and so win."""

    def __init__(self, private: Sequence[Path]) -> None:
        self._private = private
        self._options: dict[Path, tuple[str, ...]] = {Path("/tmp"): ("--tmpfs",)}
        self._sources: dict[Path, Path] = {}

    def bind(self, mount: Mount) -> None:
        option = "--bind" if mount.writable else "--ro-bind"
        self._add(mount.target, mount.source, option, str(mount.source))

    def show(self, path: Path) -> None:
        """Unless it is visible already."""
        above = [each for each in (*self._sources, *self._private) if _is_within(path, each)]
        is_visible = max(above, key=_depth, default=None) in self._sources
        if not (is_visible or path in self._private or path in self._options):
            self._add(path, path, "--ro-bind-try", str(path))

    def mount(self, mount: Mount, descriptor: int | None) -> None:
        # The tenant could plant a link there, through which bubblewrap would make folders.
        for taken in (Path("/proc"), Path("/dev"), *self._sources):
            is_inside = _is_within(mount.target, taken) and taken != Path("/tmp")
            if (is_inside or _is_within(taken, mount.target)) and mount.target != mount.source:
                raise _bad_mount(f"{mount.target} overlaps {taken}. Choose another `at`")
        if descriptor is not None:
            option = "--bind-fd" if mount.writable else "--ro-bind-fd"
            self._add(mount.target, _opened_path(descriptor), option, str(descriptor))
            return
        for file in (path for path in (mount.source, *mount.source.rglob("*")) if path.is_file()):
            target = mount.target / file.relative_to(mount.source)
            self._options[target] = "--ro-bind", str(file.resolve())

    def arguments(self, devices: Sequence[Path]) -> list[str]:
        options = self._options | {path: ("--dev-bind-try", str(path)) for path in devices}
        hidden = []
        for target, source in self._sources.items():
            for path in (
                path for path in self._private if path != source and _is_within(path, source)
            ):
                place = target / path.relative_to(source)
                if place not in options and _exists(path):
                    options[place] = ("--tmpfs",) if path.is_dir() else ("--ro-bind", os.devnull)
                    hidden += [place] * path.is_dir()
        made = [w for path in sorted(options, key=_depth) for w in (*options[path], str(path))]
        return [*made, *(w for path in (*hidden, "/dev", "/") for w in ("--remount-ro", str(path)))]

    def _add(self, target: Path, source: Path, *options: str) -> None:
        self._options[target], self._sources[target] = options, source.resolve()


def _open(
    stack: ExitStack, mount: Mount, private: Sequence[Path], software: Sequence[Path]
) -> int | None:
    """It is mounted by its descriptor, so that no link can be swapped in after this check."""
    if mount.within is None:
        return None
    try:
        descriptor = os.open(mount.source, os.O_PATH)
    except OSError as error:
        raise _bad_mount(f"{mount.source}: {error.strerror}") from None
    stack.callback(os.close, descriptor)
    real, within = _opened_path(descriptor), mount.within.resolve()
    if not _is_within(real, within):
        raise _bad_mount(f"{mount.source} is a link that leads out of {mount.within}")
    for path in private:
        is_allowed_by_name = path == _users_home() and _is_within(within, path)
        if _is_within(real, path) and not is_allowed_by_name:
            raise _bad_mount(f"{mount.source} is private to Myriad and its user")
    # Hiding it would not do, since a folder above it could be renamed.
    if mount.writable and any(_is_within(path, real) for path in (*private, *software)):
        raise _bad_mount(f"{mount.source} holds Myriad's own files, and so cannot be writable")
    return descriptor


def _opened_path(descriptor: int) -> Path:
    return Path(f"/proc/self/fd/{descriptor}").readlink()


def _bad_mount(problem: str) -> MyriadError:
    return MyriadError(f"mounts: {problem}.", "BAD_MOUNT")


def _private(sandbox: Sandbox, environment: Mapping[str, str]) -> list[Path]:
    homes = {_users_home(), Path(environment.get("HOME") or _users_home())}
    named = (FOLDER_VARIABLE, OWNER_VARIABLE, "RAY_AUTH_TOKEN_PATH", "RAY_TLS_SERVER_KEY")
    paths = {
        *sandbox.private,
        *homes,
        *(home / name for home in homes for name in (".myriad", ".ray", ".cache/myriad", ".ssh")),
        *(Path(environment[name]).expanduser() for name in named if environment.get(name)),
        Path(environment.get("RAY_TMPDIR") or "/tmp", "ray"),
        Home.from_environment().root,
        Path("/etc/myriad"),
        *_not_for_everybody(Path("/etc")),
    }
    # A system account may have / or /usr/sbin for its home.
    return list({path.resolve() for path in paths} - {Path(each) for each in ("/", "/usr/sbin")})


def _software(contents: Contents, environment: Mapping[str, str]) -> list[Path]:
    """Outermost first. Of what lies in the user's home, only Myriad's own Python counts."""
    lists = (environment.get(name, "") for name in ("PATH", "LD_LIBRARY_PATH"))
    return _find_software(tuple(contents.software), *lists)


@cache
def _find_software(wanted: tuple[Path, ...], *lists: str) -> list[Path]:
    listed = [Path(entry) for each in lists for entry in each.split(os.pathsep)]
    paths = {
        *map(Path, (*_SYSTEM, "/etc/resolv.conf")),
        *_python(),
        *wanted,
        *(path for path in listed if not _is_within(path.resolve(), _users_home())),
    }
    found = {p for path in paths if path.is_absolute() for p in (path, path.resolve())}
    return sorted((path for path in found if _exists(path) and _depth(path) > 1), key=_depth)


@cache
def python_packages() -> tuple[Path, ...]:
    """Where a fresh Python finds them. This one's path also holds where it was started."""
    show = [sys.executable, "-Ic", "import json, sys; print(json.dumps(sys.path))"]
    return tuple(map(Path, json.loads(subprocess.check_output(show))))


def _python() -> tuple[Path, ...]:
    # These stay if the environment itself is somebody's home.
    parts = ("", "bin", "lib", "lib64", "pyvenv.cfg")
    prefixes = (Path(prefix, part) for prefix in (sys.prefix, sys.base_prefix) for part in parts)
    return *prefixes, *python_packages(), Path(sys.executable), *_links_to_python(), PROGRAM


def _links_to_python() -> Iterator[Path]:
    path = Path(sys.executable)
    while path.is_symlink():
        yield (path := Path(os.path.normpath(path.parent / path.readlink())))


@cache
def _users_home() -> Path:
    """Ray's processes have a HOME of their own."""
    with suppress(KeyError):
        if (home := Path(pwd.getpwuid(os.getuid()).pw_dir).resolve()) != Path("/"):
            return home
    return Path("/nonexistent")


@cache
def _not_for_everybody(folder: Path) -> tuple[Path, ...]:
    """Such as keys, which Myriad's user may be allowed to read."""
    found: list[Path] = []
    with suppress(OSError), os.scandir(folder) as entries:
        for entry in entries:
            if not entry.stat(follow_symlinks=False).st_mode & (stat.S_IROTH | stat.S_IXOTH):
                found.append(Path(entry.path))
            elif entry.is_dir(follow_symlinks=False):
                found += _not_for_everybody(Path(entry.path))
    return tuple(found)


def _is_within(path: Path, folder: Path) -> bool:
    """A sandbox asks this thousands of times, and `is_relative_to` is ten times as slow."""
    return path.parts[: len(folder.parts)] == folder.parts


def _depth(path: Path) -> int:
    return len(path.parts)


def _exists(path: Path) -> bool:
    """`Path.exists` raises for one that this user may not look into, as a site's PATH may have."""
    return os.path.exists(path)  # noqa: PTH110
