"""`client.models`."""

from myriad.client.transport import AsyncTransport, Transport


class Models:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport


class AsyncModels:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
