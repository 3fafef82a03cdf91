"""`client.knowledge`."""

from myriad.client.transport import AsyncTransport, Transport


class Knowledge:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport


class AsyncKnowledge:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
