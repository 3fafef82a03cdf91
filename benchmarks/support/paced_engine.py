"""A stand-in engine that keeps a GPU's pace: a first token at once, and one more at each step.

It is run as a file, with the step in seconds as its argument.
"""

import asyncio
import json
import os
import re
import sys
import time

HEAD = b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\ntransfer-encoding: chunked\r\n\r\n"


def framed(data: str) -> bytes:
    event = f"data: {data}\n\n".encode()
    return b"%x\r\n%b\r\n" % (len(event), event)


def event(usage: object = None, **choice: object) -> bytes:
    head = {"id": "chatcmpl-0", "object": "chat.completion.chunk", "created": 0, "model": "m"}
    choices = [{"index": 0, "logprobs": None, "finish_reason": None} | choice] * bool(choice)
    return framed(json.dumps(head | {"choices": choices, "usage": usage}))


TOKEN = event(delta={"content": " word"})


async def answer(reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
    while head := await reader.read(2**16):
        head, _, body = head.partition(b"\r\n\r\n")
        size = re.search(rb"content-length: *(\d+)", head, re.IGNORECASE)
        body += await reader.readexactly((int(size[1]) if size else 0) - len(body))
        tokens, step_s = json.loads(body or "{}").get("max_tokens", 1), float(sys.argv[1])
        writer.write(HEAD + event(delta={"role": "assistant", "content": ""}) + TOKEN)
        began_s = time.monotonic()
        for step in range(1, tokens):
            await asyncio.sleep(began_s + step * step_s - time.monotonic())
            writer.write(TOKEN)
        await asyncio.sleep(step_s)
        usage = event({"prompt_tokens": 16, "completion_tokens": tokens})
        writer.write(
            event(delta={}, finish_reason="length") + usage + framed("[DONE]") + b"0\r\n\r\n"
        )
    writer.close()


async def main() -> None:
    server = await asyncio.start_unix_server(answer, os.environ["MYRIAD_ENGINE_SOCKET"])
    await server.serve_forever()


if __name__ == "__main__":
    asyncio.run(main())
