"""What the server reports about routes. Counts run from the last apply, or the server's start."""

from myriad.resources import Resource


class RouteModelStatus(Resource):
    name: str
    # Whether the gateway knows the name just now.
    served: bool
    # One that training dropped, or never saw, is asked only when no other can answer.
    spare: bool
    answered: int
    escalated: int
    failed: int
    # Where the route has prices.
    cost: float | None = None
    # Why the latest calls to it failed, until one succeeds.
    failure: str = ""


class Route(Resource):
    """`strategy` is `learned`, `cascade` or `ordered`. `quality` is what it was trained to keep."""

    name: str
    tenant: str
    strategy: str
    models: list[RouteModelStatus]
    threshold: float | None = None
    quality: float | None = None
    cache_s: float | None = None
    cache_hits: int = 0
