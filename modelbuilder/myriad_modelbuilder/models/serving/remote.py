"""Models at OpenAI-compatible providers."""

import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager
from functools import cached_property, lru_cache
from typing import Any

import httpx

from myriad.errors import Conflict, InvalidInput, NotFound, Overloaded, Unavailable
from myriad.replies import Endpoint
from myriad_modelbuilder.models.registry.registry import Registry
from myriad_modelbuilder.models.registry.versions import Remote, ResolvedModel
from myriad_modelbuilder.models.serving.backend import Backend, Capabilities, Origin
from myriad_modelbuilder.models.serving.event_streams import Response
from myriad_modelbuilder.models.serving.provider_client import Known, ProviderClient

_TIMEOUT_S = httpx.Timeout(600.0, connect=10.0, pool=10.0)
_MOST_CONNECTIONS = 256
_MOST_MODELS_KNOWN = 4096


class Providers:
    """The registry's remote models, as a source of names. They need no serving job."""

    def __init__(self, registry: Registry) -> None:
        self._registry = registry
        # By tenant, so that one whose provider hangs holds none of another's connections.
        self._clients: dict[str, httpx.AsyncClient] = {}
        self._known: Callable[[Remote], Known] = lru_cache(_MOST_MODELS_KNOWN)(lambda _: Known())

    def backend(self, tenant: str, name: str) -> Backend | None:
        if "@" in name:  # The gateway has names, and no versions.
            return None
        try:
            model = self._registry.model(tenant, name)
        except (NotFound, InvalidInput):
            return None
        return self.connect(tenant, name, model) if model.remote else None

    def endpoints(self, tenant: str) -> Iterator[Endpoint]:
        for name in self._registry.remote_models(tenant):
            version = self._registry.models.get(tenant, name)
            endpoint = Endpoint(
                name=name,
                tenant=tenant,
                source="remote",
                task=version.task,
                version=version.reference,
                context_tokens=version.context_tokens,
            )
            yield self.with_health(endpoint)

    def with_health(self, endpoint: Endpoint) -> Endpoint:
        """For an endpoint whose version is a remote model."""
        try:
            remote = self._registry.model(endpoint.tenant, endpoint.version).remote
        except Conflict as error:
            return endpoint.model_copy(update={"failure": str(error)})
        assert remote
        return self._known(remote).health.added_to(endpoint)

    def connect(self, tenant: str, name: str, model: ResolvedModel) -> Backend:
        if tenant not in self._clients:
            # A redirect, or a proxy from the environment, would take the key where nobody sent it.
            self._clients[tenant] = httpx.AsyncClient(
                follow_redirects=False,
                trust_env=False,
                verify=self._tls,
                timeout=_TIMEOUT_S,
                limits=httpx.Limits(max_connections=_MOST_CONNECTIONS),
            )
        remote, origin = model.remote, Origin(name, model.reference)
        assert remote
        server, known = _Provider(self._clients[tenant], remote, name), self._known(remote)
        return ProviderClient(server, remote.model, origin, Capabilities.of(model), known)

    async def close(self) -> None:
        for client in list(self._clients.values()):
            await client.aclose()

    @cached_property
    def _tls(self) -> ssl.SSLContext:
        return httpx.create_ssl_context()


class _Provider:
    role = "provider"

    def __init__(self, client: httpx.AsyncClient, remote: Remote, name: str) -> None:
        self.key = remote.api_key
        self._client, self._base_url, self._name = client, remote.base_url, name

    @asynccontextmanager
    async def post(self, path: str, body: dict[str, Any]) -> AsyncIterator[Response]:
        url = f"{self._base_url}/{path}"
        headers = {"authorization": f"Bearer {self.key}"} if self.key else {}
        try:
            async with self._client.stream("POST", url, json=body, headers=headers) as response:
                content_type = response.headers.get("content-type", "")
                yield Response(response.status_code, content_type, response.aiter_bytes())
        except httpx.PoolTimeout:
            raise Overloaded(
                "Too many of this tenant's requests are out at providers. Try again."
            ) from None
        except (httpx.HTTPError, httpx.InvalidURL) as error:
            what = f"did not answer at {self._base_url} ({type(error).__name__})"
            raise Unavailable(
                f"The provider of {self._name} {what}.", "PROVIDER_UNREACHABLE"
            ) from None
