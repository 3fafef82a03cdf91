"""Routes: model names at the gateway that stand for several models."""

from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import Field, model_validator
from pydantic_core import from_json

from myriad.errors import InvalidInput
from myriad.files.text import read_text
from myriad.validation import Label, Spec, field_error, validate

MAX_MODELS = 8
MAX_TRAINED_BYTES = 3_000_000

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


def load_trained(path: Path) -> TrainedRoute:
    """Read what `myriad route train` saved."""
    try:
        data: Any = from_json(read_text(path, MAX_TRAINED_BYTES))
    except ValueError as error:
        raise InvalidInput(f"{path}: not a trained route, which is JSON: {error}.") from None
    if not isinstance(data, dict) or data.get("format") != "myriad-route":
        raise InvalidInput(f"{path}: not a trained route. Make one with `myriad route train`.")
    if data.get("version") != 1:
        raise InvalidInput(f"{path}: saved by another version of Myriad. Train the route again.")
    return validate(TrainedRoute, data, lambda _: str(path))
