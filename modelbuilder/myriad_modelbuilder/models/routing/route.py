"""A stored route: what its models can do and cost, and the order in which it asks them."""

import secrets
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass

from myriad.errors import InvalidInput, Unavailable
from myriad.replies import TokenUsage
from myriad.specs.routes import RouteModel, RouteSpec
from myriad_modelbuilder.models.routing.chooser import ModelChooser
from myriad_modelbuilder.models.serving.backend import Backend, Origin
from myriad_modelbuilder.models.serving.requests import ChatRequest, Image

# The server has no tokenizer. A model that this guess overfills says so, and the next is asked.
_BYTES_PER_TOKEN = 4
# By tenant and name.
FindModel = Callable[[str, str], Backend | None]


@dataclass(eq=False)
class RouteMember:
    spec: RouteModel
    # None where the route has no prices.
    call_price: float | None
    spare: bool
    answered: int = 0
    escalated: int = 0
    failed: int = 0
    spent: float = 0.0
    # The error, if its latest call ran out of the route's time. Its provider cannot know that.
    timed_out: str = ""

    def cost_of(self, usage: TokenUsage) -> float:
        for_input = (self.spec.input_price or 0) * usage.input_tokens
        for_output = (self.spec.output_price or 0) * usage.output_tokens
        return (self.call_price or 0) + (for_input + for_output) / 1e6


@dataclass(frozen=True)
class ServedMember:
    """A member, and what stands behind its name for this request."""

    member: RouteMember
    backend: Backend

    @property
    def takes_tools(self) -> bool:
        declared = self.member.spec.tools
        return self.backend.capabilities.tools if declared is None else declared

    @property
    def takes_images(self) -> bool:
        declared = self.member.spec.images
        return self.backend.capabilities.task == "vision" if declared is None else declared

    @property
    def context_tokens(self) -> int | None:
        return self.member.spec.context_tokens or self.backend.capabilities.context_tokens


def members_of(spec: RouteSpec) -> list[RouteMember]:
    """The trained models from the cheapest to the best, and then the others as they are listed.

    A route that lists no price goes by the costs that it was trained with.
    """
    costs = {model.name: model.cost for model in spec.trained.models} if spec.trained else {}
    priced = any({m.input_price, m.output_price, m.call_price} != {None} for m in spec.members)
    by_name = {model.trained_as or model.name: model for model in spec.members}
    return [
        RouteMember(
            by_name[name],
            call_price=(by_name[name].call_price or 0.0) if priced else costs.get(name),
            spare=bool(costs) and name not in costs,
        )
        for name in dict.fromkeys([*costs, *by_name])
    ]


@dataclass(frozen=True)
class Needs:
    """What a request asks of a model."""

    tools: bool
    images: bool
    tokens: int
    provider_fields: Sequence[str]

    @classmethod
    def of(cls, request: ChatRequest) -> "Needs":
        messages = request.messages
        return cls(
            tools=bool(request.tools) or any(message.tool_calls for message in messages),
            images=any(isinstance(part, Image) for message in messages for part in message.parts),
            tokens=_likely_tokens(request),
            provider_fields=request.provider_fields,
        )

    def are_met_by(self, model: ServedMember) -> bool:
        return self._understood_by(model) and (model.context_tokens or self.tokens) >= self.tokens

    def able_among(self, served: Sequence[ServedMember], route: str) -> list[ServedMember]:
        if not served:
            raise Unavailable(
                f"None of the models of {route} is served. See `myriad route show {route}`.",
                "NO_MODEL",
            )
        if able := list(filter(self.are_met_by, served)):
            return able
        if cramped := list(filter(self._understood_by, served)):
            # A guess at the length must not refuse what the roomiest model would take.
            most = max(each.context_tokens or 0 for each in cramped)
            return [each for each in cramped if each.context_tokens == most]
        fields = [f"the field {name[:80]!r}" for name in self.provider_fields[:1]]
        wanted = " with ".join(["tools"] * self.tools + ["images"] * self.images + fields)
        raise InvalidInput(f"model: no served model of {route} takes {wanted}.", "NO_CAPABLE_MODEL")

    def _understood_by(self, model: ServedMember) -> bool:
        if self.provider_fields and model.backend.capabilities.is_builtin:
            return False
        return (model.takes_tools or not self.tools) and (model.takes_images or not self.images)


def _likely_tokens(request: ChatRequest) -> int:
    texts = [f"{tool.name} {tool.description} {tool.parameters}" for tool in request.tools]
    for message in request.messages:
        texts += [part for part in message.parts if isinstance(part, str)]
        texts += [call.arguments for call in message.tool_calls]
    size = sum(len(text.encode(errors="replace")) for text in texts)
    return size // _BYTES_PER_TOKEN + (request.max_tokens or 0)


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
