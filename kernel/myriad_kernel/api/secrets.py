"""myriad.v1.SecretService."""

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
        self._secrets.write(tenant, name, request.value)
        return pb.Secret(tenant=tenant, name=name, updated_unix_s=self._secrets.list(tenant)[name])

    @needs(Role.USER, audited=False)
    async def ListSecrets(
        self, request: pb.ListSecretsRequest, caller: Caller
    ) -> pb.ListSecretsResponse:
        tenant = self._tenant(request.tenant, caller)
        return pb.ListSecretsResponse(
            secrets=[
                pb.Secret(tenant=tenant, name=name, updated_unix_s=unix_s)
                for name, unix_s in self._secrets.list(tenant).items()
            ]
        )

    @needs(Role.USER)
    async def DeleteSecret(self, request: pb.DeleteSecretRequest, caller: Caller) -> pb.Secret:
        tenant = self._tenant(request.tenant, caller)
        unix_s = self._secrets.list(tenant).get(request.name)
        self._secrets.delete(tenant, request.name)
        return pb.Secret(tenant=tenant, name=request.name, updated_unix_s=unix_s)

    def _tenant(self, named: str, caller: Caller) -> str:
        tenant = caller.acting_for(named)
        self._tokens.require_tenant(tenant)
        return tenant
