"""For tests of the ways in which a deployed app is reached."""

import asyncio
import json
from contextlib import asynccontextmanager

import httpx

from tests.apps import app, ask

HANDBOOK = {
    "refunds.md": "# Refunds\n\nRefunds arrive within five days, on the card that paid.\n",
    "shipping.md": "# Shipping\n\nParcels leave our warehouse in Leipzig every Tuesday. "
    "They arrive by van.\n",
}
CITING = app(
    "citing",
    passages={"type": "retrieve", "knowledge": "handbook", "query": "{{ text }}"},
    answer=ask(sources="{{ passages }}"),
)
APPROVED = app(
    "approved",
    check={"type": "approval", "question": "Send {{ text }}?", "details": {"to": "{{ text }}"}},
    answer={"type": "template", "template": "Sent {{ text }}, as {{ check.by }} allowed."},
)


def write_files(folder, files):
    folder.mkdir(exist_ok=True)
    for name, text in files.items():
        (folder / name).write_text(text)
    return folder


def add_handbook(admin, tmp_path, files=HANDBOOK):
    folder = write_files(tmp_path / "handbook", files)
    admin.knowledge.add("handbook", folder, vectors=False, prune=True)


def token(admin, role, tenant="default", name=None):
    return admin.tokens.create(tenant, role, name=name).token


def page_of(deployed):
    return deployed.url.partition("#")[0]


def key_of(deployed):
    return deployed.url.partition("#key=")[2]


def bearer(key):
    return {"authorization": f"Bearer {key}"}


def http(url, key):
    return httpx.Client(base_url=url, headers=bearer(key), timeout=120, trust_env=False)


def events(response):
    """Of a server-sent stream, without heartbeats."""
    for line in response.iter_lines():
        if line not in ("", "data: {}", "data: [DONE]"):
            yield json.loads(line.removeprefix("data: "))


def pausing(first, rest, go_on):
    """A reply that stops after its first piece, until the event `go_on` is set."""

    def reply(request):
        yield first
        go_on.wait(120)
        yield rest

    return reply


def over_mcp(url, key, use, **options):
    """Await `use(client)` with the official MCP client."""

    async def main():
        async with _mcp_client(url, key, options) as client:
            return await use(client)

    return asyncio.run(main())


@asynccontextmanager
async def _mcp_client(url, key, options):
    import httpx2
    from mcp import Client
    from mcp.client.streamable_http import streamable_http_client

    async with (
        httpx2.AsyncClient(headers=bearer(key), timeout=120, trust_env=False) as connection,
        Client(streamable_http_client(url, http_client=connection), **options) as client,
    ):
        yield client
