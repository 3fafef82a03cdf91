"""A folder as one file to upload: a zip without compression, the same for the same content."""

import os
import shutil
import stat
import zipfile
from collections.abc import Iterator, Sequence
from pathlib import Path

from pathspec import GitIgnoreSpec

from myriad.client.transfers import Meter, file_errors
from myriad.errors import InvalidInput
from myriad.registry import CHUNK_BYTES, LARGEST_FILE_BYTES, Progress
from myriad.specs.real_jobs import MOST_FILES_IN_FOLDER
from myriad.units import format_bytes

# Each with the folder to which its patterns are relative. Later ones overrule earlier ones.
Rules = Sequence[tuple[Path, GitIgnoreSpec]]


def pack(folder: Path, target: Path, progress: Progress | None) -> None:
    """Leaves out `.git` and what git would ignore. A link is sent as what it leads to."""
    folder = folder.resolve()
    with file_errors("read", folder):
        entries = _chosen(folder)
        size_bytes = sum(status.st_size for _, status in entries if stat.S_ISREG(status.st_mode))
    if size_bytes > LARGEST_FILE_BYTES:
        limit = format_bytes(LARGEST_FILE_BYTES)
        raise InvalidInput(f"{folder}: larger than the limit of {limit}.", "FILE_TOO_LARGE")
    meter = Meter(progress, "packing", folder.name, size_bytes)
    with file_errors("pack", folder), zipfile.ZipFile(target, "w") as archive:
        for path, status in entries:
            name = path.relative_to(folder).as_posix()
            if stat.S_ISDIR(status.st_mode):
                archive.writestr(zipfile.ZipInfo(f"{name}/"), b"")
                continue
            member = zipfile.ZipInfo(name)
            member.file_size, member.external_attr = status.st_size, (status.st_mode & 0o700) << 16
            with path.open("rb") as source, archive.open(member, "w") as packed:
                shutil.copyfileobj(source, packed, CHUNK_BYTES)
            meter.add(status.st_size)


def _chosen(folder: Path) -> list[tuple[Path, os.stat_result]]:
    entries = []
    for entry in _walk(folder, _rules_above(folder), {folder}):
        entries.append(entry)
        if len(entries) > MOST_FILES_IN_FOLDER:
            raise InvalidInput(
                f"{folder} holds more than {MOST_FILES_IN_FOLDER:,} files and folders. "
                "Name those that the job does not need in a .gitignore.",
                "TOO_LARGE",
            )
    has_nothing = all(path.name == ".gitignore" for path, _ in entries)
    if has_nothing and {each.name for each in folder.iterdir()} - {
        ".git",
        ".gitignore",
        ".gitkeep",
    }:
        raise InvalidInput(f"A .gitignore leaves out all that is in {folder}. Name its files.")
    return entries


def _walk(folder: Path, rules: Rules, above: set[Path]) -> Iterator[tuple[Path, os.stat_result]]:
    rules = [*rules, *_rules_in(folder)]
    for path in sorted(folder.iterdir()):
        if path.name == ".git" or _is_ignored(path, rules):
            continue
        if path.name.encode(errors="replace").decode() != path.name:
            raise InvalidInput(f"The name of {path!a} is not UTF-8. Rename it, or ignore it.")
        status = path.stat()
        if stat.S_ISREG(status.st_mode):
            yield path, status
        elif stat.S_ISDIR(status.st_mode):
            if (real := path.resolve()) in above:
                raise InvalidInput(f"{path} is a link to a folder that holds it. Ignore it.")
            yield path, status
            yield from _walk(path, rules, above | {real})


def _rules_above(folder: Path) -> Rules:
    """Up to the top of its repository, or else its parent's. A folder that is named is wanted."""
    chain = [folder, *folder.parents]
    top = next((depth for depth, each in enumerate(chain) if (each / ".git").exists()), 1)
    rules = [rule for each in reversed(chain[1 : top + 1]) for rule in _rules_in(each)]
    return [rule for rule in rules if not _is_ignored(folder, [rule])]


def _rules_in(folder: Path) -> Rules:
    files = filter(Path.is_file, [folder / ".git/info/exclude", folder / ".gitignore"])
    texts = (file.read_text("utf-8-sig", "replace") for file in files)
    return [(folder, GitIgnoreSpec.from_lines(text.splitlines())) for text in texts]


def _is_ignored(path: Path, rules: Rules) -> bool:
    end = "/" * path.is_dir()
    for folder, patterns in reversed(rules):
        verdict = patterns.check_file(path.relative_to(folder).as_posix() + end).include
        if verdict is not None:
            return verdict
    return False
