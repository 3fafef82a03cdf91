"""What the server reports of tokens, their use and secrets. Times are seconds since 1970."""

import re
from enum import StrEnum

from pydantic import Field

from myriad.errors import InvalidInput
from myriad.resources import Resource, Role

SECRET_NAME = re.compile(r"\w{1,100}", re.ASCII)
# Half of what Linux allows one environment variable.
LONGEST_SECRET_BYTES = 2**16


class Caller(Resource):
    """The holder of a token."""

    name: str
    tenant: str
    role: Role
    token_id: str = ""
    user: str = ""
    # Whether it may change colleagues' jobs too.
    manages_jobs: bool = False


class TokenState(StrEnum):
    ACTIVE = "active"
    EXPIRED = "expired"
    REVOKED = "revoked"
    # It came from a backup, and no admin has confirmed it.
    SUSPENDED = "suspended"

    @property
    def ended(self) -> bool:
        return self in (TokenState.EXPIRED, TokenState.REVOKED)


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
    # The person who owns the jobs that it submits.
    user: str = ""


class NewToken(Token):
    """A token that has just been made. `token` is the secret, which cannot be had again."""

    token: str = Field(repr=False)


class Confirmation(Resource):
    """What a restore had suspended. A link is named `TENANT/APP`."""

    tokens: tuple[Token, ...] = ()
    links: tuple[str, ...] = ()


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


class Secret(Resource):
    """What is shown of a secret, which is never its value."""

    tenant: str
    name: str
    updated_unix_s: float
    # Otherwise it is one user's own.
    shared: bool = True


def check_secret_name(name: str) -> None:
    """The error leaves the name out, since a value may have been typed in its place."""
    if not SECRET_NAME.fullmatch(name):
        raise InvalidInput(
            "A secret's name is up to 100 ASCII letters, digits and underscores, as in HF_TOKEN.",
            "INVALID_SECRET",
        )


def check_secret(name: str, value: str) -> None:
    check_secret_name(name)
    if not isinstance(value, str) or re.search("[\0\ud800-\udfff]", value):
        problem = "must be UTF-8 text. Encode anything else, as with base64"
    elif not value.strip():
        problem = "is empty"
    elif len(value.encode()) > LONGEST_SECRET_BYTES:
        problem = f"is over {LONGEST_SECRET_BYTES // 1024} KiB"
    else:
        return
    raise InvalidInput(f"The secret's value {problem}.", "INVALID_SECRET")
