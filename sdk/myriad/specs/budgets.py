"""What a tenant may use in a calendar month."""

from typing import Annotated, Any, Self

from pydantic import BeforeValidator, Field, model_validator

from myriad.validation import Amount, Spec, field_error


def _share(given: Any) -> Any:
    if isinstance(given, int | float) and 1 < given <= 100:
        raise ValueError(f"is a share. Write it like {given:g}%")
    is_percentage = isinstance(given, str) and given.strip().endswith("%")
    number = given.strip().removesuffix("%").strip() if is_percentage else ""
    return float(number) / 100 if number.replace(".", "", 1).isdecimal() else given


class BudgetSpec(Spec):
    """With both limits, the first that is reached counts."""

    chip_hours: Amount | None = None
    """The most chip-hours. Give this, `cost` or both."""
    cost: Amount | None = None
    """The most that its chips may cost."""
    warn_at: Annotated[float, BeforeValidator(_share), Field(gt=0, le=1)] = 0.8
    """The share at which warnings begin, such as `90%`."""

    @classmethod
    def _expand(cls, data: Any) -> Any:
        if isinstance(data, str) and data.lstrip().startswith("$"):
            return {"cost": data}
        if isinstance(data, str | int | float):
            raise ValueError("needs a unit. Write it like {chip_hours: 5000} or {cost: 20k}")
        return data

    @model_validator(mode="after")
    def _check_limits(self) -> Self:
        if self.chip_hours is None and self.cost is None:
            raise field_error("cost", "missing. Give this, chip_hours or both")
        return self
