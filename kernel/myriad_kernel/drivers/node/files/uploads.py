"""Puts a program's uploaded files into its working folder."""

import shutil
import zipfile
from collections.abc import Mapping
from pathlib import Path

from myriad.errors import InvalidInput
from myriad.specs.real_jobs import MOST_FILES_IN_FOLDER
from myriad_kernel.drivers.node.files import tree


def put_uploads(uploads: Mapping[str, Path], folder: Path) -> None:
    """Slow. One whose name ends with a slash is a zip of that folder."""
    for name, upload in sorted(uploads.items(), key=lambda each: each[0][-1] != "/"):
        (_unpack if name.endswith("/") else _copy_program)(upload, folder, name)


def check_archive(path: Path, name: str) -> None:
    """It may unpack to no more than its own size, and only into its folder."""
    try:
        with zipfile.ZipFile(path) as archive:
            members = archive.infolist()
    except (zipfile.BadZipFile, NotImplementedError, UnicodeError):
        raise InvalidInput(f"files: {name} is not a zip of a folder.") from None
    is_bounded = sum(member.file_size for member in members) <= path.stat().st_size
    if not is_bounded or any(m.compress_type != zipfile.ZIP_STORED for m in members):
        raise InvalidInput(f"files: {name} must be a zip without compression.")
    if len(members) > MOST_FILES_IN_FOLDER:
        raise InvalidInput(f"files: {name} holds more than {MOST_FILES_IN_FOLDER:,} entries.")
    for member in members:
        if {"", ".", ".."}.intersection(member.filename.removesuffix("/").split("/")):
            raise InvalidInput(f"files: {name} holds the path {member.filename[:200]!r}.")


def _unpack(upload: Path, folder: Path, name: str) -> None:
    check_archive(upload, name)
    try:
        with zipfile.ZipFile(upload) as archive:
            for member in archive.infolist():
                inside = str(Path(name, member.filename))
                if member.is_dir():
                    tree.make(folder, inside, tree.FOLDER)
                    continue
                (target := tree.make_way(folder, inside)).unlink(missing_ok=True)
                with archive.open(member) as source, target.open("xb") as file:
                    shutil.copyfileobj(source, file)
                target.chmod(0o700 if member.external_attr >> 16 & 0o100 else 0o600)
    except zipfile.BadZipFile:
        raise InvalidInput(f"files: the zip of {name} is damaged.") from None
    if name != "./":
        tree.make(folder, name.removesuffix("/"), tree.FOLDER)


def _copy_program(upload: Path, folder: Path, name: str) -> None:
    (target := tree.make_way(folder, name)).unlink(missing_ok=True)
    shutil.copyfile(upload, target)
    target.chmod(0o700)
