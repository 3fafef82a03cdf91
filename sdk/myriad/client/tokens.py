"""`client.tokens`."""

from collections.abc import Sequence

from myriad.access import Confirmation, NewToken, Token
from myriad.client.bridge import AsyncTwin, Sender, awaitable
from myriad.client.rpc import PAGE_SIZE, Methods, one, page, seconds, word
from myriad.resources import Role
from myriad.v1 import access_pb2
from myriad.validation import validate
from myriad.wire.messages import to_fields

_call = Methods(access_pb2).call


class Tokens:
    """Who may call the server. For admins."""

    def __init__(self, transport: Sender) -> None:
        self._transport = transport

    def create(
        self,
        tenant: str,
        role: str,
        *,
        name: str | None = None,
        expires_in: float | str | None = None,
    ) -> NewToken:
        """Its secret, `.token`, cannot be had again. `expires_in` is seconds, or such as `90d`."""
        fields = {"tenant": tenant, "role": word("role", role, Role), "name": name}
        lifetime_s = seconds("expires_in", expires_in)
        creation = _call("CreateToken", _new_token, False, expires_in=lifetime_s, **fields)
        return self._transport.send(creation)

    def list(self, *, tenant: str | None = None, include_ended: bool = False) -> Sequence[Token]:
        """Oldest first. `include_ended` adds the expired and revoked ones."""
        fields = {"tenant": tenant, "include_ended": include_ended, "page_size": PAGE_SIZE}
        return self._transport.collect(
            lambda token: _call("ListTokens", page(Token, "tokens"), page_token=token, **fields)
        )

    def revoke(self, token: str) -> Token:
        """Give its id, a name that only one active token has, or the secret itself."""
        return self._transport.send(_call("RevokeToken", one(Token), id=token))

    def confirm(self, *ids: str, all: bool = False, validate_only: bool = False) -> Confirmation:
        """Let tokens, and links as `TENANT/APP`, work again that a restore has suspended."""
        fields = {"ids": ids, "all": all, "validate_only": validate_only}
        return self._transport.send(_call("ConfirmTokens", one(Confirmation), **fields))


class AsyncTokens(AsyncTwin):
    """`Tokens` for asyncio."""

    _blocking = Tokens
    create = awaitable(Tokens.create)
    list = awaitable(Tokens.list)
    revoke = awaitable(Tokens.revoke)
    confirm = awaitable(Tokens.confirm)


def _new_token(reply: access_pb2.CreateTokenResponse) -> NewToken:
    return validate(NewToken, to_fields(reply.details) | {"token": reply.token})
