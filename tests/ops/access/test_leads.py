"""A lead's tokens, users' own secrets, and the tokens that were made before there were users."""

import pytest

from myriad import NotFound, PermissionDenied
from myriad.specs.loading import load_cluster
from myriad_kernel.store.database import transaction
from myriad_kernel.store.schema import tokens
from tests.builders import cluster


def follow(site, **parents):
    tenants = [{"name": name, "parent": parent} for name, parent in parents.items()]
    site.ports.tokens.follow(load_cluster(cluster(8, tenants=tenants)))


@pytest.fixture
def holder(site, admin):
    follow(site, vision=None, faces="vision", eyes="faces", ads=None)
    return lambda *given, **more: site.client(admin.tokens.create(*given, **more).token)


def test_a_token_is_its_users_and_each_is_the_others_default(admin):
    made = [
        admin.tokens.create("default", "user", **given)
        for given in ({"name": "ci"}, {"user": "ann"}, {"name": "laptop", "user": "ann"})
    ]
    assert [(it.name, it.user) for it in made] == [("ci", "ci"), ("ann", "ann"), ("laptop", "ann")]


def test_a_lead_manages_the_tokens_below_it_and_no_others(holder, admin, site):
    lead = holder("faces", "lead", name="lee")
    others = [admin.tokens.create(*it) for it in (("vision", "user"), ("faces", "admin"))]
    made = [lead.tokens.create(*it) for it in (("faces", "user"), ("eyes", "lead"))]
    assert [it.name for it in lead.tokens.list()] == ["lee", "faces-user", "eyes-lead"]
    for tenant, role in ("faces", "admin"), ("vision", "viewer"), ("ads", "user"), ("no", "user"):
        with pytest.raises(PermissionDenied):
            lead.tokens.create(tenant, role)
    for given in (each for it in others for each in (it.id, it.name, it.token)):
        with pytest.raises(NotFound):
            lead.tokens.revoke(given)
    assert lead.tokens.revoke(made[0].id).state == "revoked"
    follow(site, vision=None, faces="vision", eyes="ads", ads=None)
    with pytest.raises(NotFound):
        lead.tokens.revoke(made[1].id)


def test_no_token_outlasts_the_lead_that_made_it(holder):
    lead = holder("vision", "lead", expires_in="30d")
    (own,) = lead.tokens.list()
    assert lead.tokens.create("vision", "lead").expires_unix_s == own.expires_unix_s
    assert lead.tokens.create("vision", "user", expires_in="1d").expires_unix_s < own.expires_unix_s
    with pytest.raises(PermissionDenied, match="lasts longer"):
        lead.tokens.create("vision", "user", expires_in="31d")


def test_a_users_secret_is_their_own_and_a_leads_is_shared(holder, site):
    ann, bob = (holder("vision", "user", user=name) for name in ("ann", "../bob"))
    holder("vision", "lead").secrets.set("KEY", "team's")
    assert not ann.secrets.set("KEY", "ann's").shared
    for attempt in (bob.secrets.delete, lambda name, **how: bob.secrets.set(name, "x", **how)):
        with pytest.raises(PermissionDenied):
            attempt("KEY", shared=True)
    with pytest.raises(NotFound):
        bob.secrets.delete("KEY")
    assert [[it.shared for it in who.secrets.list()] for who in (ann, bob)] == [
        [False, True],
        [True],
    ]
    read = site.ports.secrets.read
    assert [read("vision", "KEY", user) for user in ("ann", "../bob")] == ["ann's", "team's"]


def test_a_token_from_before_users_keeps_its_rights_and_gains_none(open_ports):
    site = open_ports()
    made = [site.client().tokens.create("vision", role, name="ci") for role in ("user", "viewer")]
    assert not site.client(made[0].token).whoami().manages_jobs
    with transaction(site.engine) as connection:
        connection.execute(tokens.update().values(user=None))
    site.close()
    site = open_ports()
    user, viewer = (site.client(each.token) for each in made)
    assert (user.whoami().user, user.whoami().manages_jobs) == ("ci", True)
    assert not viewer.whoami().manages_jobs
    with pytest.raises(PermissionDenied):
        user.tokens.list()
