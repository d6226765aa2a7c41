"""ASGI routing of the endpoints that need more than a Django view: MCP, Actions, uploads and OAuth."""

import asyncio
from functools import partial
from io import BytesIO
from typing import cast

from django.conf import settings
from django.core.handlers.asgi import ASGIRequest
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from actions_api.uploads.asgi import ParsedFormASGIHandler, build_api_upload_app, build_browser_upload_app
from actions_api.views import ToolViewSet
from audinote_common.db.write_buffer import flush_write_buffers
from mcp_gateway.dispatch import ToolResult, is_write_tool
from mcp_gateway.threads import run_in_thread
from mcp_gateway.transports import sse
from mcp_gateway.transports.middleware import limit_request_body
from mcp_gateway.transports.streamable_http import StreamableHttpApp

ACTIONS_PREFIX = "/mcp/actions/"
OAUTH_PREFIXES = ("/api/auth/oauth2/", "/mcp/oauth/", "/api/admin/mcp/")
MAX_OAUTH_BODY_BYTES = 16 * 1024

_tool_view = ToolViewSet.as_view({"post": "call"})


def mount_endpoints(fallback: ASGIApp | None = None) -> ASGIApp:
    """Return an ASGI application that serves /mcp, Actions, uploads and OAuth, and handles lifespan events.

    Every other request goes to `fallback` unchanged. Without `fallback`, Django serves it with a 1 MiB body limit.
    """
    django_app = cast(ASGIApp, ParsedFormASGIHandler())
    limited_app = limit_request_body(django_app)
    browser_uploads = build_browser_upload_app(django_app, limited_app)
    apps_by_path = {"/api/meetings": build_api_upload_app(django_app, limited_app), "/upload": browser_uploads}
    apps_by_prefix = dict.fromkeys(OAUTH_PREFIXES, limit_request_body(django_app, MAX_OAUTH_BODY_BYTES))
    apps_by_prefix["/upload/"] = browser_uploads
    if settings.MCP_ENABLED:
        http_app = StreamableHttpApp()
        apps_by_path["/mcp"] = _add_cors(limit_request_body(http_app))
        apps_by_path["/mcp/sse"] = _add_cors(limit_request_body(sse.open_stream))
        apps_by_path["/mcp/messages"] = _add_cors(limit_request_body(partial(sse.post_message, http_app)))
        actions_app = limit_request_body(_serve_action, format_error=lambda e: ToolResult.from_error(e).to_envelope())
        apps_by_prefix[ACTIONS_PREFIX] = _add_cors(actions_app)

    async def route_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "lifespan":
            await _handle_lifespan(receive, send)
        elif scope["type"] == "http":
            path = scope["path"].rstrip("/")
            prefix_matches = (app for prefix, app in apps_by_prefix.items() if path.startswith(prefix))
            app = apps_by_path.get(path) or next(prefix_matches, fallback or limited_app)
            await app(scope, receive, send)
        elif fallback:
            await fallback(scope, receive, send)

    return route_request


def _add_cors(app: ASGIApp) -> ASGIApp:
    if origins := settings.AUDINOTE_ALLOWED_ORIGINS:
        exposed_headers = ["WWW-Authenticate", "Retry-After"]
        return CORSMiddleware(app, origins, ["GET", "POST"], allow_headers=["*"], expose_headers=exposed_headers)
    return app


async def _handle_lifespan(receive: Receive, send: Send) -> None:
    await receive()
    await send({"type": "lifespan.startup.complete"})
    await receive()
    await asyncio.to_thread(flush_write_buffers)
    await send({"type": "lifespan.shutdown.complete"})


async def _serve_action(scope: Scope, receive: Receive, send: Send) -> None:
    """Run `ToolViewSet` on the gateway's threads, without Django's middleware, which only pages need."""
    name = scope["path"].removeprefix(ACTIONS_PREFIX).rstrip("/")
    body = await Request(scope, receive).body()

    def call_view() -> Response:
        response = _tool_view(ASGIRequest(scope, BytesIO(body)), tool_name=name).render()
        return Response(response.content, response.status_code, dict(response.headers))

    response = await run_in_thread(call_view, writes=is_write_tool(name))
    await response(scope, receive, send)
