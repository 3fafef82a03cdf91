"""A leader that was frozen, and has been replaced, wakes in the middle of its work."""

import hashlib
import json
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from myriad import Unavailable
from myriad_kernel.access import secrets
from myriad_kernel.drivers.node.files import disk
from myriad_kernel.drivers.node.terms import own_term
from myriad_kernel.drivers.tasks.mirror import _new_staging
from myriad_modelbuilder.models.registry.uploads import _Part
from tests.databases import postgres


def test_it_ends_before_it_changes_any_file(tmp_path):
    program = Path(__file__).with_name("former_leader.py")
    command = sys.executable, program, tmp_path, postgres().new_database()
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    outcome = json.loads(done.stdout.splitlines()[-1])
    assert outcome["leading"] == dict.fromkeys(outcome["replaced"], 0)
    assert outcome["replaced"] == dict.fromkeys(outcome["leading"], -signal.SIGKILL)
    assert outcome["is_unchanged"]


def test_its_chunk_leaves_an_upload_that_its_successor_completed_whole(tmp_path):
    path, old = tmp_path / "part", _Part(tmp_path / "part")
    old.append(0, b"one", False)

    class Freezing:
        hexdigest = str

        def update(self, data):
            _Part(path).append(3, b"two", False)
            digest = _Part(path).append(6, b"three", True)
            assert digest == f"sha256:{hashlib.sha256(b'onetwothree').hexdigest()}"
            path.rename(tmp_path / "blob")

    old._hasher = Freezing()
    old.append(3, b"two", False)
    assert (tmp_path / "blob").read_bytes() == b"onetwothree"


def test_its_half_saved_checkpoint_stays_apart_from_its_successors(tmp_path, monkeypatch):
    disk.write((old := _new_staging(tmp_path, "7")) / "weights", 0, b"old")
    monkeypatch.setattr(own_term, "number", own_term.number + 1)
    assert _new_staging(tmp_path, "7") != old and not old.exists()


def test_it_gives_no_secret_the_value_of_another(tmp_path, monkeypatch):
    store = secrets.SecretStore(tmp_path)

    def freeze(draft):
        monkeypatch.setattr(secrets, "flush", lambda path: None)
        with monkeypatch.context() as just_before_its_rename:
            for name in ("replace", "unlink"):
                just_before_its_rename.setattr(Path, name, _unless_it_holds(name, b"second"))
            store.write("a", "SECOND", "second")

    monkeypatch.setattr(secrets, "flush", freeze)
    with pytest.raises(Unavailable):
        store.write("a", "FIRST", "first")
    assert store.read("a", "FIRST") is None


def _unless_it_holds(method, content):
    real = getattr(Path, method)

    def call(path, *arguments, **options):
        if not (path.exists() and path.read_bytes() == content):
            real(path, *arguments, **options)

    return call
