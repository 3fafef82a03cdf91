"""What a buyer tells `myriad plan`: a deadline, a budget, and prices."""

import re
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import date, datetime
from itertools import product
from typing import TYPE_CHECKING, Any, NamedTuple

from myriad.dates import parse_date_unix_s
from myriad.errors import InvalidInput, suggest

if TYPE_CHECKING:
    from myriad_hwsim.topology import Pool
    from myriad_modelbuilder.whatif.sizing.chip_counts import Limits

_NOT_OWNED: dict[str, Any] = dict.fromkeys(
    ("purchase_price_per_chip", "life_years", "price_per_kwh")
)
_LONG_UNIT_DAYS = {"mo": 30, "month": 30, "y": 365, "yr": 365, "year": 365}
_LONG_TERM = re.compile(rf"(\d{{1,3}}(?:\.\d+)?) ?({'|'.join(_LONG_UNIT_DAYS)})s?\b")
# In `$2.10` and `$5M`, a shell takes `$2` and `$5` for variables, and leaves this.
_AFTER_SHELL = re.compile(r"(\.\d.*|,\d.*|[kmb]?)", re.IGNORECASE)


def read_limits(deadline: str | None, budget: str | None) -> "Limits | None":
    from myriad.validation import Amount
    from myriad_modelbuilder.whatif.sizing.chip_counts import Limits

    if deadline is None and budget is None:
        return None
    dollars = None if budget is None else _amount("--budget", Amount, budget)
    if dollars == 0:
        raise InvalidInput("--budget: must be more than 0.")
    if deadline is None:
        return Limits(None, dollars)
    try:
        left_s, last_day = _deadline(deadline)
    except ValueError as error:
        raise InvalidInput(f"--deadline {deadline[:40]}: {error}.") from None
    return Limits(left_s, dollars, last_day)


def _deadline(typed: str) -> tuple[float, date | None]:
    """The seconds that are left and, if a date was typed, the day that it was taken for."""
    from myriad.validation import Duration, validate

    text = re.sub(r"^(by |in |within )?(the )?(end of )?", "", " ".join(typed[:80].lower().split()))
    # Neither 30 seconds nor 3 minutes is what a buyer means.
    if re.fullmatch(r"[\d.]+ ?m?", text):
        raise ValueError("give a clear unit, as in 30d, 6w, 3mo or 90min")
    in_days = _LONG_TERM.sub(lambda it: f"{float(it[1]) * _LONG_UNIT_DAYS[it[2]]}d", text)
    with suppress(InvalidInput):
        return validate(Duration, in_days), None
    in_digits = _in_digits(text) or text
    if not re.match(r"\d+[-/.]\d+", in_digits):
        raise ValueError("give a time such as 30d or 3 months, or a date such as March 31")
    due_unix_s = parse_date_unix_s(in_digits, end=True)
    if (left_s := due_unix_s - time.time()) <= 0:
        raise ValueError("that date has passed")
    return left_s, date.fromtimestamp(due_unix_s - 1)


def _in_digits(text: str) -> str | None:
    """`March 31st`, `31 Mar 2027` or `March`. With no year, it is the next such date."""
    words = " ".join(re.sub(r"(?<=\d)(st|nd|rd|th)\b|\bof\b|[,.-]", " ", text).split())
    words = re.sub(r"\bsept\b", "sep", words)
    today = date.today()
    years = ("", f" {today.year}", f" {today.year + 1}")
    for year, order, month in product(years, ("M %d", "%d M", "M"), ("%B", "%b")):
        with suppress(ValueError):
            day = datetime.strptime(words + year, f"{order.replace('M', month)} %Y").date()
            form = "%Y-%m" if order == "M" else "%Y-%m-%d"
            if not year or f"{day:{form}}" >= f"{today:{form}}":
                return f"{day:{form}}"
    return None


class Quotes(NamedTuple):
    """The options that replace the pools' own prices, as they were typed."""

    rents: Sequence[str] = ()
    purchases: Sequence[str] = ()
    life: str | None = None
    electricity: str | None = None

    def applied_to(self, pools: Mapping[str, "Pool"], is_on_offer: bool) -> dict[str, "Pool"]:
        """Hardware that is on offer both to rent and to buy becomes two pools."""
        from myriad.specs.cluster import ChipPrice, HourlyPrice

        rents = dict(_by_pool("--price", HourlyPrice, self.rents, pools))
        priced = dict(pools)
        for name, rent in rents.items():
            priced[name] = replace(pools[name], price_per_chip_hour=rent, **_NOT_OWNED)
        for name, price in _by_pool("--purchase-price", ChipPrice, self.purchases, pools):
            if name in rents and not is_on_offer:
                raise InvalidInput(
                    f"{name} has both a --price and a --purchase-price. Keep one, or compare "
                    f"them with --system {pools[name].system.name}."
                )
            own = f"{name}-owned" if name in rents else name
            priced[own] = replace(pools[name], name=own, purchase_price_per_chip=price)
        terms = self._terms_of_ownership()
        owned = [name for name, it in priced.items() if it.purchase_price_per_chip is not None]
        if terms and not owned:
            raise InvalidInput("--life and --electricity are for owned hardware: --purchase-price.")
        return priced | {name: replace(priced[name], **terms) for name in owned}

    def _terms_of_ownership(self) -> dict[str, Any]:
        from myriad.specs.cluster import EnergyPrice, Years
        from myriad.validation import validate

        terms = {}
        if self.life is not None:
            try:
                terms["life_years"] = validate(Years, self.life)
            except InvalidInput:
                raise InvalidInput(f"--life {self.life[:40]}: give years, as in 4 or 4y.") from None
        if self.electricity is not None:
            terms["price_per_kwh"] = _amount("--electricity", EnergyPrice, self.electricity)
        return terms


def _by_pool(
    option: str, kind: Any, quotes: Sequence[str], pools: Mapping[str, "Pool"]
) -> Iterator[tuple[str, float]]:
    """A quote names a pool or a system. With one pool, it need not."""
    quoted = set()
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
        if tuple(found) in quoted:
            raise InvalidInput(f"{option}: {found[0]} has two. Keep the better one.")
        quoted.add(tuple(found))
        yield from ((pool, _amount(option, kind, amount)) for pool in found)


def _amount(option: str, kind: Any, text: str) -> float:
    from myriad.validation import validate

    if _AFTER_SHELL.fullmatch(text.strip()):
        raise InvalidInput(
            f"{option}: {text[:40]!r} lacks its first digit, which a shell takes away with a $. "
            "Write it like 2.50, 0.10 or 5M."
        )
    try:
        return float(validate(kind, text))
    except InvalidInput as error:
        raise InvalidInput(f"{option}: {error}") from None
