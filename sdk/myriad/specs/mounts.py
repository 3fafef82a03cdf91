"""Folders of a node, data sets and models, as a program asks for them and an admin allows them."""

from itertools import permutations
from pathlib import PurePosixPath
from typing import Annotated, Any, Self

from pydantic import AfterValidator, Field, model_validator

from myriad.validation import Name, OneOrMore, Spec, field_error

_KERNELS_OWN = ("proc", "dev", "sys", "etc")


def _absolute(text: str) -> str:
    path = PurePosixPath("/" + text.lstrip("/"))
    if not text.startswith("/") or ".." in path.parts or not text.isprintable():
        raise ValueError("should be a path on the node that begins with /, and has no `..`")
    if len(path.parts) < 2 or path.parts[1] in _KERNELS_OWN:
        raise ValueError("cannot be /, or lie in /proc, /dev, /sys or /etc")
    return str(path)


_NodePath = Annotated[str, Field(max_length=1024), AfterValidator(_absolute)]
_Reference = Annotated[str, Field(min_length=1, max_length=256)]


class MountSpec(Spec):
    """One of `path`, `dataset` and `model`. Text alone is a path, to be read."""

    path: _NodePath | None = None
    """A file or folder on the job's node, within one that the admin allows."""
    dataset: _Reference | None = None
    """A registered data set, as rows of `messages`. Its version is fixed at the submit."""
    model: _Reference | None = None
    """A registered model. An adapter's files do not include its base."""
    at: _NodePath | None = None
    """Where the program finds it. By default the same path, `/mnt/NAME.jsonl` or `/mnt/NAME`."""
    writable: bool = False
    """Only for a `path` that the admin allows to be written."""

    @property
    def target(self) -> str:
        name = (self.dataset or self.model or "").partition("@")[0]
        return self.at or self.path or f"/mnt/{name}{'.jsonl' if self.dataset else ''}"

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data

    @model_validator(mode="after")
    def _check_kind(self) -> Self:
        if sum(each is not None for each in (self.path, self.dataset, self.model)) != 1:
            raise ValueError("give exactly one of `path`, `dataset` and `model`")
        if self.writable and not self.path:
            raise field_error("writable", "data sets and models can only be read")
        return self


class AllowedMountSpec(Spec):
    """A folder on the nodes, which programs may mount in whole or in part."""

    path: _NodePath
    """A folder on the nodes."""
    writable: bool = False
    """Whether jobs may ask to write there."""
    tenants: Annotated[tuple[Name, ...], Field(max_length=1000), OneOrMore] = ()
    """Those that may mount it. By default, all."""

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"path": data} if isinstance(data, str) else data


def _apart(mounts: tuple[MountSpec, ...]) -> tuple[MountSpec, ...]:
    for inner, outer in permutations((mount.target for mount in mounts), 2):
        if PurePosixPath(inner).is_relative_to(outer):
            raise ValueError(f"{inner} would lie within {outer}. Give one of them another `at`")
    return mounts


Mounts = Annotated[tuple[MountSpec, ...], Field(max_length=32), OneOrMore, AfterValidator(_apart)]
