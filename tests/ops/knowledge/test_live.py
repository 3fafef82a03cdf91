"""Knowledge bases on a real server, with the real embedder."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from myriad import MyriadError
from tests import real_models, servers
from tests.servers import eventually, myriad
from tests.toolkit.knowledge.documents import pdf, word, write

FILES = {
    "pay.md": "# Salaries\n\nWages are transferred on the last day of each month.",
    "cars.pdf": pdf("Welcome", "Vehicles may be left in the basement garage."),
    "leave.docx": word((1, "请假制度"), "病假需要提供医院证明。"),
    "scan.pdf": pdf(None),
}


def test_from_keywords_to_vectors_on_the_command_line(server, client, tmp_path):
    def knowledge(*arguments, **environment):
        done = myriad(server.home.root, "knowledge", *arguments, "--json", **environment)
        assert done.returncode == 0, done.stderr
        return json.loads(done.stdout), done.stderr

    real_models.hub_folder(real_models.EMBEDDING)
    docs, question = write(tmp_path / "docs", FILES), "where can I park my automobile"
    jobs, models = {job.id for job in client.jobs()}, {m.reference for m in client.models.list()}
    try:
        no_cache = {"HF_HUB_CACHE": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
        added, notes = knowledge("add", "staff", docs, **no_cache)
        assert (len(added["added"]), added["embedded"]) == (3, 0)
        assert "Skipped docs/scan.pdf. Scanned" in notes and "keywords only" in notes
        assert client.knowledge.search("staff", question) == []

        added, _ = knowledge("add", "staff", docs, HF_HUB_OFFLINE="1")
        assert (len(added["unchanged"]), added["embedded"]) == (3, 4)
        eventually(lambda: not client.knowledge.search("staff", question).notice)
        [best, *rest], _ = knowledge("search", "staff", question)
        assert (best["source"], best["place"]) == ("docs/cars.pdf", "page 2")
        assert "garage" in best["text"] and all(best["score"] > each["score"] for each in rest)
        assert client.knowledge.search("staff", "病假")[0].source == "docs/leave.docx"

        unknown = myriad(server.home.root, "knowledge", "search", "stuff", "x")
        assert unknown.returncode and "Did you mean 'staff'" in unknown.stderr
    finally:
        for base in client.knowledge.list():
            client.knowledge.remove(base.name)
        servers.remove_all_but(client, jobs, models)


def test_kill_9_during_an_add_loses_nothing_and_the_next_add_finishes(tmp_path):
    docs = write(tmp_path / "docs", {"a.md": "apple", "b.jsonl": '"banana"'})
    with servers.start(tmp_path, actors=1) as server, server.client(retry_s=0) as client:
        client.knowledge.add("kb", docs, vectors=False)
        write(docs, {"a.md": "apricot", "b.jsonl": '"cherry"\n' * 400_000, "c.md": "damson"})
        log = server.home.knowledge_folder / "default@kb.db-wal"
        with ThreadPoolExecutor(1) as pool:
            adding = pool.submit(client.knowledge.add, "kb", docs, vectors=False)
            eventually(lambda: _size_bytes(log) > 10**6)  # Part of b.jsonl is on the disk.
            server.process.kill()
            with pytest.raises(MyriadError):
                adding.result()

    with servers.start(tmp_path, actors=1) as server, server.client() as client:

        def texts():
            found = client.knowledge.search("kb", "apple apricot banana cherry damson")
            return sorted(passage.text for passage in found)

        assert texts() == ["apricot", "banana"]
        again = client.knowledge.add("kb", write(docs, {"b.jsonl": '"cherry"'}), vectors=False)
        assert (again.unchanged, again.updated) == (["docs/a.md"], ["docs/b.jsonl"])
        assert texts() == ["apricot", "cherry", "damson"]


def _size_bytes(path):
    try:
        return path.stat().st_size
    except FileNotFoundError:
        return 0
