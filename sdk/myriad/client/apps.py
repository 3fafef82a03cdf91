"""`client.apps`."""

from myriad.client.transport import AsyncTransport, Transport


class Apps:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport


class AsyncApps:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
