"""A stored route, and the order in which it asks its models."""

import secrets
from collections.abc import Sequence
from dataclasses import dataclass

from myriad.specs.routes import RouteSpec
from myriad_modelbuilder.routing.choosing import Chooser
from myriad_modelbuilder.routing.members import Served, able_to_answer, members_of
from myriad_modelbuilder.serving.requests import ChatRequest


@dataclass(frozen=True)
class Attempt:
    served: Served
    # With it, the reply is held back, and is shown only if it is at least this sure.
    least_confidence: float | None = None


class LiveRoute:
    def __init__(self, tenant: str, spec: RouteSpec) -> None:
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
        self._chooser = Chooser(trained) if trained else None
        self._trained_names = [model.name for model in trained.models] if trained else []

    def attempts(self, served: Sequence[Served], request: ChatRequest) -> list[Attempt]:
        """Whom to ask, until one answers. After the first choice, better comes before cheaper."""
        able = able_to_answer(self.name, served, request)
        regular = [each for each in able if not each.member.spare]
        spares = [each for each in able if each.member.spare]
        if self.strategy == "cascade" and self.threshold is not None:
            hopeful = [each for each in regular[:-1] if each.backend.capabilities.logprobs]
            # If the last model fails, an unsure reply is better than none.
            last_resorts = map(Attempt, [*reversed(regular), *spares])
            return [*(Attempt(each, self.threshold) for each in hopeful), *last_resorts]
        too_weak = self.members[: self._first_choice(request)]
        enough = [each for each in regular if each.member not in too_weak]
        cheaper = [each for each in reversed(regular) if each.member in too_weak]
        return [Attempt(each) for each in (*enough, *cheaper, *spares)]

    def _first_choice(self, request: ChatRequest) -> int:
        if self._chooser is None:
            return 0
        return self._trained_names.index(self._chooser.for_prompt(_prompt(request)))


def _prompt(request: ChatRequest) -> str:
    """The user's last message, which is what a scored table holds."""
    parts = next((each.parts for each in reversed(request.messages) if each.role == "user"), ())
    return "\n".join(part for part in parts if isinstance(part, str))
