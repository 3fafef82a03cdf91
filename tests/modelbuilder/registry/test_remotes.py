"""Registering a provider contacts nothing, so no address here is ever called."""

import pytest

from myriad import Conflict, InvalidInput, PermissionDenied
from tests.model_files import model_folder

KEY = "bce-v3/ALTAK-not-a-real-key"


def resolve(site, reference):
    return site.run(lambda: site.registry.model("default", reference))


def test_the_qianfan_preset_and_its_key(site, monkeypatch):
    models = site.client("admin").models
    monkeypatch.delenv("QIANFAN_API_KEY", raising=False)
    with pytest.raises(InvalidInput, match="Set QIANFAN_API_KEY"):
        models.add_remote("ernie", "ernie-4.0-turbo-8k", provider="qianfan")
    monkeypatch.setenv("QIANFAN_API_KEY", KEY)
    version = models.add_remote("ernie", "ernie-4.0-turbo-8k", provider="Qianfan")
    resolved = resolve(site, "ernie")
    assert resolved.remote.base_url == "https://qianfan.baidubce.com/v2"
    assert resolved.remote.api_key == KEY
    assert KEY not in repr((version, resolved, models.list()))
    stored = [path.read_bytes() for path in site.home.rglob("*") if path.is_file()]
    assert not any(KEY.encode() in content for content in stored)
    assert (site.home / "registry/secret.key").stat().st_mode & 0o777 == 0o600


def test_a_new_key_keeps_the_version_and_mends_a_lost_secret(site):
    def add(api_key):
        where = {"base_url": "http://127.0.0.1:9/v1/chat/completions", "api_key": api_key}
        return site.client("admin").models.add_remote("mock", "small", **where)

    assert add("old").remote.base_url == "http://127.0.0.1:9/v1"
    (site.home / "registry/secret.key").unlink()
    with pytest.raises(Conflict, match="Add the model again"):
        resolve(site, "mock")
    assert add("new\n").reference == "mock@1"
    assert resolve(site, "mock@1").remote.api_key == "new"


def test_only_admins_add_remotes_and_no_upload_takes_ones_name(site, user):
    with pytest.raises(PermissionDenied):
        user.models.add_remote("a", "small", base_url="http://127.0.0.1:9/v1")
    for name in ("a", "b"):
        site.client("admin").models.add_remote(name, "small", base_url="http://127.0.0.1:9/v1")
    with pytest.raises(Conflict, match="a is a remote model"):
        user.models.add(model_folder("a"))
    assert site.run(lambda: site.registry.remote_models("default")) == ["a", "b"]
    assert site.run(lambda: site.registry.remote_models("vision")) == []
    with pytest.raises(InvalidInput, match="no files to pull"):
        user.models.pull("b")


def test_refusals_never_repeat_a_secret(site):
    models = site.client("admin").models
    for base_url, api_key, message in [
        ("example.invalid/v1", KEY, "write it like"),
        ("https://example.invalid:port/v1", KEY, "write it like"),
        ("https://me:ALTAK@example.invalid/v1", None, "leave out"),
        (f"https://example.invalid/v1?key={KEY}", None, "leave out"),
        ("http://example.invalid/v1", KEY, "use https"),
        ("https://example.invalid/v1", f"Bearer {KEY}", "Copy it again"),
    ]:
        with pytest.raises(InvalidInput, match=message) as refusal:
            models.add_remote("a", "small", base_url=base_url, api_key=api_key)
        assert "ALTAK" not in str(refusal.value)
