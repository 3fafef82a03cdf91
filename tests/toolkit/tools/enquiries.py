"""Tools for a real model to choose among."""


def get_weather(city: str) -> str:
    """Get the weather in a city."""
    return f"Snow in {city}"


def order_status(number: int) -> dict[str, int | str]:
    """Look up an order."""
    return {"number": number, "state": "shipped"}
