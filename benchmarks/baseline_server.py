"""The latency baseline: a minimal SDK server that returns a fixed page of 100 turns, with no database or checks."""

import json
import sys
from typing import Any

import mcp_types as types
import uvicorn
import uvloop
from mcp.server.lowlevel import Server
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager

TURN = {
    "speaker_label": "Project Manager",
    "speaker_name": "Project Manager",
    "start_ms": 120_000,
    "end_ms": 125_600,
    "text": "So the next thing to settle is how much the case may cost, I think, yes.",
    "is_final": True,
    "timing": "source",
}
PAGE = {"turns": [TURN] * 100, "next_cursor": None}
RESULT = types.CallToolResult(
    content=[types.TextContent(text=json.dumps(PAGE, separators=(",", ":")))], structured_content=PAGE
)


async def call_tool(context: object, params: object) -> types.CallToolResult:
    return RESULT


async def run_server(port: int) -> None:
    server: Server[Any] = Server("baseline", on_call_tool=call_tool, get_tool_input_schema=lambda name: None)
    manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
    config = uvicorn.Config(manager.asgi_app, port=port, lifespan="off", log_level="warning", proxy_headers=False)
    # The connection is idle while a slow tool is timed.
    config.timeout_keep_alive = 600
    async with manager.run():
        await uvicorn.Server(config).serve()


if __name__ == "__main__":
    uvloop.run(run_server(int(sys.argv[1])))
