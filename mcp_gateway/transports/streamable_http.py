"""The Streamable HTTP transport: stateless `POST /mcp` with JSON responses."""

import asyncio
from typing import Any

import mcp_types as types
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from accounts.access import Access
from audinote_common.exceptions import ServiceError
from mcp_gateway.dispatch import call_tool
from mcp_gateway.server import ACCESS_SCOPE_KEY, server
from mcp_gateway.tools import TOOLS
from mcp_gateway.transports import middleware

# The SDK requires both media types, although it always responds with JSON. Some clients send only one, or none.
_ACCEPT_HEADER = (b"accept", b"application/json, text/event-stream")


def _build_rpc_error_response(error: ServiceError, request: Request, message_id: object = None) -> Response:
    code = types.PARSE_ERROR if error.code == "invalid_json" else types.INVALID_REQUEST
    details = {"code": code, "message": f"{error.code}: {error.message}", "data": error.to_json()}
    message_id = message_id if isinstance(message_id, str | int) else None
    return middleware.build_error_response(error, request, {"jsonrpc": "2.0", "id": message_id, "error": details})


def parse_rpc_message(body: bytes) -> dict[str, Any]:
    message = middleware.parse_json_body(body)
    if not isinstance(message, dict):
        raise ServiceError("invalid_arguments", "Send one JSON-RPC message per request. Batches aren't supported.")
    return message


def _require_tool_level(access: Access, message: dict[str, Any]) -> None:
    """Raise `insufficient_scope` before the SDK responds with 200. A client needs a 403 to request a higher scope."""
    params = message.get("params")
    name = params.get("name") if message.get("method") == "tools/call" and isinstance(params, dict) else None
    is_above_level = isinstance(name, str) and name in TOOLS and TOOLS[name].level > access.level
    # `call_tool` records and logs the rejection. It runs no query in this case, so it is safe on the event loop.
    if is_above_level and (error := call_tool(access, str(name), {}).error):
        raise error


class StreamableHttpApp:
    def __init__(self) -> None:
        self._manager = StreamableHTTPSessionManager(server, json_response=True, stateless=True)
        self._manager_started = asyncio.Event()
        self._task: asyncio.Task[None] | None = None

    async def _run_manager(self) -> None:
        async with self._manager.run():
            self._manager_started.set()
            await asyncio.Future()

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        message: dict[str, Any] = {}
        try:
            access = await middleware.authenticate_request(request)
            if request.method != "POST":
                await middleware.build_405_response("POST")(scope, receive, send)
                return
            body = await request.body()
            message = parse_rpc_message(body)
            _require_tool_level(access, message)
        except ServiceError as error:
            await _build_rpc_error_response(error, request, message.get("id"))(scope, receive, send)
            return
        await self.serve(access, scope, body, receive, send)

    async def serve(self, access: Access, scope: Scope, body: bytes, receive: Receive, send: Send) -> None:
        """Pass an authenticated request, whose `body` was already read, to the SDK."""
        # Started on first use, since Daphne sends no lifespan events.
        self._task = self._task or asyncio.create_task(self._run_manager())
        await self._manager_started.wait()
        headers = [(name, value) for name, value in scope["headers"] if name != b"accept"] + [_ACCEPT_HEADER]
        pending_messages = [{"type": "http.request", "body": body}]

        async def replay_body() -> Message:
            return pending_messages.pop() if pending_messages else await receive()

        async def send_uncached(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], (b"cache-control", b"no-store")]
            await send(message)

        sdk_scope = {**scope, "headers": headers, ACCESS_SCOPE_KEY: access}
        await self._manager.handle_request(sdk_scope, replay_body, send_uncached)
