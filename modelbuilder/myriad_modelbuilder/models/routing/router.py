"""Every tenant's routes, as a source of names for the gateway."""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from sqlalchemy import Engine, delete, insert, select

from myriad.errors import Conflict, InvalidInput, NotFound, suggest
from myriad.replies import Endpoint
from myriad.routes import Route, RouteModelStatus
from myriad.specs.routes import RouteSpec
from myriad_kernel.store.database import transaction
from myriad_modelbuilder.models.routing.cache import ReplyCache
from myriad_modelbuilder.models.routing.route import LiveRoute, RouteMember
from myriad_modelbuilder.models.routing.route_backend import RouteBackend
from myriad_modelbuilder.models.serving.backend import Backend, Source
from myriad_modelbuilder.store.routing import routes

_MAX_ROUTES = 100


class Router:
    """`sources` hold the models. The router is not among them, so no route can lead to itself."""

    def __init__(self, engine: Engine, sources: Sequence[Source]) -> None:
        self._engine, self._sources = engine, sources
        self._cache = ReplyCache()
        self._routes: defaultdict[str, dict[str, LiveRoute]] = defaultdict(dict)
        with transaction(engine) as connection:
            tenants = set(connection.scalars(select(routes.c.tenant)))
        for tenant in tenants:
            self.reload(tenant)

    def reload(self, tenant: str) -> None:
        """Match the tenant's stored routes. Those that are live already keep their counts."""
        with transaction(self._engine) as connection:
            rows = connection.execute(select(routes).filter_by(tenant=tenant)).all()
        live = self._routes.pop(tenant, {})
        for row in rows:
            spec = RouteSpec.model_validate_json(row.spec)
            route = live.get(row.name) or LiveRoute(tenant, spec, self._model)
            self._routes[tenant][row.name] = route

    def backend(self, tenant: str, name: str) -> RouteBackend | None:
        route = self._of(tenant).get(name)
        return RouteBackend(route, self._cache) if route else None

    def endpoints(self, tenant: str) -> Iterator[Endpoint]:
        failures = self._failures(tenant) if self._of(tenant) else {}
        for name, route in self._of(tenant).items():
            served = route.served()
            works = not all(_failure(each.member, failures) for each in served)
            contexts = [each.context_tokens or 0 for each in served]
            yield Endpoint(
                name=name,
                tenant=tenant,
                source="route",
                task="vision" if any(each.takes_images for each in served) else "chat",
                context_tokens=max(contexts, default=None) if all(contexts) else None,
                failure=""
                if works
                else f"None of its models answers. See `myriad route show {name}`.",
                has_answered=any(member.answered for member in route.members),
            )

    def apply(self, tenant: str, spec: RouteSpec, validate_only: bool = False) -> Route:
        self._check(tenant, spec)
        route = LiveRoute(tenant, spec, self._model)
        if not validate_only:
            row = {"tenant": tenant, "name": spec.name, "spec": spec.model_dump_json()}
            with transaction(self._engine) as connection:
                connection.execute(delete(routes).filter_by(tenant=tenant, name=spec.name))
                connection.execute(insert(routes), row)
            self._routes[tenant][spec.name] = route
        return self._view(route)

    def get(self, tenant: str, name: str) -> Route:
        if name not in (known := self._of(tenant)):
            raise NotFound(f"No route is named {name[:256]!r}. {suggest(name, known)}")
        return self._view(known[name])

    def list(self, tenant: str) -> Sequence[Route]:
        return [self.get(tenant, name) for name in sorted(self._of(tenant))]

    def delete(self, tenant: str, name: str) -> Route:
        last = self.get(tenant, name)
        with transaction(self._engine) as connection:
            connection.execute(delete(routes).filter_by(tenant=tenant, name=name))
        del self._routes[tenant][name]
        return last

    def _check(self, tenant: str, spec: RouteSpec) -> None:
        known = self._of(tenant)
        if spec.name not in known and len(known) >= _MAX_ROUTES:
            raise Conflict(f"A tenant may have {_MAX_ROUTES} routes. Delete one first.")
        if self._model(tenant, spec.name):
            raise Conflict(
                f"The name {spec.name} already belongs to a model. Choose another.", "NAME_TAKEN"
            )
        for name in (model.name for model in spec.members):
            backend = self._model(tenant, name)
            if backend is None and name in (*known, spec.name):
                raise InvalidInput(f"models: {name} is a route. List its models instead.")
            if backend is None:
                served = (e.name for source in self._sources for e in source.endpoints(tenant))
                raise NotFound(
                    f"models: nothing answers as {name!r}. {suggest(name, served)}",
                    "MODEL_NOT_FOUND",
                )
            if backend.capabilities.task == "embedding":
                raise InvalidInput(f"models: {name} makes embeddings, not chat.", "WRONG_TASK")

    def _of(self, tenant: str) -> dict[str, LiveRoute]:
        return self._routes.get(tenant, {})

    def _model(self, tenant: str, name: str) -> Backend | None:
        return next(filter(None, (source.backend(tenant, name) for source in self._sources)), None)

    def _failures(self, tenant: str) -> dict[str, str]:
        return {e.name: e.failure for source in self._sources for e in source.endpoints(tenant)}

    def _view(self, route: LiveRoute) -> Route:
        failures = self._failures(route.tenant)
        served = [each.member for each in route.served()]
        return Route(
            name=route.name,
            tenant=route.tenant,
            strategy=route.strategy,
            threshold=route.threshold,
            quality=route.quality,
            cache_s=route.cache_s,
            cache_hits=route.cache_hits,
            models=[
                RouteModelStatus(
                    name=member.spec.name,
                    served=member in served,
                    spare=member.spare,
                    answered=member.answered,
                    escalated=member.escalated,
                    failed=member.failed,
                    cost=None if member.call_price is None else member.spent,
                    failure=_failure(member, failures),
                )
                for member in route.members
            ],
        )


def _failure(member: RouteMember, failures: dict[str, str]) -> str:
    return failures.get(member.spec.name) or member.timed_out
