from pathlib import Path

import pytest

from myriad import InvalidInput, NotFound
from myriad.client.job_inputs import publish
from myriad.specs.loading import load_job
from tests.model_files import adapter_folder, model_folder, rows_file


def published(client, validate_only=False, **job):
    return publish(client._transport, load_job(job), validate_only)


def test_paths_become_pinned_references_and_names_stay(user):
    model_folder("base"), rows_file("my rows.jsonl")
    job = {"kind": "finetune", "model": "./base", "data": "my rows.jsonl", "eval_data": "held@2"}
    spec = published(user, **job)
    assert (spec.model, spec.data, spec.eval_data) == ("base@1", "my-rows@1", "held@2")
    assert published(user, **job) == spec


def test_a_folder_hides_a_registered_name_only_if_it_could_be_meant(user):
    Path("support").mkdir(), model_folder("base")
    spec = published(user, kind="finetune", model="support", data="base")
    assert (spec.model, spec.data) == ("support", "base")
    spec = published(user, kind="serve", model="base", adapters={"a": "support"})
    assert (spec.model, spec.adapters) == ("base@1", {"a": "support"})
    with pytest.raises(InvalidInput, match="safetensors"):
        user.models.ensure("./support")


def test_other_tuners_names_for_fields_get_ours():
    with pytest.raises(InvalidInput, match=r"dataset: unknown field\. Did you mean 'data'"):
        load_job({"kind": "finetune", "model": "m", "dataset": "d"})


def test_a_serving_jobs_adapters_go_on_its_model_in_its_tenant(site):
    model_folder("base"), adapter_folder("cards")
    adapters = {"a": "cards", "b": "loans@prod"}
    admin = site.client("admin")
    spec = published(admin, kind="serve", model="base", adapters=adapters, tenant="vision")
    assert spec.adapters == {"a": "cards@1", "b": "loans@prod"}
    assert site.client("other").models.get("cards").base == "base@1"


def test_a_commands_files_become_digests(site, user):
    Path("train.py").write_text("print(1)")
    spec = published(user, kind="command", command="python train.py", files=["train.py"])
    stored = site.run(lambda: site.registry.file("default", spec.files["train.py"]))
    assert stored.read_text() == "print(1)"
    assert publish(user._transport, spec, False) == spec
    with pytest.raises(InvalidInput, match="No such file"):
        published(user, kind="command", command="true", files=["gone.py"])


def test_a_dry_run_resolves_for_a_while_and_stores_no_version(site, user, monkeypatch):
    model_folder("base"), adapter_folder("cards")
    spec = published(user, True, kind="serve", model="base", adapters={"a": "cards"})
    assert user.models.list() == []
    resolved = site.run(lambda: site.registry.model("default", spec.adapters["a"]))
    assert (resolved.base_reference, resolved.parameters) == (spec.model, 64)
    with pytest.raises(InvalidInput, match="no weights in the registry"):
        user.models.add("cards", base=spec.model)
    monkeypatch.setattr("myriad_modelbuilder.models.registry.catalog._PREVIEW_S", -1)
    with pytest.raises(NotFound, match="only for a dry run"):
        user.models.get(spec.model)


def test_bad_data_stops_a_job_before_anything_is_sent(site, user):
    model_folder("base")
    Path("rows.csv").write_text("text,label\na,b\nc,\n")
    with pytest.raises(InvalidInput, match=r"rows.csv, line 3: `label` is empty"):
        published(user, kind="finetune", model="base", data="rows.csv")
    with pytest.raises(InvalidInput, match=r"rwos.csv: No such file"):
        published(user, kind="finetune", model="base", data="rwos.csv")
    assert site.stored() == []


@pytest.mark.parametrize(
    "path", ["models/bsae", "./bsae", "a/b/c", "~/bsae", "a/model.safetensors"]
)
def test_a_mistyped_path_is_no_hub_request(user, monkeypatch, path):
    monkeypatch.delattr("myriad.client.hub.fetch")
    Path("models").mkdir()
    with pytest.raises(InvalidInput, match="no such folder"):
        user.models.ensure(path)
