"""What a buyer tells `myriad plan`: a deadline, a budget, and prices."""

import re
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime
from typing import TYPE_CHECKING, Any, NamedTuple

from myriad.errors import InvalidInput, suggest

if TYPE_CHECKING:
    from myriad_hwsim.topology import Pool
    from myriad_modelbuilder.whatif.sizing.chip_counts import Limits

_NOT_OWNED: dict[str, Any] = dict.fromkeys(
    ("purchase_price_per_chip", "life_years", "price_per_kwh")
)


def read_limits(deadline: str | None, budget: str | None) -> "Limits | None":
    from myriad_modelbuilder.whatif.sizing.chip_counts import Limits

    if deadline is None and budget is None:
        return None
    dollars = None if budget is None else _amount("--budget", budget)
    if dollars == 0:
        raise InvalidInput("--budget: must be more than 0.")
    return Limits(None if deadline is None else _deadline_s(deadline.strip()), dollars)


def _deadline_s(text: str) -> float:
    from myriad.validation import Duration, validate

    # Neither 30 seconds nor 3 minutes is what a buyer means.
    if re.fullmatch(r"[\d.]+\s*m?", text, re.IGNORECASE):
        raise InvalidInput(f"--deadline {text[:40]}: give a clear unit, as in 30d, 6w or 90min.")
    try:
        if not re.match(r"\d{4}-\d\d-\d\d", text):
            return validate(Duration, text)
        when = datetime.fromisoformat(text)
    except (InvalidInput, ValueError):
        problem = "give a time such as 30d or 6w, or a date such as 2030-03-01"
        raise InvalidInput(f"--deadline {text[:40]}: {problem}.") from None
    left_s = (when.replace(tzinfo=when.tzinfo or UTC) - datetime.now(UTC)).total_seconds()
    if left_s <= 0:
        raise InvalidInput(f"--deadline {text[:40]}: that date has passed.")
    return left_s


class Quotes(NamedTuple):
    """The options that replace the pools' own prices, as they were typed."""

    rents: Sequence[str] = ()
    purchases: Sequence[str] = ()
    life: str | None = None
    electricity: str | None = None

    def applied_to(self, pools: Mapping[str, "Pool"]) -> dict[str, "Pool"]:
        rents = dict(_by_pool("--price", self.rents, pools))
        purchases = dict(_by_pool("--purchase-price", self.purchases, pools))
        for name in rents.keys() & purchases.keys():
            raise InvalidInput(f"{name} has both a --price and a --purchase-price. Keep one.")
        priced = dict(pools)
        for name, rent in rents.items():
            priced[name] = replace(pools[name], price_per_chip_hour=rent, **_NOT_OWNED)
        for name, price in purchases.items():
            priced[name] = replace(pools[name], purchase_price_per_chip=price)
        terms = self._terms_of_ownership()
        owned = [name for name, it in priced.items() if it.purchase_price_per_chip is not None]
        if terms and not owned:
            raise InvalidInput("--life and --electricity are for owned hardware: --purchase-price.")
        return priced | {name: replace(priced[name], **terms) for name in owned}

    def _terms_of_ownership(self) -> dict[str, Any]:
        terms = {}
        if self.life is not None:
            years = re.fullmatch(r"(\d{1,2}(?:\.\d+)?)\s*(?:y|yrs?|years?)?", self.life.lower())
            if not years or float(years[1]) < 0.1:
                raise InvalidInput(f"--life {self.life[:40]}: give years, as in 4 or 4y.")
            terms["life_years"] = float(years[1])
        if self.electricity is not None:
            terms["price_per_kwh"] = _amount("--electricity", self.electricity)
        return terms


def _by_pool(
    option: str, quotes: Sequence[str], pools: Mapping[str, "Pool"]
) -> Iterator[tuple[str, float]]:
    """A quote names a pool or a system. With one pool, it need not."""
    for quote in quotes:
        name, _, amount = (part.strip() for part in quote.rpartition("="))
        if not name and len(pools) > 1:
            example = f"{next(iter(pools))}={amount[:40]}"
            raise InvalidInput(f"{option} {quote[:40]}: say of what, as in {example}.")
        found = [name] if name in pools else []
        found = found or [
            it for it, pool in pools.items() if name.lower() in ("", pool.system.name)
        ]
        if not found:
            raise InvalidInput(f"{option}: {name[:60]!r} is not planned on. {suggest(name, pools)}")
        yield from ((pool, _amount(option, amount)) for pool in found)


def _amount(option: str, text: str) -> float:
    from myriad.validation import Amount, validate

    try:
        return validate(Amount, text)
    except InvalidInput as error:
        raise InvalidInput(f"{option}: {error}") from None
