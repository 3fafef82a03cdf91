"""The tree of tenants as it was at each time, so that moving a team rewrites no parent's bill."""

import json
import math
import time
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass

from sqlalchemy import Connection, Engine, select

from myriad.specs.cluster import DEFAULT_TENANT, ClusterSpec
from myriad_kernel.core.clock import Span
from myriad_kernel.store.database import transaction
from myriad_kernel.store.schema import cluster, former_parents

# Tenants, by the spans of time in which their usage counts. Each is in one set, and None is all.
Members = Mapping[tuple[Span, ...], set[str] | None]
ALWAYS = ((-math.inf, math.inf),)


@dataclass(frozen=True)
class Tree:
    """Each tenant's parent over a span of time. The topmost have an empty one."""

    span: Span
    parents: Mapping[str, str]

    def lineage(self, tenant: str) -> list[str]:
        """Itself, its parent, and so on up."""
        names = [tenant]
        while (parent := self.parents.get(names[-1])) and parent not in names:
            names.append(parent)
        return names


def note_moves(connection: Connection, spec: ClusterSpec, now_s: float) -> None:
    """Within the transaction that stores `spec`, and before it does."""
    stored = json.loads(connection.scalars(select(cluster.c.spec)).one())
    before = {DEFAULT_TENANT: ""} | {it["name"]: it.get("parent") or "" for it in stored["tenants"]}
    after, now_unix_s = _parents_in(spec), time.time()
    rows = [
        {"tenant": name, "parent": parent, "until_s": now_s, "until_unix_s": now_unix_s}
        for name, parent in before.items()
        if after.get(name) != parent
    ]
    if rows:
        connection.execute(former_parents.insert(), rows)


def rename_in_trees(engine: Engine, old: str, new: str) -> None:
    with transaction(engine) as connection:
        for column in former_parents.c["tenant", "parent"]:
            connection.execute(former_parents.update().where(column == old).values({column: new}))


def trees(engine: Engine, spec: ClusterSpec, *, dated: bool = False) -> Iterator[Tree]:
    """From today's back to the first. Spans are in cluster time, or with `dated` in Unix time."""
    columns = former_parents.c["tenant", "parent", "until_unix_s" if dated else "until_s"]
    with transaction(engine) as connection:
        moves = connection.execute(select(*columns).order_by(former_parents.c.number)).all()
    # A removed tenant stays where it last was, since the end of its last lease may come late.
    parents = {tenant: parent for tenant, parent, _ in moves} | _parents_in(spec)
    until = math.inf
    for tenant, parent, moved in reversed(moves):
        if parents[tenant] != parent:
            if moved < until:
                yield Tree((moved, until), dict(parents))
                until = moved
            parents[tenant] = parent
    yield Tree((-math.inf, until), parents)


def members_of(engine: Engine, spec: ClusterSpec, top: str, *, dated: bool = False) -> Members:
    """`top` and the tenants that have been below it."""
    spans: dict[str, list[Span]] = defaultdict(list, {top: list(ALWAYS)})
    for tree in trees(engine, spec, dated=dated):
        since, until = tree.span
        for name in (name for name in tree.parents if top in tree.lineage(name)[1:]):
            later = spans[name]
            later.append((since, later.pop()[1] if later and later[-1][0] == until else until))
    members: dict[tuple[Span, ...], set[str]] = defaultdict(set)
    for name, its in spans.items():
        members[tuple(its)].add(name)
    return members


def _parents_in(spec: ClusterSpec) -> dict[str, str]:
    return {tenant.name: tenant.parent or "" for tenant in spec.all_tenants}
