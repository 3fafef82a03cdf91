"""`python former_leader.py HOME URL`: a leader that wakes before its guard, and goes on working.

It prints the exit code of each change, which a fork of it tries before and after it is replaced.
"""

import json
import os
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from dataclasses import replace
from pathlib import Path

import psutil

from myriad.home import Home
from myriad_kernel.access.secrets import SecretStore
from myriad_kernel.drivers.tasks.folders import JobFolders
from myriad_kernel.store.postgres import parse_url
from myriad_modelbuilder.models.registry.blobs import Blobs
from myriad_ops.server.election import Election
from myriad_ops.server.pairing import term_in
from myriad_toolkit.knowledge import base_file

home = Home(Path(sys.argv[1]))
secrets, blobs = SecretStore(home.secrets_folder), Blobs(home.registry_folder)
folders, base = JobFolders(home.jobs_folder), home.knowledge_folder / "a@base.db"


def delete_a_document():
    with base_file.transaction(base, writes=True) as file:
        file.delete_documents(["notes"])


CHANGES = {
    "set a secret": lambda: secrets.write("a", "KEY", "old"),
    "delete a secret": lambda: secrets.delete("a", "KEY"),
    "sweep the registry": lambda: (
        ThreadPoolExecutor().submit(blobs.discard_others, (), ()).result()
    ),
    "append to a log": lambda: folders.logs.append("job-1", "old"),
    "replace a checkpoint": lambda: (home.root / "old").replace(folders.work("job-1") / "saved"),
    "delete a folder": lambda: folders.delete("job-1"),
    "change a base": delete_a_document,
    "delete a base": lambda: base_file.delete(base),
    "withdraw the address": home.address_file.unlink,
}


def fill():
    folders.work("job-1").mkdir()
    for path in (blobs.path("ab"), home.root / "old", folders.work("job-1") / "saved"):
        path.write_text(path.name)
    home.address_file.write_text("new")
    secrets.write("a", "KEY", "new")
    base_file.create(base)


def contents():
    return {path: path.is_file() and path.read_bytes() for path in home.root.rglob("*")}


def exit_code(change):
    if not (child := os.fork()):
        try:
            change()
            os._exit(0)
        finally:
            os._exit(1)
    return os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])


with closing(Election(parse_url(sys.argv[2]), home, 3600)) as election, election.leading(None):
    (guard,) = psutil.Process().children()
    guard.suspend()
    fill()
    leading = {name: exit_code(change) for name, change in CHANGES.items()}
    fill()
    term = term_in(home)
    home.term_file.write_text(json.dumps(vars(replace(term, number=term.number + 1))))
    before = contents()
    replaced = {name: exit_code(change) for name, change in CHANGES.items()}
    is_unchanged = contents() == before
home.address_file.unlink()  # One that has stepped down may clear up.
print(json.dumps({"leading": leading, "replaced": replaced, "is_unchanged": is_unchanged}))
