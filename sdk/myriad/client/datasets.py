"""`client.datasets`."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

from myriad.client.inference_calls import Inference
from myriad.client.labelling import Labelled, Labeller
from myriad.client.parts import Sender, Via, several_calls
from myriad.client.rpc import one
from myriad.client.transfers import Meter, call, download, file_errors, upload
from myriad.client.versions import Source, Versions, checked_name, is_reference, local_path
from myriad.errors import InvalidInput
from myriad.files.datasets import LARGEST_DATASET_BYTES, read_dataset
from myriad.files.text import given_encoding, is_unicode, open_text, using_encoding
from myriad.files.writing import replacing
from myriad.registry import DatasetVersion, Progress

# The server reads every row before it answers, which can outlast the usual deadline.
_CHECKING_S = 600.0


class Datasets(Versions[Via, DatasetVersion]):
    _noun = "Dataset"
    _record = DatasetVersion

    @several_calls
    def add(
        self: "Datasets[Sender]",
        file: Source,
        name: str | None = None,
        *,
        encoding: str | None = None,
        tenant: str | None = None,
        progress: Progress | None = None,
    ) -> DatasetVersion:
        """Check and upload JSON Lines, JSON or CSV. If it has not changed, no version is made.

        `encoding` is that of a file which is not Unicode, and which is then stored as UTF-8.
        """
        with using_encoding(encoding):
            return self._add(local_path(file), name, tenant, progress)

    @several_calls
    def ensure(
        self: "Datasets[Sender]",
        source: Source,
        *,
        encoding: str | None = None,
        tenant: str | None = None,
        validate_only: bool = False,
        progress: Progress | None = None,
    ) -> str:
        """A reference for a job. A file is registered, unless some version has its content."""
        if is_reference(source, of_model=False):
            return str(source)
        options = {"reuse_earlier": True, "validate_only": validate_only}
        with using_encoding(encoding):
            return self._add(local_path(source), None, tenant, progress, **options).reference

    @several_calls
    def pull(
        self: "Datasets[Sender]",
        reference: str,
        file: Source | None = None,
        *,
        as_messages: bool = False,
        tenant: str | None = None,
        progress: Progress | None = None,
    ) -> Path:
        """Download the file that was uploaded, or its rows as tuning sees them."""
        version = self.get(reference, tenant=tenant)
        stored = version.files[-1 if as_messages else 0]
        usual = f"{version.name}-{version.version}{Path(stored.path).suffix}"
        path = local_path(file or Path(usual).name)
        with file_errors("write", path):
            if path.exists():
                raise InvalidInput(f"{path} exists already. Choose another name.")
            draft = path.with_name(f".{stored.digest[-16:]}.part")
            meter = Meter(progress, "downloading", version.reference, stored.size_bytes)
            download(self._transport, version.tenant, stored, draft, meter)
            return draft.replace(path)

    @several_calls
    def label(
        self: "Datasets[Sender]",
        prompts: Source,
        model: str,
        file: Source,
        *,
        instructions: str | None = None,
        labels: Sequence[str] = (),
        max_tokens: int = 512,
        encoding: str | None = None,
        tenant: str | None = None,
        watch: Callable[[Labelled], object] | None = None,
    ) -> Labelled:
        """Have a served model answer a file of prompts, and write model-labelled rows to `file`.

        Only that model sees the `instructions`. With `labels`, it must reply with one of them.
        """
        labeller = Labeller(
            Inference(self._transport), model, tenant, instructions, labels, max_tokens
        )
        with using_encoding(encoding):
            return labeller.write(local_path(prompts), local_path(file), watch)

    def _add(
        self: "Datasets[Sender]",
        path: Path,
        name: str | None,
        tenant: str | None,
        progress: Progress | None,
        **options: bool,
    ) -> DatasetVersion:
        name = checked_name(name, path.stem)
        read_dataset(path)
        stored_name = checked_name(None, path.stem[:50] + path.suffix)
        with _as_the_server_reads_it(path) as sent:
            files = upload(self._transport, {stored_name: sent}, name, tenant, progress)
        fields = {"tenant": tenant, "name": name, "files": files}
        creation = call("CreateDataset", one(DatasetVersion), **fields, **options)
        return self._transport.send(creation.within(_CHECKING_S))


@contextmanager
def _as_the_server_reads_it(path: Path) -> Iterator[Path]:
    """The server detects an encoding as the client does, so one that was given is converted."""
    if not given_encoding() or is_unicode(
        (text := open_text(path, LARGEST_DATASET_BYTES)).encoding
    ):
        yield path
        return
    with TemporaryDirectory() as folder:
        with replacing(converted := Path(folder, path.name)) as file:
            file.writelines(text.chunks())
        yield converted
