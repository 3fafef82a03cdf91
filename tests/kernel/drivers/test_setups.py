"""`setup` and `requirements`, from a job's spec to a real pip in a real sandbox."""

import asyncio
import zipfile

import pytest

from myriad.errors import InvalidInput
from myriad.specs.loading import load_job
from myriad_kernel.drivers.node.ranks import setups
from myriad_kernel.drivers.tasks import setup
from tests.kernel.drivers.ranks import finished, local_node, running


def zipped(path, files):
    with zipfile.ZipFile(path, "w") as archive:
        for name, content in files.items():
            archive.writestr(name, content)
    return path


@pytest.fixture
def make(tmp_path):
    def making(files=(), secrets=(), tenant="a", **fields):
        spec = load_job({"kind": "command", "command": "true", **fields})
        uploads = {"./": zipped(tmp_path / "upload", dict(files))}
        return setup.setup_of(spec, uploads, dict(secrets), tmp_path / "setups" / tenant)

    (tmp_path / "job").mkdir()
    return making


def test_requirements_are_installed_over_myriads_own_packages(make, tmp_path):
    about = "Metadata-Version: 2.1\nName: greeting\nVersion: 1\nRequires-Dist: psutil\n"
    wheel = {
        "greeting.py": "WORD = 'hello'",
        "greeting-1.dist-info/METADATA": about,
        "greeting-1.dist-info/WHEEL": "Wheel-Version: 1.0\nRoot-Is-Purelib: true\n",
        "greeting-1.dist-info/RECORD": "",
    }
    files = {
        "wheels/greeting-1-py3-none-any.whl": zipped(tmp_path / "wheel", wheel).read_bytes(),
        "requirements.txt": "--no-index\r\n--find-links wheels\r\ngreeting\r\n".encode("utf-16"),
    }
    made = make(files, requirements="requirements.txt", env={"PIP_NO_INDEX": "1"})
    line = "python -c 'import greeting, myriad; print(greeting.WORD)'"
    ending, lines = finished(tmp_path / "job", line, setup=made)
    assert (ending.error, lines[-1]) == ("", "hello"), lines
    assert finished(tmp_path / "job", line, setup=made)[1] == ["hello"]


def test_a_setup_runs_once_for_its_content_and_tenant_and_jobs_cannot_change_it(make, tmp_path):
    line = "cat $MYRIAD_SETUP/made; touch $MYRIAD_SETUP/more 2>/dev/null && echo changed"

    def run(word="one", code="", **fields):
        files = {"word": word, "train.py": code}
        made = make(files, setup=["ls", "cat word > made; echo >> made"], **fields)
        return finished(tmp_path / "job", line, setup=made)[1][-2:]

    assert run() == ["word", "one"]
    assert run(code="edited", env={"LR": "1"}) == ["one"]
    assert run("two") == ["word", "two"]
    assert run(tenant="b") == run(secrets={"KEY": "x"}) == ["word", "one"]


def test_a_failed_setup_is_explained_and_is_not_kept(make, tmp_path):
    made = make(setup="echo trying\nsh -c 'exit 7'\necho too far")
    for _ in range(2):
        ending, lines = finished(tmp_path / "job", "echo ran", setup=made)
        assert ("Its setup exited with status 7" in ending.error, lines[-1]) == (True, "trying")
    assert list(made.cache.iterdir()) == []


def test_a_second_job_waits_for_the_first_ones_setup_and_takes_over_if_that_stops(make, tmp_path):
    made, node = make(setup="echo begun; sleep 600"), local_node()

    async def main():
        async with running(tmp_path / "job", "true", node=node, setup=made) as first:
            await first.said("begun")
            async with running(tmp_path / "job", "true", node=node, setup=made, epoch=2) as second:
                await first.program.begin_to_stop(600.0)
                await second.said("begun")

    asyncio.run(main())
    assert list(made.cache.iterdir()) == []


def test_the_longest_unused_setups_are_deleted(make, tmp_path, monkeypatch):
    monkeypatch.setattr(setups, "_MOST_FOR_A_TENANT", 2)
    ran = [finished(tmp_path / "job", "true", setup=make(setup=f": {n}"))[1] for n in "abaca"]
    assert [bool(lines) for lines in ran] == [True, True, False, True, False]
    assert len(list((tmp_path / "setups/a").glob("*.done"))) == 2


def test_a_setup_gets_what_it_names(make, monkeypatch):
    files = {"env/a.txt": "-r b.txt", "env/b.txt": "", "lib/x.py": "", "train.py": "x" * 99}
    assert set(make(files, requirements="env/a.txt").files) >= {"env/a.txt", "env/b.txt"}
    assert set(make(files, setup=". ./lib/env && pip install ./lib[dev]").files) == {"lib/x.py"}
    assert set(make(files, setup="pip install -e .").files) == set(files)
    variables = {"URL": "u", "LR": "1", "PIP_INDEX_URL": "i"}
    made = make(setup="ls /data/a $URL", env=variables, mounts=["/data/a", "/data/b"])
    assert (set(made.variables), list(map(str, made.mounts))) == (
        {"URL", "PIP_INDEX_URL"},
        ["/data/a"],
    )
    monkeypatch.setattr(setup, "_MOST_BYTES", 50)
    with pytest.raises(InvalidInput, match="the files that it names exceed"):
        make(files, setup="pip install .")


def test_a_requirements_file_beside_the_job_is_sent_without_being_listed():
    fields = {"kind": "command", "command": "true", "requirements": ["needs.txt", "rich>=14"]}
    assert set(load_job(fields | {"files": ["train.py"]}).files) == {"needs.txt", "train.py"}
    assert set(load_job(fields | {"files": ["."]}).files) == {"."}
