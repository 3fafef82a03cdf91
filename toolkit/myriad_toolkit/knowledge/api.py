"""myriad.v1.KnowledgeService."""

from pathlib import Path

from myriad.errors import Conflict
from myriad.resources import Role
from myriad.v1 import knowledge_pb2 as pb
from myriad_kernel.api.rpc import needs
from myriad_toolkit.tenancy import Tenancy


class KnowledgeService:
    descriptor = pb.DESCRIPTOR.services_by_name["KnowledgeService"]

    def __init__(self, folder: Path, tenancy: Tenancy) -> None:
        self._folder, self._tenancy = folder, tenancy

    async def run(self) -> None:
        """Work in the background, until the server stops."""

    @needs(Role.VIEWER)
    async def _unwritten(self, request: object, caller: object) -> None:
        raise Conflict("Knowledge bases are not written yet.")

    ListKnowledgeBases = GetKnowledgeBase = DeleteKnowledgeBase = ListDocuments = _unwritten
    AddDocuments = UploadDocumentPart = DeleteDocuments = _unwritten
    EmbedPassages = SearchPassages = _unwritten
