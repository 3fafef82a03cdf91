"""Files, batches and stored responses, in either database."""

import asyncio
import io
import time
from dataclasses import replace

import pytest

from myriad.errors import Conflict, NotFound
from myriad.home import Home
from myriad.replies import TokenUsage
from myriad.resources import Role
from myriad_kernel.access import Caller
from myriad_kernel.store.database import open_database
from myriad_kernel.store.postgres import parse_url
from myriad_modelbuilder.models.serving.openai_api.batches.files import ApiFile
from myriad_modelbuilder.models.serving.openai_api.batches.runner import _due
from myriad_modelbuilder.models.serving.openai_api.batches.store import Batch, Result
from myriad_modelbuilder.models.serving.openai_api.ownership import new_id
from myriad_modelbuilder.models.serving.openai_api.pages import PageQuery
from myriad_modelbuilder.models.serving.openai_api.storage import ApiStorage
from myriad_modelbuilder.store import migrate
from myriad_modelbuilder.store.serving import api_file_parts
from myriad_ops.upkeep import tables
from myriad_ops.upkeep.backup import back_up
from myriad_ops.upkeep.postgres import move_to_postgres
from myriad_ops.upkeep.restore import restore
from tests import databases
from tests.ops.upkeep.homes import new_home

ANN = Caller("ann", "birds", Role.USER)
CONTENT = bytes(range(256)) * 1500
USED = TokenUsage(input_tokens=2**31 - 1, output_tokens=1)


@pytest.fixture
def engine(tmp_path, each_database):
    migrate(engine := databases.open_database(tmp_path / "myriad.db"))
    yield engine
    engine.dispose()


@pytest.fixture
def storage(engine):
    return ApiStorage(engine)


def new_batch(file_id="", window_s=3600):
    files, now_unix_s = (file_id, new_id("file-"), new_id("file-")), time.time()
    names = new_id("batch_"), ANN.tenant, ANN.user, "/v1/responses"
    return Batch(*names, *files, now_unix_s, now_unix_s + window_s, None, details={"note": "\0"})


def stock(storage):
    """A batch that is under way, and a response."""
    file = ApiFile(new_id("file-"), ANN.tenant, ANN.user, "名", "batch", len(CONTENT), 1.0, None)
    storage.files.add(file, io.BytesIO(CONTENT))
    storage.batches.add(ANN, batch := new_batch(file.id))
    storage.batches.advance(batch.id, ["validating"], "in_progress", total=4)
    storage.batches.add_results(batch, [Result(3, b"c\n", USED), Result(2, b"b\n", None)])
    storage.batches.add_results(batch, [Result(1, b"a\n", USED)])
    response = {"id": new_id("resp_"), "output": [{"id": "b\0"}], "instructions": "\0"}
    storage.responses.add(ANN, response, [{"id": "a"}])
    return batch, response


def content(storage, file_id):
    async def read():
        return b"".join([part async for part in storage.files.content(file_id)])

    return asyncio.run(read())


def held(storage, tenant):
    return [each.count for each in storage.holdings(tenant)], storage.stored_bytes(tenant) > 0


def test_all_comes_back_as_it_was_stored(storage):
    batch, response = stock(storage)
    assert content(storage, batch.input_file_id) == CONTENT
    assert storage.batches.answered_lines(batch) == {1, 2, 3}
    with pytest.raises(Conflict, match="A batch is reading"):
        storage.files.withdraw(ANN, batch.input_file_id)
    ended = storage.batches.advance(batch.id, ["in_progress"], "completed")
    assert storage.batches.list(ANN, PageQuery()) == [ended]
    assert (ended.completed, ended.failed, ended.input_tokens) == (2, 1, 2**32 - 2)
    assert content(storage, batch.output_file_id) == b"a\nc\n"
    later = storage.files.list(ANN, PageQuery(after=batch.input_file_id, order="asc"), None)
    assert [each.size_bytes for each in later] == [4, 2]
    assert storage.responses.document(ANN, response["id"]) == response
    items = storage.responses.items(ANN, response["id"], "input_items", "output")
    assert items == [{"id": "a"}, {"id": "b\0"}]


def test_an_ended_batch_goes_after_30_days_but_never_before_its_results(storage):
    def left_after(days):
        asyncio.run(storage.sweep(time.time() + days * 86400))
        return {each.id for each in storage.batches.list(ANN, PageQuery())}

    (running, _), (answered, _) = stock(storage), stock(storage)
    storage.batches.advance(answered.id, ["in_progress"], "completed")
    storage.batches.add(ANN, failed := new_batch(running.input_file_id))
    storage.batches.advance(failed.id, ["validating"], "failed")
    assert left_after(30) == {running.id, answered.id, failed.id}
    storage.files.withdraw(ANN, answered.output_file_id)
    assert left_after(31) == {running.id, answered.id}
    storage.files.withdraw(ANN, answered.error_file_id)
    assert left_after(31) == {running.id}


def test_a_lead_above_reaches_a_batch_but_no_conversation(storage):
    batch, response = stock(storage)
    lead = Caller("lee", "animals", Role.LEAD, below={"birds"})
    assert storage.files.get(lead, batch.input_file_id).owner == "ann"
    assert [it.id for it in storage.batches.list(lead, PageQuery(tenant="birds"))] == [batch.id]
    with pytest.raises(NotFound):
        storage.responses.document(lead, response["id"])
    for other in (replace(lead, below=()), Caller("bob", "birds", Role.USER, predates_owners=True)):
        with pytest.raises(NotFound):
            storage.batches.cancel(other, batch.id)


def test_a_removed_tenants_things_are_set_aside_recovered_and_deleted(storage, engine):
    batch, response = stock(storage)
    assert held(storage, "birds") == ([3, 1, 1], True)
    asyncio.run(storage.move("birds", "birds~1"))
    assert (held(storage, "birds"), storage.tenants()) == (([0, 0, 0], False), {"birds~1"})
    storage.batches.add_results(batch, [Result(4, b"late\n", USED)])
    with pytest.raises(NotFound):
        storage.responses.document(ANN, response["id"])

    asyncio.run(storage.move("birds~1", "heirs"))
    heir = replace(ANN, tenant="heirs")
    assert storage.batches.get(heir, batch.id).status == "cancelled"
    assert content(storage, storage.files.get(heir, batch.output_file_id).id) == b"a\nc\n"
    assert storage.responses.document(heir, response["id"]) == response

    other, _ = stock(storage)
    asyncio.run(storage.delete("heirs"))
    assert storage.tenants() == {"birds"} and held(storage, "birds") == ([3, 1, 1], True)
    with engine.connect() as connection:
        left = {row.file_id for row in connection.execute(api_file_parts.select())}
    assert left == {other.input_file_id, other.output_file_id, other.error_file_id}


def test_a_backup_holds_all_that_a_batch_needs_to_go_on(tmp_path, each_database):
    home, url = new_home(tmp_path / "home"), None
    batch, response = stock(ApiStorage(engine := open_database(home.database)))
    engine.dispose()
    if each_database == "postgres":
        move_to_postgres(home, url := parse_url(databases.postgres().new_database()))
    assert back_up(home, tmp_path / "backup.zip", url)[1] == []
    restore(home := Home(tmp_path / "restored"), tmp_path / "backup.zip")
    storage = ApiStorage(engine := open_database(home.database))
    assert [(it.id, it.completed) for it in storage.batches.unfinished()] == [(batch.id, 2)]
    assert storage.batches.answered_lines(batch) == {1, 2, 3}
    assert content(storage, batch.input_file_id) == CONTENT
    assert storage.responses.document(ANN, response["id"]) == response
    engine.dispose()


def test_large_rows_are_copied_a_few_at_a_time(storage, engine, monkeypatch):
    stock(storage)
    monkeypatch.setattr(tables, "_BYTES_AT_ONCE", 1000)
    with engine.connect() as connection:
        pages = tables._pages(connection, tables._tables(connection)["api_file_parts"])
        assert list(map(len, pages)) == [1, 1, 3]


def test_batches_that_expire_together_take_turns_and_hold_up_no_other():
    expired, waiting = ([new_batch(window_s=it) for _ in range(6)] for it in (-1, 3600))
    cancelled = replace(new_batch(), status="cancelling")
    assert list(_due([*expired, *waiting, cancelled])) == [*expired[:4], *waiting[:4], cancelled]
