"""The clients' calls to models."""

from myriad.client.transport import AsyncTransport, Transport


class Inference:
    _transport: Transport


class AsyncInference:
    _transport: AsyncTransport
