"""What models and data sets have in common: names, versions and aliases."""

import os
import re
from pathlib import Path
from typing import ClassVar, Generic, TypeVar

from myriad.client.parts import Part, Via, one_call
from myriad.client.rpc import Call, one
from myriad.client.transfers import call, pages
from myriad.registry import Version
from myriad.specs.loading import is_other_folder
from myriad.validation import Name, validate

V = TypeVar("V", bound=Version)
Source = str | os.PathLike[str]

_REFERENCE = re.compile(r"\w[\w.-]*(@[\w.-]+)?")
_FILE_SUFFIXES = (".json", ".jsonl", ".ndjson", ".csv", ".tsv", ".txt", ".safetensors", ".bin")


def is_reference(source: Source, of_model: bool) -> bool:
    """Whether this names something registered. As in transformers, a local path comes first."""
    return (
        isinstance(source, str)
        and bool(_REFERENCE.fullmatch(source))
        and not looks_like_file(source)
        and (not os.path.lexists(source) or is_other_folder(source, Path(), of_model))
    )


def looks_like_file(source: str) -> bool:
    return source.lower().endswith(_FILE_SUFFIXES)


def local_path(source: Source) -> Path:
    return Path(os.path.expanduser(source))  # noqa: PTH111 (Path's raises on an unknown user)


def checked_name(given: str | None, fallback: str) -> str:
    """The name that was given, or else one made from a file's."""
    made = re.sub(r"[^\w.-]+", "-", fallback).lstrip(".-")[:63] or "unnamed"
    return validate(Name, made if given is None else given, lambda _: "name")


class Versions(Part[Via], Generic[Via, V]):
    """A reference is `name` for the latest version, `name@3` or `name@alias`."""

    _noun: ClassVar[str]
    _record: type[V]

    @one_call
    def get(self, reference: str, *, tenant: str | None = None) -> Call[V]:
        return call(f"Get{self._noun}", one(self._record), reference=reference, tenant=tenant)

    @one_call
    def alias(
        self, reference: str, alias: str, *, remove: bool = False, tenant: str | None = None
    ) -> Call[V]:
        """Make `name@alias` mean this version, or with `remove` nothing."""
        fields = {"reference": reference, "alias": alias, "remove": remove, "tenant": tenant}
        return call(f"Set{self._noun}Alias", one(self._record), **fields)

    @one_call
    def delete(
        self, reference: str, *, all_versions: bool = False, tenant: str | None = None
    ) -> Call[list[str]]:
        """Delete one version, or with `all_versions` a bare name's. Returns what was deleted."""
        fields = {"reference": reference, "all_versions": all_versions, "tenant": tenant}
        return call(f"Delete{self._noun}", lambda reply: [*reply.references], False, **fields)

    @one_call
    def list(self, name: str | None = None, *, tenant: str | None = None) -> Call[list[V]]:
        """Every version that the caller may see, oldest first, without its `files`."""
        return pages(f"List{self._noun}s", self._record, "versions", name=name, tenant=tenant)
