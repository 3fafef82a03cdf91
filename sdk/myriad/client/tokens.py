"""`client.tokens`."""

from myriad.client.transport import AsyncTransport, Transport


class Tokens:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport


class AsyncTokens:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
