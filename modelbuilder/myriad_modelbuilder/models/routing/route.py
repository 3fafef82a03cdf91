"""A stored route, and the order in which it asks its models."""

import secrets
from collections.abc import Callable, Iterator
from dataclasses import dataclass

from myriad.specs.routes import RouteSpec
from myriad_modelbuilder.models.routing.chooser import ModelChooser
from myriad_modelbuilder.models.routing.members import Needs, RouteMember, ServedMember, members_of
from myriad_modelbuilder.models.serving.backend import Backend, Origin
from myriad_modelbuilder.models.serving.requests import ChatRequest

# By tenant and name.
FindModel = Callable[[str, str], Backend | None]


@dataclass(frozen=True)
class ModelAttempt:
    served: ServedMember
    # With it, the reply is held back, and is shown only if it is at least this sure.
    least_confidence: float | None = None


class LiveRoute:
    def __init__(self, tenant: str, spec: RouteSpec, find: FindModel) -> None:
        self._find = find
        self.tenant, self.name, self.cache_s = tenant, spec.name, spec.cache
        self.members = members_of(spec)
        self.cache_hits = 0
        # Stands for this tenant's route as it is now, in the keys of the cache.
        self.identity = secrets.token_hex(16)
        trained = spec.trained
        untrained = "ordered" if spec.escalate_below is None else "cascade"
        self.strategy = trained.strategy if trained else untrained
        self.threshold = trained.threshold if trained else spec.escalate_below
        self.quality = trained.quality if trained else None
        self._chooser = ModelChooser(trained) if trained else None
        self._trained_names = [model.name for model in trained.models] if trained else []

    def served(self) -> list[ServedMember]:
        return list(filter(None, map(self._look_up, self.members)))

    def still_serves(self, origin: Origin) -> bool:
        """False once the name has gone, or stands for another version."""
        backend = self._find(self.tenant, origin.model)
        return backend is not None and backend.capabilities.version == origin.version

    def attempts(self, request: ChatRequest) -> Iterator[ModelAttempt]:
        """Whom to ask, until one answers. After the first choice, better comes before cheaper."""
        needs = Needs.of(request)
        if self.strategy == "cascade" and self.threshold is not None:
            regular, spares = self._able(needs)
            hopeful = [each for each in regular[:-1] if each.backend.capabilities.logprobs]
            yield from (ModelAttempt(each, self.threshold) for each in hopeful)
            # If the last model fails, an unsure reply is better than none.
            yield from map(ModelAttempt, [*reversed(regular), *spares])
            return
        place = self._first_choice(request)
        # Finding a remote model reads the database, so the others are found only if needed.
        if (first := self._look_up(self.members[place])) and needs.are_met_by(first):
            yield ModelAttempt(first)
        regular, spares = self._able(needs)
        cheaper = [each for each in regular if each.member in self.members[:place]]
        yield from map(ModelAttempt, [*regular[len(cheaper) :], *reversed(cheaper), *spares])

    def _able(self, needs: Needs) -> tuple[list[ServedMember], list[ServedMember]]:
        able = needs.able_among(self.served(), self.name)
        return [m for m in able if not m.member.spare], [m for m in able if m.member.spare]

    def _look_up(self, member: RouteMember) -> ServedMember | None:
        backend = self._find(self.tenant, member.spec.name)
        if backend is None or backend.capabilities.task == "embedding":
            return None
        return ServedMember(member, backend)

    def _first_choice(self, request: ChatRequest) -> int:
        if self._chooser is None:
            return 0
        return self._trained_names.index(self._chooser.for_prompt(_prompt(request)))


def _prompt(request: ChatRequest) -> str:
    """The user's last message, which is what a scored table holds."""
    parts = next((each.parts for each in reversed(request.messages) if each.role == "user"), ())
    return "\n".join(part for part in parts if isinstance(part, str))
