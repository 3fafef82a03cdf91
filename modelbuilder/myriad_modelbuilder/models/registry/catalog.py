"""Names, versions and aliases: one catalogue for models, and one for data sets."""

import re
import time
from collections.abc import Mapping, Sequence
from typing import Any, Generic, TypeVar

from sqlalchemy import ColumnElement, Engine, Table, func, select

from myriad.errors import InvalidInput, NotFound, suggest
from myriad.registry import Version
from myriad.specs.real_jobs import PREVIEW_TAG, is_preview
from myriad_kernel.store.database import transaction
from myriad_kernel.store.sql import upsert
from myriad_modelbuilder.store.registry import aliases, names, versions

V = TypeVar("V", bound=Version)

_ALIAS = re.compile(r"[a-zA-Z][\w.-]{0,62}")
_NUMBER = re.compile(r"[0-9]{1,9}")
_PREVIEW_S = 600.0
_RECORDS = select(
    versions.c.number,
    versions.c.record,
    select(func.aggregate_strings(aliases.c.alias, " "))
    .where(*(aliases.c[key] == versions.c[key] for key in ("tenant", "kind", "name", "version")))
    .scalar_subquery(),
)


class VersionCatalog(Generic[V]):
    def __init__(self, engine: Engine, kind: str, record: type[V]) -> None:
        self._engine, self.kind, self._record = engine, kind, record
        self._previews: dict[tuple[str, str], V] = {}

    def get(self, tenant: str, reference: str) -> V:
        name, pinned, tag = reference.partition("@")
        if is_preview(reference):
            if found := self._live_previews().get((tenant, reference)):
                return found
            raise NotFound(f"{reference[:100]} was only for a dry run. Register the {self.kind}.")
        where = self._of(versions, tenant, name)
        if _NUMBER.fullmatch(tag):
            where &= versions.c.version == int(tag)
        elif pinned and tag != "latest":
            named = self._of(aliases, tenant, name) & (aliases.c.alias == tag)
            where &= versions.c.version.in_(select(aliases.c.version).where(named))
        if latest := self._latest(where):
            return latest
        raise self._not_found(tenant, name, tag)

    def with_fingerprint(self, tenant: str, name: str, fingerprint: str, earlier: bool) -> V | None:
        """The latest version if it has this content, or with `earlier` any that has."""
        where = self._of(versions, tenant, name)
        same = self._latest(where & (versions.c.fingerprint == fingerprint))
        return same if earlier or same == self._latest(where) else None

    def page(
        self, tenant: str | None, name: str | None = None, after: int = 0, most: int | None = None
    ) -> dict[int, V]:
        """Versions by their place in the order of creation."""
        where = self._of(versions, tenant, name) & (versions.c.number > after)
        return self._select(where, versions.c.number, most)

    def names_with_form(self, tenant: str, form: str) -> list[str]:
        """The names whose latest version has this form."""
        own = self._of(versions, tenant)
        latest = select(func.max(versions.c.number)).where(own).group_by(versions.c.name)
        where = versions.c.number.in_(latest), versions.c.form == form
        with transaction(self._engine) as connection:
            return sorted(connection.scalars(select(versions.c.name).where(*where)))

    def add(self, fields: Mapping[str, Any], fingerprint: str, sealed_key: str | None = None) -> V:
        """Store a record, given all its fields but those that numbering decides."""
        key = {"tenant": fields["tenant"], "kind": self.kind, "name": fields["name"]}
        count = upsert(self._engine, names).on_conflict_do_update(
            index_elements=list(key), set_={"last_version": names.c.last_version + 1}
        )
        with transaction(self._engine) as connection:
            numbered = count.returning(names.c.last_version), key | {"last_version": 1}
            number = connection.execute(*numbered).scalar_one()
            version = self._complete(fields, number, str(number))
            row = {"version": number, "form": version.form, "record": version.model_dump_json()}
            row |= {"fingerprint": fingerprint, "sealed_key": sealed_key}
            connection.execute(versions.insert(), key | row)
        return version

    def preview(self, fields: Mapping[str, Any], fingerprint: str) -> V:
        """A record that lives briefly in memory, so that a job can be tried against it."""
        version = self._complete(fields, 0, PREVIEW_TAG + fingerprint[:8])
        self._live_previews()[version.tenant, version.reference] = version
        return version

    def previews(self) -> list[V]:
        return list(self._live_previews().values())

    def drop_previews(self, tenant: str) -> None:
        self._previews = {key: v for key, v in self._previews.items() if v.tenant != tenant}

    def sealed_key(self, version: V) -> str | None:
        with transaction(self._engine) as connection:
            query = select(versions.c.sealed_key).where(self._is(versions, version))
            sealed: str | None = connection.scalar(query)
        return sealed

    def replace_key(self, version: V, sealed_key: str | None) -> None:
        with transaction(self._engine) as connection:
            update = versions.update().where(self._is(versions, version))
            connection.execute(update, {"sealed_key": sealed_key})

    def replace_record(self, version: V) -> None:
        record = version.model_copy(update={"aliases": ()}).model_dump_json()
        with transaction(self._engine) as connection:
            update = versions.update().where(self._is(versions, version))
            connection.execute(update, {"record": record})

    def set_alias(self, tenant: str, reference: str, alias: str, remove: bool) -> V:
        """Point an alias at a version, moving it from any other, or take it away."""
        if not _ALIAS.fullmatch(alias) or alias == "latest" or alias.startswith(PREVIEW_TAG):
            raise InvalidInput(
                f"{alias[:70]!r} cannot be an alias. Start it with a letter, and use letters, "
                "digits, '.', '_' and '-'. `latest` always means the newest version."
            )
        name = reference.partition("@")[0]
        version = self.get(tenant, f"{name}@{alias}" if remove else reference)
        if is_preview(version.reference):
            raise InvalidInput(f"{reference} is only for a dry run, and takes no alias.")
        row = {"tenant": tenant, "kind": self.kind, "name": name, "alias": alias}
        with transaction(self._engine) as connection:
            connection.execute(aliases.delete().filter_by(**row))
            if not remove:
                connection.execute(aliases.insert(), row | {"version": version.version})
        return self.get(tenant, version.reference)

    def delete(self, to_delete: Sequence[V]) -> None:
        with transaction(self._engine) as connection:
            for version in to_delete:
                for table in (aliases, versions):
                    connection.execute(table.delete().where(self._is(table, version)))

    def _complete(self, fields: Mapping[str, Any], number: int, tag: str) -> V:
        return self._record(
            **fields,
            reference=f"{fields['name']}@{tag}",
            version=number,
            size_bytes=sum(file.size_bytes for file in fields.get("files", ())),
            created_unix_s=time.time(),
        )

    def _live_previews(self) -> dict[tuple[str, str], V]:
        since_s = time.time() - _PREVIEW_S
        self._previews = {key: v for key, v in self._previews.items() if v.created_unix_s > since_s}
        return self._previews

    def _of(self, table: Table, tenant: str | None, name: str | None = None) -> ColumnElement[bool]:
        where = table.c.kind == self.kind
        if tenant is not None:
            where &= table.c.tenant == tenant
        return where if name is None else where & (table.c.name == name)

    def _is(self, table: Table, version: V) -> ColumnElement[bool]:
        return self._of(table, version.tenant, version.name) & (table.c.version == version.version)

    def _latest(self, where: ColumnElement[bool]) -> V | None:
        return next(iter(self._select(where, versions.c.version.desc(), 1).values()), None)

    def _select(self, where: ColumnElement[bool], order: Any, most: int | None) -> dict[int, V]:
        with transaction(self._engine) as connection:
            rows = connection.execute(_RECORDS.where(where).order_by(order).limit(most)).all()
        return {number: self._read(record, spaced or "") for number, record, spaced in rows}

    def _read(self, record: str, spaced_aliases: str) -> V:
        version = self._record.model_validate_json(record)
        return version.model_copy(update={"aliases": tuple(sorted(spaced_aliases.split()))})

    def _not_found(self, tenant: str, name: str, tag: str) -> NotFound:
        if known := self.page(tenant, name).values():
            tags = [f"{name}@{each}" for v in known for each in (v.version, *v.aliases)]
            return NotFound(
                f"The {self.kind} {name} has no version or alias {tag[:70]!r}. "
                f"The newest are {', '.join(tags[-8:])}.",
                "UNKNOWN_VERSION",
            )
        with transaction(self._engine) as connection:
            others = connection.scalars(select(versions.c.name).where(self._of(versions, tenant)))
            hint = suggest(name, set(others))
        command = f"myriad {self.kind.replace(' ', '')} add"
        return NotFound(
            f"No {self.kind} is registered as {name[:100]!r}. {hint} `{command}` registers one.",
            f"UNKNOWN_{self.kind.replace(' ', '').upper()}",
        )
