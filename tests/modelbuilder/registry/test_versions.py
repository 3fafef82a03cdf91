import asyncio
import importlib
import json
import pkgutil
import random
from pathlib import Path

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from myriad import AsyncClient, Conflict, InvalidInput, NotFound, PermissionDenied
from myriad_modelbuilder import store
from myriad_modelbuilder.store import metadata
from tests.databases import on_both
from tests.model_files import adapter_folder, model_folder, rows_file

pytestmark = on_both


def tune(site, folder, base="base@1", job_id="job-1", **metrics):
    how = {"base": base, "dataset": "rows@1", "job_id": job_id, "metrics": metrics}
    return site.run(lambda: site.registry.add_tuned("default", "support", folder, **how))


def test_the_migrations_make_the_tables(site, each_database):
    types = {"compare_type": each_database == "sqlite"}  # PostgreSQL's integers are widened.
    for module in pkgutil.iter_modules(store.__path__, f"{store.__name__}."):
        importlib.import_module(module.name)
    own = {"include_name": lambda name, kind, _: kind != "table" or name in metadata.tables}
    with site.engine.connect() as connection:
        assert (
            compare_metadata(MigrationContext.configure(connection, opts=own | types), metadata)
            == []
        )


def test_only_changed_content_makes_a_version(site, user):
    first = user.models.add(model_folder("base"))
    assert (first.reference, first.task, first.parameters) == ("base@1", "chat", 64)
    assert user.models.add("base") == first
    assert user.models.add(model_folder("base", seed=1)).reference == "base@2"
    assert len(site.stored()) == 4, "the config and the tokenizer are stored once"
    model_folder("base", seed=0)
    assert user.models.ensure("base") == "base@1", "a job needs no new version"
    assert user.models.add("base").reference == "base@3", "whoever adds it wants it to be latest"


def test_references_and_aliases_survive_a_restart(site, user):
    for seed in range(3):
        user.models.add(model_folder("base", seed))
    user.models.alias("base@1", "prod")
    assert user.models.alias("base@2", "prod").aliases == ("prod",)
    site.restart()
    models = site.client().models
    pinned = [models.get(each).version for each in ("base", "base@latest", "base@1", "base@prod")]
    assert pinned == [3, 3, 1, 2]
    assert [version.aliases for version in models.list()] == [(), ("prod",), ()]
    assert models.alias("base", "prod", remove=True).reference == "base@2"
    with pytest.raises(NotFound, match=r"no version or alias 'prod'.*base@3"):
        models.get("base@prod")
    with pytest.raises(NotFound, match="Did you mean 'base'"):
        models.get("bsae")
    for alias in ("3", "latest", "a/b", ""):
        with pytest.raises(InvalidInput, match="cannot be an alias"):
            models.alias("base", alias)


def test_lists_come_in_pages(user, monkeypatch):
    monkeypatch.setattr("myriad.client.rpc.PAGE_SIZE", 2)
    added = [user.datasets.add(rows_file("rows.jsonl", seed=seed)) for seed in range(5)]
    assert [each.reference for each in user.datasets.list()] == [each.reference for each in added]
    assert user.datasets.list("other") == []


def test_an_adapter_resolves_to_its_own_folder_and_its_base(site, user):
    user.models.add(adapter_folder("support"), base=model_folder("base"))
    resolved = site.run(lambda: site.registry.model("default", "support"))
    assert (resolved.reference, resolved.base_reference) == ("support@1", "base@1")
    assert (resolved.parameters, resolved.context_tokens) == (64, 512)
    for stored, source in ((resolved.files.base, "base"), (resolved.files.adapter, "support")):
        assert {path.name: path.read_bytes() for path in stored.iterdir()} == {
            path.name: path.read_bytes() for path in Path(source).iterdir()
        }


def test_an_adapter_needs_the_right_base(user):
    user.models.add(model_folder("base"))
    with pytest.raises(InvalidInput, match=r"--base.*org/model"):
        user.models.add(adapter_folder("a", base_model_name_or_path="org/model"))
    with pytest.raises(InvalidInput, match="made for another base"):
        user.models.add(adapter_folder("a", width=16), base="base@1")
    with pytest.raises(InvalidInput, match="only a LoRA adapter has a base"):
        user.models.add("base", base="base@1")


def test_a_job_gets_one_version_with_its_lineage(site, user):
    user.models.add(model_folder("base"))
    assert tune(site, adapter_folder("out"), accuracy=0.9, loss=float("nan")) == "support@1"
    assert tune(site, adapter_folder("out", seed=1)) == "support@1"
    assert tune(site, Path("out"), base="support@1", job_id="job-2") == "support@2"
    first, second = user.models.list("support")
    assert first.tuning.metrics == {"accuracy": 0.9}
    assert (second.base, second.tuning.model, second.created_by) == ("base@1", "support@1", "job-2")


def test_tuned_weights_without_a_tokenizer_take_their_parents(site, user):
    user.models.add(model_folder("base"))
    (model_folder("out", seed=1) / "tokenizer.json").unlink()
    version = user.models.get(tune(site, Path("out")))
    assert (version.form, version.base) == ("weights", None)
    assert "tokenizer.json" in [file.path for file in version.files]


def test_what_is_needed_cannot_be_removed(site, user):
    user.models.add(adapter_folder("support"), base=model_folder("base"))
    with pytest.raises(Conflict, match="support@1 stands on base@1"):
        user.models.delete("base", all_versions=True)
    site.in_use.add("support@1")
    with pytest.raises(Conflict, match=r"unfinished job .*uses support@1"):
        user.models.delete("support@1")
    site.in_use.clear()
    site.run(lambda: site.registry.model("default", "support"))
    for unclear in ({"reference": "support"}, {"reference": "support@1", "all_versions": True}):
        with pytest.raises(InvalidInput, match="Give one version"):
            user.models.delete(**unclear)
    for name in ("support", "base"):
        assert user.models.delete(name, all_versions=True) == [f"{name}@1"]
    assert site.stored() == site.stored("folders") == site.stored("drafts") == []
    assert user.models.add("base").reference == "base@2", "a number is never used twice"


def test_the_disk_holds_exactly_what_the_versions_need(site):
    draw, clients = random.Random(7), [site.client(), site.client("other")]
    for _ in range(25):
        models = draw.choice(clients).models
        if (known := models.list()) and draw.random() < 0.45:
            models.delete(draw.choice(known).reference)
        else:
            models.add(model_folder("source", draw.randrange(4)), draw.choice("ab"))
        versions = [c.models.get(each.reference) for c in clients for each in c.models.list()]
        needed = {file.digest for version in versions for file in version.files}
        assert {f"sha256:{path.name}" for path in site.stored()} == needed


def test_tenants_and_roles(site, user):
    user.models.add(model_folder("base"))
    other, viewer, admin = map(site.client, ("other", "viewer", "admin"))
    assert other.models.list() == []
    with pytest.raises(NotFound, match="none to choose from"):
        other.models.get("base")
    with pytest.raises(PermissionDenied):
        other.models.get("base", tenant="default")
    assert viewer.models.get("base").reference == "base@1"
    for forbidden in (viewer.models.add, viewer.models.delete, viewer.models.pull):
        with pytest.raises(PermissionDenied):
            forbidden("base")
    admin.models.add("base", tenant="vision")
    assert other.models.get("base").created_by == "admin"
    assert [version.tenant for version in admin.models.list()] == ["default", "vision"]


def test_a_data_set_is_stored_as_given_and_as_messages(site, user):
    Path("rows.csv").write_text("Text;Label;Id\nWhere is it?;card;1\nTop up;cash;2\n")
    version = user.datasets.add("rows.csv")
    assert (version.rows, version.labels, version.unused_columns) == (2, ("card", "cash"), ("id",))
    resolved = site.run(lambda: site.registry.dataset("default", "rows"))
    assert json.loads(resolved.path.read_text().splitlines()[1])["messages"] == [
        {"role": "user", "content": "Top up"},
        {"role": "assistant", "content": "cash"},
    ]
    assert user.datasets.pull("rows").read_bytes() == Path("rows.csv").read_bytes()
    assert user.datasets.pull("rows", as_messages=True).read_bytes() == resolved.path.read_bytes()
    with pytest.raises(InvalidInput, match="exists already"):
        user.datasets.pull("rows", "rows.csv")


def test_a_large_data_set_is_checked_in_a_child_process(user):
    assert rows_file("rows.jsonl", 5000).stat().st_size > 200_000
    assert user.datasets.add("rows.jsonl").rows == 5000


def test_the_asyncio_client_does_the_same(site):
    async def use():
        async with AsyncClient(site.address, "user") as client:
            added = await asyncio.gather(*(client.models.add("base") for _ in range(3)))
            data = await client.datasets.add(rows_file("rows.jsonl"))
            with pytest.raises(NotFound):
                await client.models.get("nothing")
            return added, data, await client.models.list(), await client.models.pull("base")

    model_folder("base", width=1024)
    added, data, listed, folder = asyncio.run(use())
    assert {version.reference for version in (*added, *listed)} == {"base@1"}
    assert data.rows == 4
    weights = "model.safetensors"
    assert (folder / weights).read_bytes() == Path("base", weights).read_bytes()
