"""Tools for tests. Those with a `ledger` add a line to that file each time that they run."""

from pathlib import Path

from myriad_toolkit import tool


def order(number: int) -> dict[str, int | str]:
    """Look up an order.

    Args:
        number: As on the receipt.
    """
    if number == 404:
        raise LookupError("no such order")
    return {"number": number, "state": "shipped"}


def note(ledger: Path, text: str) -> str:
    """Write something down."""
    with ledger.open("a") as file:
        print(text, file=file)
    return text


@tool(changes_things=True)
def refund(number: int, ledger: Path) -> None:
    """Pay an order back."""
    note(ledger, f"refund {number}")
