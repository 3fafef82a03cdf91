"""An MCP server on the official SDK: over stdio, or over HTTP on a socket that it inherits."""

import os
import socket
import subprocess
import sys
from contextlib import contextmanager

from mcp.server.mcpserver import MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp.types import ToolAnnotations

server = MCPServer("library")
READS = ToolAnnotations(read_only_hint=True)


@server.tool(annotations=READS)
def shelf(title: str) -> int:
    """Find the shelf that a book is on."""
    if not title:
        raise ToolError("A title is needed.")
    return len(title)


@server.tool(name="loans.add")
def lend(title: str) -> dict[str, str]:
    """Lend a book."""
    return {"lent": title, "branch": os.environ.get("BRANCH", "")}


@server.tool(annotations=READS)
def process_id() -> int:
    return os.getpid()


@contextmanager
def over_http():
    with socket.create_server(("127.0.0.1", 0)) as listener:
        number = listener.fileno()
        with subprocess.Popen([sys.executable, __file__, str(number)], pass_fds=[number]) as child:
            try:
                yield f"http://127.0.0.1:{listener.getsockname()[1]}/mcp"
            finally:
                child.kill()


if __name__ == "__main__":
    if sys.argv[1:]:
        import uvicorn

        config = uvicorn.Config(server.streamable_http_app(), log_level="warning")
        uvicorn.Server(config).run([socket.socket(fileno=int(sys.argv[1]))])
    else:
        server.run()
