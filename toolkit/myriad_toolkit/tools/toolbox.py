"""The tools of one version of an app."""

import asyncio
import hashlib
import os
import re
import sys
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import Any

from myriad.errors import DeadlineExceeded, InvalidInput, MyriadError, PermissionDenied, suggest
from myriad.units import format_duration
from myriad.urls import require_allowed
from myriad_kernel.drivers.node.sandbox import Sandbox
from myriad_toolkit.extras import require_apps
from myriad_toolkit.tenancy import Rights
from myriad_toolkit.tools.process import ProcessSpec, ToolProcess
from myriad_toolkit.tools.protocol import ToolDescription, chosen
from myriad_toolkit.tools.secrets import Secrets
from myriad_toolkit.tools.spec import Tool, ToolSpec
from myriad_toolkit.values.types import schema_of

_START_S = 120.0
_LONGEST_NAME = 64
_INHERITED = ("HOME", "LANG", "LC_ALL", "TMPDIR", "TZ", "SSL_CERT_FILE", "SSL_CERT_DIR")
# A sandbox shows what these name.
_LOCATING = ("PYTHONPATH", "SSL_CERT_FILE", "SSL_CERT_DIR")


class Toolbox:
    """Making one starts nothing. Every failure is a `MyriadError`."""

    def __init__(self, specs: Mapping[str, ToolSpec], folder: Path, rights: Rights) -> None:
        """`folder` holds the app's files."""
        self._specs, self._folder, self._rights = specs, folder, rights
        self._secrets = Secrets(rights.tenant, rights.user)
        self._children: dict[str, ToolProcess] = {}
        # These include the ones that have been replaced, and are finishing their calls.
        self._living: set[ToolProcess] = set()

    async def discover(self) -> list[Tool]:
        """Check the tenant's permissions, and ask each entry what it offers."""
        # All first, so that nothing runs for an app that is refused.
        for entry, spec in self._specs.items():
            async with self._attempt(f"tools.{entry}", _START_S):
                self._require_rights(spec)
                self._launch(spec)
        tools: dict[str, Tool] = {}
        for entry, spec in self._specs.items():
            async with self._attempt(f"tools.{entry}", _START_S):
                for tool in _tools_of(entry, spec, await self._offers(entry, spec)):
                    if (other := tools.setdefault(tool.name, tool)) is not tool:
                        raise InvalidInput(
                            f"tools.{other.source} has a tool {tool.name!r} too. Set them apart "
                            "with `prefix`, or leave one out with `only`."
                        )
        return list(tools.values())

    async def call(self, tool: Tool, arguments: Mapping[str, Any], call_id: str) -> Any:
        """JSON data. `call_id` stays the same if a crash makes the call happen again."""
        spec = self._specs[tool.source]
        key = hashlib.sha256(call_id.encode()).hexdigest()[:32]
        async with self._attempt(tool.name, _START_S):
            self._require_rights(spec)
            child = None if spec.http else self._child(tool.source)
            if child:
                await child.started()
        async with self._attempt(tool.name, spec.timeout):
            if child:
                result = await child.call(tool.own_name or tool.name, arguments, key)
            else:
                from myriad_toolkit.tools import http

                result = await http.call(spec, arguments, key, self._secrets)
        return self._secrets.hidden(result)

    async def close(self) -> None:
        """End its processes. A later call starts them again."""
        if children := list(self._living):
            for child in children:
                child.end()
            await asyncio.wait([child.life for child in children])

    @asynccontextmanager
    async def _attempt(self, what: str, limit_s: float) -> AsyncIterator[None]:
        try:
            async with asyncio.timeout(limit_s):
                yield
        except TimeoutError:
            raise DeadlineExceeded(f"{what}: No answer in {format_duration(limit_s)}.") from None
        except MyriadError as error:
            message = self._secrets.hidden(str(error))
            raise type(error)(f"{what}: {message}", error.reason) from None

    def _require_rights(self, spec: ToolSpec) -> None:
        if self._rights.is_revoked():
            raise PermissionDenied("The user for whom the app acts has no token.", "USER_REVOKED")
        if spec.url:
            require_allowed(spec.url, self._rights.allowed_hosts())
        elif spec.runs_code and not self._rights.may_run_code():
            tenant = self._rights.tenant
            raise PermissionDenied(
                f"The tenant {tenant} may not run its own code on the server. An admin can allow "
                f"that with: myriad cluster allow-commands {tenant}",
                "COMMANDS_NOT_ALLOWED",
            )

    async def _offers(self, entry: str, spec: ToolSpec) -> list[ToolDescription]:
        if not spec.http:
            require_apps("This tool", "mcp" if spec.mcp else "griffe")
            return await self._child(entry).offers()
        offer = ToolDescription(
            name=entry,
            description=spec.description,
            parameters=spec.http_parameters,
            returns=schema_of(spec.returns),
            changes_things=spec.method != "GET",
        )
        return [offer] if chosen([entry], spec.only) else []

    def _child(self, entry: str) -> ToolProcess:
        launch, child = self._launch(self._specs[entry]), self._children.get(entry)
        if child and child.launch != launch:  # A secret has changed.
            child.retire()
        if child is None or child.retired:
            fresh = child = self._children[entry] = ToolProcess(launch)
            self._living.add(fresh)
            fresh.life.add_done_callback(lambda _: self._living.discard(fresh))
        return child

    def _launch(self, spec: ToolSpec) -> ProcessSpec:
        rights, secrets = self._rights, self._secrets
        settings = spec.model_dump(include={"python", "mcp", "plugin", "only"}, exclude_none=True)
        # A plug-in is the admin's own, and a remote server's client is Myriad's.
        sandbox = rights.sandbox(spec.mounts) if spec.runs_code else Sandbox(is_on=False)
        settings["watch_folder"] = spec.runs_code and not sandbox.is_on
        bare = _bare_environment() | ({"HOME": "/tmp", "TMPDIR": "/tmp"} if sandbox.is_on else {})
        environment = bare | secrets.in_values(spec.env)
        if spec.url:
            headers = secrets.in_values(spec.headers)
            settings |= {"mcp": [secrets.in_url(spec.url)], "headers": headers}
        else:
            environment |= rights.environment
            secrets.hide(rights.environment.get("MYRIAD_TOKEN", ""), "MYRIAD_TOKEN")
        # Uploaded files stay out of the way of a process that is not meant to run them.
        folder = self._folder if spec.runs_code else Path("/")
        software = [Path(p) for name in _LOCATING for p in bare.get(name, "").split(os.pathsep)]
        return ProcessSpec(rights.tenant, settings, folder, environment, sandbox, tuple(software))


def _bare_environment() -> dict[str, str]:
    """Without the server's keys, and without the way to the admin's token."""
    environment = {name: os.environ[name] for name in _INHERITED if name in os.environ}
    if folders := os.environ.get("PYTHONPATH"):
        absolute = (str(Path(each).absolute()) for each in folders.split(os.pathsep))
        environment["PYTHONPATH"] = os.pathsep.join(absolute)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ.get("PATH", os.defpath)])
    return environment | {"PATH": path, "MYRIAD_HOME": "/nonexistent", "PYTHONUTF8": "1"}


def _tools_of(entry: str, spec: ToolSpec, offers: list[ToolDescription]) -> list[Tool]:
    if not offers:
        raise InvalidInput("It offers no tools.")
    names, ruling = [offer["name"] for offer in offers], spec.changes_things
    overruled = dict.fromkeys(names, ruling) if isinstance(ruling, bool) else ruling or {}
    for name in overruled.keys() - names:
        raise InvalidInput(f"changes_things: It has no tool {name[:63]!r}. {suggest(name, names)}")
    return [
        Tool(
            # Providers accept no other characters.
            name=re.sub(r"[^A-Za-z0-9_-]", "_", spec.prefix + name)[:_LONGEST_NAME] or "_",
            own_name=name,
            source=entry,
            description=offer["description"],
            parameters=offer["parameters"],
            returns=offer["returns"],
            changes_things=overruled.get(name, offer["changes_things"]),
        )
        for name, offer in zip(names, offers, strict=True)
    ]
