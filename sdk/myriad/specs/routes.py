"""Routes: model names at the gateway that stand for several models."""

import os
from collections.abc import Mapping
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator

from myriad.errors import InvalidInput
from myriad.files.documents import read_document
from myriad.files.text import read_text
from myriad.problems import parse_json
from myriad.validation import Count, Duration, Label, Name, Spec, field_error, field_name, validate

MAX_MODELS = 8
_MAX_TRAINED_BYTES = 3_000_000

Strategy = Literal["learned", "cascade"]
Share = Annotated[float, Field(ge=0, le=1)]
Amount = Annotated[float, Field(ge=0, le=1e12)]
ModelName = Annotated[Label, Field(min_length=1)]
_Base64 = Annotated[str, Field(max_length=400_000, pattern=r"^[A-Za-z0-9+/]*={0,2}$")]


class TrainedModel(Spec):
    """A model's mean cost and score on the table that the route was trained on."""

    name: ModelName
    cost: Amount
    score: Amount


class PredictorArrays(Spec):
    """Little-endian arrays in base64: uint32 `keys`, and float16 `rarity` and `weights`.

    There is a row of weights and a bias for each model but the last.
    """

    keys: _Base64 = Field(repr=False)
    rarity: _Base64 = Field(repr=False)
    weights: tuple[_Base64, ...] = Field(repr=False, max_length=MAX_MODELS)
    biases: tuple[Annotated[float, Field(ge=-1e6, le=1e6)], ...] = Field(max_length=MAX_MODELS)
    # A prompt with a smaller share of known terms goes to the best model.
    least_familiar: Share = 0.0


class TrainedRoute(Spec):
    """What `myriad route train` saves. Its models run from the cheapest to the best."""

    format: Literal["myriad-route"] = "myriad-route"
    version: Literal[1] = 1
    strategy: Strategy
    # The share of the best model's score that it was trained to keep.
    quality: Share
    models: Annotated[tuple[TrainedModel, ...], Field(min_length=1, max_length=MAX_MODELS)]
    # A cascade accepts a reply of at least this confidence. A learned route gives up this much
    # predicted score for each unit of cost saved. Without one, the best model always answers.
    threshold: Annotated[float, Field(ge=-1e18, le=1e18)] | None = None
    predictor: PredictorArrays | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        costs = [model.cost for model in self.models]
        if len({model.name for model in self.models}) < len(costs):
            raise field_error("models", "two have the same name")
        if sorted(set(costs)) != costs:
            raise field_error("models", "each must cost more than the one before")
        if self.threshold is not None and len(costs) < 2:
            raise field_error("threshold", "needs two models to choose between")
        if (self.strategy == "learned" and self.threshold is not None) != bool(self.predictor):
            raise field_error("predictor", "goes with a learned route's threshold, and only there")
        return self


class RouteModel(Spec):
    """One of a route's models: a serving job's name, an adapter's, or a remote model's."""

    name: ModelName
    """A serving job's, an adapter's or a remote model's, but no route's."""
    trained_as: ModelName | None = None
    """Its name in the scored table, if that differs."""
    input_price: Amount | None = None
    """For a million tokens of prompt."""
    output_price: Amount | None = None
    """For a million tokens of reply."""
    call_price: Amount | None = None
    """For a call. If no model has a price, a call costs what it did in training."""
    tools: bool | None = None
    """`false` keeps requests with tools away from it."""
    images: bool | None = None
    """Whether it takes images, if the registry's record is wrong."""
    context_tokens: Count | None = None
    """Its context, if the registry does not know it."""
    timeout: Duration | None = None
    """How long the client may see nothing before the next model is asked."""

    @classmethod
    def _expand(cls, data: Any) -> Any:
        return {"name": data} if isinstance(data, str) else data


class RouteSpec(Spec):
    """Without `trained` or `escalate_below`, the first of `models` that can answer does."""

    name: Name
    """What clients call."""
    tenant: Name | None = None
    """By default, your own."""
    models: Annotated[tuple[RouteModel, ...], Field(max_length=2 * MAX_MODELS)] = ()
    """In the order to try them. By default, those of `trained`."""
    trained: TrainedRoute | None = None
    """The file that `myriad route train` saved."""
    escalate_below: Share | None = None
    """Asks the next model if a reply has a token less probable than this."""
    cache: Duration | None = None
    """How long an exact repeat of a request gets the same reply."""

    @property
    def members(self) -> tuple[RouteModel, ...]:
        trained = self.trained.models if self.trained else ()
        return self.models or tuple(RouteModel(name=model.name) for model in trained)

    @model_validator(mode="after")
    def _check(self) -> Self:
        if not self.members:
            raise field_error("models", "missing. List them, or give `trained`")
        if self.trained and self.escalate_below is not None:
            raise field_error("escalate_below", "a trained route has its own threshold")
        names = {model.trained_as or model.name for model in self.members}
        if min(len(names), len({model.name for model in self.members})) < len(self.members):
            raise field_error("models", "one is listed twice")
        for model in self.trained.models if self.trained else ():
            if model.name not in names:
                raise field_error(
                    "models",
                    f"the route was trained with {model.name!r}. List it, or give another model "
                    f"`trained_as: {model.name}`",
                )
        return self


RouteSource = RouteSpec | Mapping[str, Any] | str | os.PathLike[str]


def load_route(source: RouteSource) -> RouteSpec:
    """A route from a file, a mapping or a spec, with the file that `trained` names read in."""
    if isinstance(source, RouteSpec):
        return source
    if isinstance(source, Mapping):
        return validate(RouteSpec, _with_trained(source, Path()))
    document = read_document(Path(source))
    if document.data.get("format") == "myriad-route":
        raise InvalidInput(
            f"{source} is a trained route, and has no name. Apply a file that says "
            f"`name: NAME` and `trained: {document.path.name}`."
        )
    return validate(RouteSpec, _with_trained(document.data, document.path.parent), document.place)


def _with_trained(fields: Mapping[str, Any], folder: Path) -> dict[str, Any]:
    return {
        key: load_trained(folder / value)
        if field_name(key) == "trained" and isinstance(value, str | os.PathLike)
        else value
        for key, value in fields.items()
    }


def load_trained(path: Path) -> TrainedRoute:
    """Read what `myriad route train` saved."""
    try:
        data: Any = parse_json(read_text(path, _MAX_TRAINED_BYTES), allow_inf_nan=True)
    except ValueError as error:
        raise InvalidInput(f"{path}: not a trained route, since it is {error}.") from None
    if not isinstance(data, dict) or data.get("format") != "myriad-route":
        raise InvalidInput(f"{path}: not a trained route. Make one with `myriad route train`.")
    if data.get("version") != 1:
        raise InvalidInput(f"{path}: saved by a newer Myriad. Upgrade, or train the route again.")
    return validate(TrainedRoute, data, lambda _: str(path))
