"""`client.secrets`."""

from collections.abc import Sequence

from myriad.access import Secret, check_secret, check_secret_name
from myriad.client.bridge import AsyncTwin, Sender, awaitable
from myriad.client.rpc import Methods, many, one
from myriad.v1 import access_pb2

_call = Methods(access_pb2).call


class Secrets:
    """Keys for a tenant's jobs and apps. No call gives a value back."""

    def __init__(self, transport: Sender) -> None:
        self._transport = transport

    def set(self, name: str, value: str, *, tenant: str | None = None) -> Secret:
        """Store or replace it. A value of one line is used without its line end."""
        check_secret(name, value)
        fields = {"name": name, "value": value, "tenant": tenant}
        return self._transport.send(_call("SetSecret", one(Secret), **fields))

    def list(self, *, tenant: str | None = None) -> Sequence[Secret]:
        """One tenant's, by name."""
        return self._transport.send(_call("ListSecrets", many(Secret, "secrets"), tenant=tenant))

    def delete(self, name: str, *, tenant: str | None = None) -> Secret:
        """Jobs that are running keep the value."""
        check_secret_name(name)
        deletion = _call("DeleteSecret", one(Secret), False, name=name, tenant=tenant)
        return self._transport.send(deletion)


class AsyncSecrets(AsyncTwin):
    """`Secrets` for asyncio."""

    _blocking = Secrets
    set = awaitable(Secrets.set)
    list = awaitable(Secrets.list)
    delete = awaitable(Secrets.delete)
