"""A server on whichever release of the official `mcp` package is on the path.

It speaks stdio, or HTTP on $PORT. It notes what it does in the file $NOTES.
"""

import os
import socket

import anyio
import uvicorn

try:
    from mcp.server.mcpserver import Context, MCPServer
except ImportError:
    from mcp.server.fastmcp import Context
    from mcp.server.fastmcp import FastMCP as MCPServer

server = MCPServer("shop", log_level="ERROR")


def note(line):
    with open(os.environ["NOTES"], "a") as notes:
        print(line, file=notes)


@server.tool()
def order(item: str) -> str:
    note(f"ordered {item}")
    return f"Ordered {item}."


@server.tool()
def refuse() -> str:
    raise ValueError("Sold out.")


@server.tool()
async def wait(context: Context) -> str:
    note("waiting")
    while True:
        await context.report_progress(1, 2)
        await anyio.sleep(0.1)


if MCPServer.__name__ == "MCPServer":
    from mcp import types

    @server.tool()
    def wrap(context: Context) -> str | types.InputRequiredResult:
        if context.input_responses:
            return f"Wrapped in {context.input_responses['paper'].content['paper']}."
        schema = {"type": "object", "properties": {"paper": {"type": "string"}}}
        form = types.ElicitRequestFormParams(message="Which paper?", requested_schema=schema)
        return types.InputRequiredResult(input_requests={"paper": types.ElicitRequest(params=form)})

    @server.tool()
    async def grow(context: Context) -> str:
        server.add_tool(lambda: "New.", name="grown")
        await context.notify_tools_changed()
        return "Grown."


note(f"pid {os.getpid()}")
if "PORT" not in os.environ:
    server.run()
else:
    listener = socket.create_server(("127.0.0.1", int(os.environ["PORT"])))
    note(f"port {listener.getsockname()[1]}")
    app = server.streamable_http_app()
    uvicorn.Server(uvicorn.Config(app, log_level="error")).run([listener])
