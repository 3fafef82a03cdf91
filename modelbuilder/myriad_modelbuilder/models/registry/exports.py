"""A version's weights in other forms: merged with their base, or as GGUF."""

import asyncio
import hashlib
import shutil
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager
from pathlib import Path

from myriad.errors import Conflict, InvalidInput, MyriadError, suggest
from myriad.registry import QUANTIZATIONS, MergeRecord, ModelVersion, StoredFile
from myriad.specs.real_jobs import is_preview
from myriad_kernel.store.disk import flush
from myriad_modelbuilder.models.extras import require_models
from myriad_modelbuilder.models.registry.blobs import disk_errors
from myriad_modelbuilder.models.registry.children import call_in_child, run_program
from myriad_modelbuilder.models.registry.registrar import Entry, Registrar, merge_fingerprint

# What llama.cpp calls each architecture that can be exported.
GGUF_FAMILIES = {
    "LlamaForCausalLM": "llama",
    "MistralForCausalLM": "llama",
    "Qwen2ForCausalLM": "qwen2",
    "Qwen3ForCausalLM": "qwen3",
}
_FLOAT_BYTES = {"f32": 4, "f16": 2, "bf16": 2}
_COMMANDS = "myriad_modelbuilder.models.registry.weights.commands"


def no_gguf(cause: str) -> InvalidInput:
    return InvalidInput(
        f"The model cannot be written as GGUF, since {cause}. Myriad converts Llama, Mistral, "
        "Qwen2 and Qwen3 models. For others, pull the weights and use llama.cpp's converter.",
        "UNSUPPORTED_MODEL",
    )


class Exports:
    def __init__(self, registrar: Registrar) -> None:
        self._registrar = registrar
        self._models, self._blobs = registrar.models, registrar.blobs
        self._uploads = registrar.uploads
        # By tenant, reference and quantization. Like uploads, the files go when a day unwanted.
        self._ggufs: dict[tuple[str, str, str | None], StoredFile] = {}
        # One at a time, which also makes a repeated request wait for the first one's result.
        self._turn = asyncio.Lock()

    async def merge(self, entry: Entry, reference: str) -> ModelVersion:
        """An adapter and a name make one version, however often they are merged."""
        require_models()
        adapter = self._models.get(entry.tenant, reference)
        if not adapter.base or is_preview(adapter.reference):
            raise InvalidInput(
                f"{adapter.reference} is not a registered adapter.", "NOT_AN_ADAPTER"
            )
        self._registrar.require_same_kind(entry.tenant, entry.name, is_remote=False)
        base = self._models.get(entry.tenant, adapter.base)
        record = MergeRecord(adapter=adapter.reference, base=base.reference)
        async with self._drafting() as folder:
            content = merge_fingerprint(record)
            if same := self._models.with_fingerprint(entry.tenant, entry.name, content, False):
                return same
            self._require_room(entry.tenant, base.size_bytes)
            sources = self._blobs.folder(base.files), self._blobs.folder(adapter.files)
            names = await call_in_child("merge it", f"{_COMMANDS}:merge", *sources, folder)
            files = [file for file in base.files if file.path not in names]
            files += [await self._keep(entry.tenant, folder / name) for name in names]
            return await self._registrar.add_model(
                entry, files, adapter.task, merged=record, tuning=adapter.tuning
            )

    def check_gguf(self, tenant: str, reference: str, quantize: str | None = None) -> ModelVersion:
        """Refuses what can be refused without reading the model's files."""
        require_models()
        version = self._models.get(tenant, reference)
        if version.remote:
            raise InvalidInput(f"{version.reference} is at a provider, and has no files.")
        if version.task != "chat":
            raise no_gguf("it is not a chat model")
        if version.architecture not in GGUF_FAMILIES:
            raise no_gguf(f"it is a {version.architecture or 'model of no architecture'}")
        if quantize and quantize not in QUANTIZATIONS:
            hint = suggest(quantize, QUANTIZATIONS)
            raise InvalidInput(f"quantize: {quantize[:20]!r} is unknown. {hint}")
        if quantize and quantize not in _FLOAT_BYTES and not shutil.which("llama-quantize"):
            raise Conflict(
                f"{quantize} needs llama.cpp's llama-quantize on the server's PATH. Install it "
                "there, or pull the file unquantised and run llama-quantize on it yourself.",
                "PROGRAM_MISSING",
            )
        return version

    async def gguf(self, tenant: str, reference: str, quantize: str | None = None) -> StoredFile:
        """One of the tenant's files. An adapter is merged into it."""
        version = self.check_gguf(tenant, reference, quantize)
        key = tenant, version.reference, quantize
        if made := self._made(key):
            return made
        async with self._drafting() as folder:
            if made := self._made(key):
                return made
            path = await self._write_gguf(version, quantize, folder)
            name = "-".join(filter(None, (version.name, str(version.version), quantize)))
            file = (await self._keep(tenant, path)).model_copy(update={"path": f"{name}.gguf"})
            self._ggufs[key] = file
            return file

    async def gguf_adapter(self, tenant: str, reference: str) -> StoredFile:
        """Likewise, but only the adapter, to go with its base's file."""
        version = self.check_gguf(tenant, reference)
        key = tenant, version.reference, "adapter"
        async with self._drafting() as folder:
            if made := self._made(key):
                return made
            self._require_room(tenant, 2 * version.size_bytes)
            base, path = self._models.get(tenant, str(version.base)), folder / "adapter.gguf"
            sources = self._blobs.folder(base.files), self._blobs.folder(version.files)
            await call_in_child("convert the adapter", f"{_COMMANDS}:gguf_adapter", *sources, path)
            file = self._ggufs[key] = await self._keep(tenant, path)
            return file

    def release(self, tenant: str, references: Collection[str]) -> None:
        """These versions are deleted, so the next sweep takes their GGUF files too."""
        keys = [key for key in self._ggufs if key[0] == tenant and key[1] in references]
        self._uploads.settle(tenant, [self._ggufs.pop(key) for key in keys])

    def _made(self, key: tuple[str, str, str | None]) -> StoredFile | None:
        file = self._ggufs.get(key)
        return file if file and self._uploads.check(key[0], [file.digest])[0].complete else None

    async def _write_gguf(self, version: ModelVersion, quantize: str | None, folder: Path) -> Path:
        whole = self._models.get(version.tenant, version.base or version.reference)
        dtype = quantize if quantize in _FLOAT_BYTES else None
        size_bytes = whole.parameters * _FLOAT_BYTES[dtype] if dtype else whole.size_bytes
        self._require_room(version.tenant, size_bytes)
        adapter = self._blobs.folder(version.files) if version.base else None
        path, smaller = folder / "whole.gguf", folder / "quantised.gguf"
        arguments = self._blobs.folder(whole.files), adapter, path, dtype and dtype.upper()
        await call_in_child("convert the model", f"{_COMMANDS}:gguf", *arguments)
        if dtype or not quantize:
            return path
        self._blobs.require_room(whole.parameters * 9 // 8)
        command = "llama-quantize", path, smaller, quantize.upper(), "1"
        status, output = await run_program(*command, merge_errors=True)
        if status:
            ending = output.decode(errors="replace").replace(f"{folder}/", "").strip()[-300:]
            raise MyriadError(f"llama-quantize failed: {ending}", "QUANTIZE_FAILED")
        return smaller

    def _require_room(self, tenant: str, size_bytes: int) -> None:
        self._uploads.require_quota(tenant, size_bytes)
        self._blobs.require_room(size_bytes)

    async def _keep(self, tenant: str, path: Path) -> StoredFile:
        file = await asyncio.to_thread(_flushed, path)
        self._uploads.keep(tenant, path, file.digest)
        return file

    @asynccontextmanager
    async def _drafting(self) -> AsyncIterator[Path]:
        async with self._turn:
            folder = self._blobs.new_draft()
            try:
                with disk_errors():
                    folder.mkdir()
                    yield folder
            finally:
                await asyncio.to_thread(shutil.rmtree, folder, ignore_errors=True)


def _flushed(path: Path) -> StoredFile:
    flush(path)
    with path.open("rb") as file:
        digest = hashlib.file_digest(file, "sha256").hexdigest()
    return StoredFile(path=path.name, digest=f"sha256:{digest}", size_bytes=path.stat().st_size)
