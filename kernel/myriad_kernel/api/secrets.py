"""myriad.v1.SecretService."""

from myriad.errors import InvalidInput
from myriad.resources import Role
from myriad.v1 import access_pb2 as pb
from myriad_kernel.access import Caller
from myriad_kernel.access.secrets import SecretStore
from myriad_kernel.access.tokens import Tokens
from myriad_kernel.api.rpc import needs


class SecretService:
    descriptor = pb.DESCRIPTOR.services_by_name["SecretService"]

    def __init__(self, secrets: SecretStore, tokens: Tokens) -> None:
        self._secrets, self._tokens = secrets, tokens

    @needs(Role.USER)
    async def SetSecret(self, request: pb.SetSecretRequest, caller: Caller) -> pb.Secret:
        tenant, name = self._tenant(request.tenant, caller), request.name
        user = _user(request, caller)
        self._secrets.write(tenant, name, request.value, user)
        unix_s = self._secrets.list(tenant, user)[name]
        return pb.Secret(tenant=tenant, name=name, updated_unix_s=unix_s, shared=not user)

    @needs(Role.USER, audited=False)
    async def ListSecrets(
        self, request: pb.ListSecretsRequest, caller: Caller
    ) -> pb.ListSecretsResponse:
        tenant = self._tenant(request.tenant, caller)
        found = (
            pb.Secret(tenant=tenant, name=name, updated_unix_s=unix_s, shared=not user)
            for user in ([_managed(request.user, caller)] if request.user else [caller.user, ""])
            for name, unix_s in self._secrets.list(tenant, user).items()
        )
        return pb.ListSecretsResponse(secrets=sorted(found, key=lambda secret: secret.name))

    @needs(Role.USER)
    async def DeleteSecret(self, request: pb.DeleteSecretRequest, caller: Caller) -> pb.Secret:
        tenant, name = self._tenant(request.tenant, caller), request.name
        if request.user and request.shared:
            raise InvalidInput("user: a secret is a user's own or shared, not both.")
        user = _managed(request.user, caller) if request.user else _user(request, caller)
        unix_s = self._secrets.list(tenant, user).get(name)
        self._secrets.delete(tenant, name, user)
        return pb.Secret(tenant=tenant, name=name, updated_unix_s=unix_s, shared=not user)

    def _tenant(self, named: str, caller: Caller) -> str:
        tenant = caller.acting_for(named)
        self._tokens.require_tenant(tenant)
        return tenant


def _managed(user: str, caller: Caller) -> str:
    """A lead can remove the keys of someone who has left."""
    if user != caller.user:
        caller.require(Role.LEAD)
    return user


def _user(request: pb.SetSecretRequest | pb.DeleteSecretRequest, caller: Caller) -> str:
    """Whose it is, or empty for a shared one, on which colleagues' jobs depend."""
    if not (request.shared if request.HasField("shared") else caller.manages_jobs):
        return caller.user
    if not caller.manages_jobs:
        caller.require(Role.LEAD)
    return ""
