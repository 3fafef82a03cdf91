"""The registry inside a whole server, where jobs hold on to what they use."""

import pytest

from myriad import Conflict, InvalidInput
from tests.model_files import model_folder, rows_file


def test_a_job_pins_what_it_names_until_it_ends(client, tmp_path):
    model, data = model_folder(tmp_path / "held"), rows_file(tmp_path / "held-rows.jsonl", 40)
    spec = {"kind": "finetune", "name": "never", "model": str(model), "data": str(data)}
    tried = client.submit(spec, validate_only=True)
    assert tried.state != "rejected"
    with pytest.raises(InvalidInput, match=r"held@dry-run-\w+ is only for a dry run"):
        client.submit(tried.spec)
    assert client.models.list("held") == client.datasets.list("held-rows") == []

    client.holds.create({"targets": ["kunlun", "hopper"], "mode": "cordon"})
    job = client.submit(spec)
    assert (job.state, job.spec.model, job.spec.data) == ("pending", "held@1", "held-rows@1")
    for versions, name in ((client.models, "held"), (client.datasets, "held-rows")):
        with pytest.raises(Conflict, match="unfinished job"):
            versions.delete(name, all_versions=True)
    client.cancel(job.id)
    assert client.models.delete("held", all_versions=True) == ["held@1"]
    assert client.datasets.delete("held-rows", all_versions=True) == ["held-rows@1"]
