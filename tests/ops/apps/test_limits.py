"""The limits that the manual states for apps, each at its real size."""

import threading

import pytest

from myriad import InvalidInput, MyriadError, Overloaded
from myriad.apps import AppSource
from myriad.errors import Conflict
from tests.apps import app, template
from tests.endpoints import http
from tests.servers import MIXED

SMALL = app("small", said=template("Done"))


@pytest.mark.parametrize("sizes", [[1] * 201, [2**22, 2**22 + 1]], ids=["count", "bytes"])
def test_too_many_or_too_large_files_are_refused(admin, sizes):
    files = {f"file{number}": b"x" * size for number, size in enumerate(sizes)}
    with pytest.raises(InvalidInput, match="at most 200 files and 8 MiB"):
        admin.apps.deploy(AppSource(spec=SMALL, files=files))


@pytest.mark.parametrize(
    ("items", "size", "message"), [(1001, 1, "the limit is 1,000"), (20, 900_000, "16 MiB in all")]
)
def test_a_map_stops_at_the_limits_on_items_and_results(admin, items, size, message):
    each = {"type": "map", "over": [0] * items, "blocks": {"copy": template("{{ text }}")}}
    admin.apps.deploy(app("copies", each=each))
    with pytest.raises(MyriadError, match=message):
        admin.apps.run("copies", text="x" * size)


def test_a_tenant_has_128_runs_at_work(admin, model):
    may_answer = threading.Event()
    model.reply = lambda request: may_answer.wait(120) and "Done"
    admin.apps.deploy(app("slow"))
    try:
        for _ in range(128):
            admin.apps.start("slow", text="Hi")
        with pytest.raises(Overloaded, match="128 runs at work"):
            admin.apps.start("slow", text="Hi")
    finally:
        admin.apps.delete("slow")
        may_answer.set()


def test_a_tenant_has_100_apps_and_can_still_update_them(admin):
    for number in range(100):
        admin.apps.deploy(SMALL | {"name": f"app{number}"}, tenant="vision")
    with pytest.raises(Conflict, match="100 apps"):
        admin.apps.deploy(SMALL, tenant="vision")
    assert admin.apps.deploy(app("app0", said=template("New")), tenant="vision").version == 2


def test_runs_count_towards_storage_and_a_link_learns_no_figure(admin):
    cluster = MIXED | {"allow_commands": ["default"]}
    tight = {"name": "tight", "quota": 0, "storage": "1MB"}
    admin.apply_cluster(cluster | {"tenants": [*MIXED["tenants"], tight]})
    page, _, key = admin.apps.deploy(SMALL, tenant="tight").url.partition("#key=")
    admin.apps.run("small", {"text": "x" * 1_010_000}, tenant="tight")
    with pytest.raises(Overloaded, match="raise its `storage`"):
        admin.apps.run("small", {"text": "x"}, tenant="tight")
    with http(page, key) as web:
        refusal = web.post("/runs", json={"inputs": {"text": "x"}}).json()["error"]
    assert refusal["code"] == "storage_quota" and "MB" not in refusal["message"]
    admin.apps.delete("small", tenant="tight")
    admin.apps.deploy(SMALL, tenant="tight")
    assert admin.apps.run("small", {"text": "x"}, tenant="tight").output == "Done"
    admin.apps.delete("small", tenant="tight")
    admin.apply_cluster(cluster)
