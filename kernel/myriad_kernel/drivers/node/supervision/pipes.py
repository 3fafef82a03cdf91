"""Descriptors as asyncio's streams. Each function takes over the one that it is given."""

import asyncio
import os


async def reading(
    descriptor: int, limit: int = 2**16
) -> tuple[asyncio.StreamReader, asyncio.BaseTransport]:
    """Close the transport when done, since the writer may be a process that lives on."""
    reader = asyncio.StreamReader(limit)
    transport, _ = await asyncio.get_running_loop().connect_read_pipe(
        lambda: asyncio.StreamReaderProtocol(reader), os.fdopen(descriptor, "rb", 0)
    )
    return reader, transport


async def writing(descriptor: int) -> asyncio.StreamWriter:
    loop = asyncio.get_running_loop()
    transport, protocol = await loop.connect_write_pipe(
        lambda: asyncio.StreamReaderProtocol(asyncio.StreamReader()), os.fdopen(descriptor, "wb", 0)
    )
    return asyncio.StreamWriter(transport, protocol, None, loop)
