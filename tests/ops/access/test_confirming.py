"""Changes of the cluster that an admin must confirm."""

import os
import pty
import subprocess
import sys
import time

import pytest

import myriad
from myriad.specs.loading import load_cluster
from myriad_kernel.api.side_effects import lost_history, unmet_quotas
from myriad_kernel.core.clock import Stretch, Timeline
from myriad_kernel.core.reconfigure import successor
from myriad_kernel.store.database import open_database
from tests import builders
from tests.builders import DAY, Played
from tests.ops.upkeep.homes import sql, write
from tests.servers import MIXED, eventually, gang, write_yaml
from tests.servers import myriad as command

TEN_YEARS = MIXED | {"keep_history": "3650d"}


def at_a_terminal(server, typed, *arguments):
    ours, theirs = pty.openpty()
    with os.fdopen(ours, "w") as keyboard, os.fdopen(theirs) as stdin:
        print(typed, file=keyboard, flush=True)
        return subprocess.run(
            [sys.executable, "-m", "myriad_ops", *map(str, arguments)],
            env=os.environ | {"MYRIAD_HOME": str(server.home.root)},
            stdin=stdin,
            capture_output=True,
            text=True,
            timeout=360,
        )


def test_a_file_without_keep_history_deletes_nothing_until_it_is_confirmed(
    server, client, tmp_path
):
    apply = "cluster", "apply", write_yaml(tmp_path / "cluster.yaml", MIXED)
    client.apply_cluster(TEN_YEARS)
    with pytest.raises(myriad.Conflict, match="falls from 3650d to 90d") as raised:
        client.apply_cluster(MIXED)
    assert raised.value.reason == "NEEDS_CONFIRMATION"
    for done, status in (
        (command(server.home.root, *apply), 1),
        (command(server.home.root, *apply, "--dry-run"), 0),
        (at_a_terminal(server, "n", *apply), 1),
    ):
        assert (done.returncode, done.stderr.count("deleted for good")) == (status, 1)
        assert client.cluster().spec.keep_history == 3650 * DAY
    for confirm in (
        lambda: at_a_terminal(server, "y", *apply),
        lambda: command(server.home.root, *apply, "--yes"),
    ):
        client.apply_cluster(TEN_YEARS)
        assert confirm().returncode == 0
        assert client.cluster().spec.keep_history == 90 * DAY


def test_a_quota_that_a_firm_job_stands_in_the_way_of_names_both(client):
    firm = client.submit(gang(128, preemptible=False, pool="kunlun"))
    eventually(lambda: client.job(firm.id).state == "running")
    moved = MIXED | {
        "tenants": [{"name": "default", "quota": 64}, {"name": "vision", "quota": 128}]
    }
    with pytest.raises(myriad.Conflict, match=rf"vision \(128\).*by 64 chips.*{firm.id} \(default"):
        client.apply_cluster(moved)
    assert client.apply_cluster(moved, confirm=True).warnings
    assert client.apply_cluster(moved | {"allow_hosts": ["example.com"]}).warnings == ()


def two_pools(*tenants, **second):
    pools = [{"name": name, "system": "dgx-h100", "chips": 32} for name in "ab"]
    named = [{"name": name} | fields for name, fields in zip("xyz", tenants, strict=False)]
    return {"pools": [pools[0], pools[1] | second], "tenants": named}


HALVES = {"quota": 32}, {"quota": 32}
CONFINED = {"quota": 24, "limit": {"b": 0}}
IN_A = builders.gang("j", 32, "9h", tenant="x", pool="a")
FIRM = IN_A | {"preemptible": False}


@pytest.mark.parametrize(
    ("job", "new", "said"),
    [
        (None, two_pools(*HALVES, spares=8), "x (32) and y (32) would fall short by 8"),
        (
            None,
            two_pools({"quota": {"b": 32}}, {"quota": 8}, spares=8),
            "pool b keeps 8 spare chips",
        ),
        (None, two_pools({"quota": 48, "limit": {"a": 8, "b": 8}}), "the limits of x"),
        (None, two_pools(CONFINED, CONFINED, {"quota": 8}), "of x (24) and y (24) would"),
        (FIRM, two_pools({"quota": 8}, {"quota": 56}), "job-1 (x, not preemptible)"),
        (IN_A, two_pools({"quota": 32}, {"quota": {"a": 16}}), "job-1 (x, within its quota)"),
        (IN_A, two_pools({"quota": 8}, {"quota": 56}), None),
        (FIRM, two_pools({"quota": 8}, {"quota": 32}), None),
        (FIRM, two_pools(*HALVES, chips=64), None),
        (None, two_pools(spares=8), None),
    ],
)
def test_each_way_to_leave_a_quota_unmet(job, new, said):
    played = Played(two_pools(*HALVES), [job or builders.gang("brief", 8, "1s")], until=3600)
    state = played.kernel.state
    found = list(unmet_quotas(state, successor(state, load_cluster(new)), 3600))
    assert [said.lower() in each.lower() for each in found] == [True] if said else found == []


def test_chips_under_a_hold_do_not_count_towards_quotas():
    played = Played(two_pools({"quota": 32}), [builders.gang("brief", 8, "1s")], until=3600)
    played.kernel.add_hold(myriad.HoldSpec(targets=["b/tray-0"]), 3600)
    state = played.kernel.state
    (found,) = unmet_quotas(state, successor(state, load_cluster(two_pools(*HALVES))), 3600)
    assert "by 8 chips" in found and "hold-1" in found


def test_the_history_that_would_go_at_once_is_counted(tmp_path):
    engine = open_database(database := tmp_path / "myriad.db")
    timeline = Timeline((Stretch(0, 950, 1), Stretch(50, time.time(), 1)))
    sql(database, "INSERT INTO audit VALUES (1, 1000, '', '', '', '', '', '', '', '', 1)")
    for job, end_s in ((1, 10), (2, 20), (3, 60)):
        for row in ((job, 1, "submitted", 0), (job, 2, "ended", end_s)):
            sql(database, "INSERT INTO job_events VALUES (?, ?, ?, '', ?, 0, '')", *row)
    (found,) = lost_history(engine, timeline, 36500 * DAY, DAY)
    assert "2 jobs, 0 hardware events and 1 audited call" in found
    assert list(lost_history(engine, timeline, DAY, 2 * DAY)) == []
    engine.dispose()


def test_a_terminal_is_told_of_a_tenant_that_cannot_be_set_aside(server, client, tmp_path):
    client.apply_cluster(MIXED | {"tenants": [{"name": "moths"}]})
    client.secrets.set("KEY", "k", tenant="moths")
    obstacle = write(server.home.secrets_folder / "moths~1", "not a folder")
    apply = "cluster", "apply", write_yaml(tmp_path / "c.yaml", MIXED)
    declined = at_a_terminal(server, "n\n", *apply)
    assert (declined.returncode, "This removes moths" in declined.stderr) == (1, True)
    done = at_a_terminal(server, "y\n", *apply)
    obstacle.unlink()
    client.tenants.delete("moths~1")
    assert (done.returncode, done.stderr.count("no tenant can take that name yet")) == (0, 1)
