"""What the server reports of tokens and their use. Times are real, in seconds since 1970."""

from enum import StrEnum

from pydantic import Field

from myriad.resources import Resource, Role


class Caller(Resource):
    """The holder of a token."""

    name: str
    tenant: str
    role: Role


class TokenState(StrEnum):
    ACTIVE = "active"
    EXPIRED = "expired"
    REVOKED = "revoked"


class Token(Resource):
    """What is known of a token. The secret is not, since only its hash is stored."""

    id: str
    name: str
    tenant: str
    role: Role
    state: TokenState
    created_by: str
    created_unix_s: float
    expires_unix_s: float | None = None
    revoked_unix_s: float | None = None


class NewToken(Token):
    """A token that has just been made. `token` is the secret, which cannot be had again."""

    token: str = Field(repr=False)


class AuditEntry(Resource):
    """A call. `caller`, `token_id` and `tenant` are empty where the token was unknown."""

    sequence: int
    unix_s: float
    caller: str
    token_id: str
    tenant: str
    action: str
    subject: str
    # `OK`, or the error's reason.
    outcome: str
    peer: str
    request_id: str
    # Above 1 where the entry stands for a flood of failed calls.
    calls: int
