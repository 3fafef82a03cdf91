"""`client.datasets`."""

from myriad.client.transport import AsyncTransport, Transport


class Datasets:
    def __init__(self, transport: Transport) -> None:
        self._transport = transport


class AsyncDatasets:
    def __init__(self, transport: AsyncTransport) -> None:
        self._transport = transport
