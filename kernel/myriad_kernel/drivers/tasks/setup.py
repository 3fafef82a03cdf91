"""Turns a job's `requirements` and `setup` into what a node runs, once for each content.

A setup is given only the files, variables and mounts that it names. So editing `train.py` does not
run it again, and nothing that it has read can change without its running again.
"""

import posixpath
import re
import zipfile
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from myriad.errors import InvalidInput
from myriad.specs.programs import ProgramSpec
from myriad.units import format_bytes
from myriad_kernel.drivers.node.files.uploads import check_archive
from myriad_kernel.drivers.node.launch import Setup

_LIST = ".requirements.txt"
_MOST_BYTES = 64 * 10**6
# What these name counts as named too.
_SCRIPTS = (".txt", ".in", ".sh")
# Installers read these without being told to.
_FOR_INSTALLERS = re.compile(r"(PIP|UV)_\w+|(?i:(https?|no|all)_proxy)")
_WORD = re.compile(r"[\w./+-]+")
# The shell's dot, which names no folder.
_SOURCE = re.compile(r"(^|[;&|])\s*\.\s", re.MULTILINE)

# A file's size in bytes, and how to read it.
_Files = Mapping[str, tuple[int, Callable[[], bytes]]]


def setup_of(
    spec: ProgramSpec, uploads: Mapping[str, Path], secrets: Mapping[str, str], cache: Path
) -> Setup:
    """Slow."""
    lines = [f"-r {each}" if _is_list(each) else each for each in spec.requirements]
    script = "\n".join([f"pip install -r {_LIST}" if lines else "", spec.setup or ""])
    with ExitStack() as stack:
        try:
            files, text = _named(_files_in(uploads, stack), "\n".join([*lines, script]))
        except zipfile.BadZipFile:
            raise InvalidInput("files: the zip of a folder is damaged.") from None
    if lines:
        files[_LIST] = "\n".join(lines).encode()
    words = set(re.findall(r"\w+", text))
    named = {n: v for n, v in spec.env.items() if n in words or _FOR_INSTALLERS.fullmatch(n)}
    text += "\n".join(named.values())
    mounts = tuple(Path(mount.target) for mount in spec.mounts if mount.target in text)
    versions = tuple(each.model_dump_json() for each in spec.mounts if each.target in text)
    return Setup(cache, script, files, named | dict(secrets), mounts, versions)


def _is_list(requirement: str) -> bool:
    return bool(re.fullmatch(r"[^\s-]\S*\.txt", requirement))


def _files_in(uploads: Mapping[str, Path], stack: ExitStack) -> _Files:
    """As they will lie in the job's folder."""
    files: dict[str, tuple[int, Callable[[], bytes]]] = {}
    for name, upload in sorted(uploads.items(), key=lambda each: each[0][-1] != "/"):
        if not name.endswith("/"):
            files[name] = upload.stat().st_size, upload.read_bytes
            continue
        check_archive(upload, name)
        archive = stack.enter_context(zipfile.ZipFile(upload))
        for member in (each for each in archive.infolist() if not each.is_dir()):
            path = posixpath.normpath(name + member.filename)
            files[path] = member.file_size, partial(archive.read, member)
    return files


def _named(files: _Files, text: str) -> tuple[dict[str, bytes], str]:
    """Those that the text names, and the text with that of the scripts among them."""
    found: dict[str, bytes] = {}
    unread, size_bytes = [("", text)], 0
    while unread:
        folder, script = unread.pop()
        words = _WORD.findall(_SOURCE.sub(" ", script))
        paths = {posixpath.normpath(posixpath.join(f, w)) for w in words for f in ("", folder)}
        for name in _within(files.keys() - found.keys(), paths):
            if (size_bytes := size_bytes + files[name][0]) > _MOST_BYTES:
                raise InvalidInput(
                    f"setup: the files that it names exceed {format_bytes(_MOST_BYTES)}. "
                    "Name fewer, or read large ones from one of `mounts`.",
                    "SETUP_FAILED",
                )
            found[name] = files[name][1]()
            if name in paths and name.endswith(_SCRIPTS):
                unread.append((posixpath.dirname(name), _text_of(found[name])))
                text += f"\n{unread[-1][1]}"
    return found, text


def _within(names: Iterable[str], paths: set[str]) -> list[str]:
    return sorted(n for n in names if not paths.isdisjoint(map(str, (n, *Path(n).parents))))


def _text_of(content: bytes) -> str:
    """PowerShell saves `pip freeze` as UTF-16, which pip reads."""
    is_wide = content.startswith((b"\xff\xfe", b"\xfe\xff"))
    return content.decode("utf-16" if is_wide else "utf-8-sig", "replace")
