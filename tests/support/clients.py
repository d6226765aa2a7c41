"""HTTP and MCP clients for calling the test server."""

import json
import sys
from contextlib import asynccontextmanager, contextmanager
from functools import cache, partial
from pathlib import Path

import httpx2
from mcp import Client, StdioServerParameters
from mcp.client.sse import sse_client
from mcp.client.stdio import stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp_types import CallToolResult
from pydantic import TypeAdapter

from mcp_gateway.tools import TOOLS

CLIENT_MODES = {"2025-11-25": "legacy", "2026-07-28": "auto"}
BRIDGE_EXECUTABLE = Path(sys.executable).with_name("audinote-mcp")
_get_type_adapter = cache(TypeAdapter)


def build_auth_headers(secret):
    return {"Authorization": f"Bearer {secret}"}


def create_http_client(**options):
    # The tests use plain HTTP on loopback, and loading CA certificates dominates the cost of creating a client.
    return httpx2.Client(verify=False, timeout=60, **options)


def _create_async_client(headers=None, timeout=60, auth=None):
    return httpx2.AsyncClient(headers=headers, verify=False, timeout=timeout)


http = create_http_client(limits=httpx2.Limits(max_keepalive_connections=0))


def post_rpc(url, secret, method="ping", params=None, *, headers=None):
    """Send one JSON-RPC request without the MCP SDK, so that the test can inspect the status and headers."""
    message = {"jsonrpc": "2.0", "id": 7, "method": method, "params": params or {}}
    auth_headers = build_auth_headers(secret) if secret else {}
    return http.post(f"{url}/mcp", json=message, headers=auth_headers | (headers or {}))


def post_tool_call(url, secret, name, /, **arguments):
    return post_rpc(url, secret, "tools/call", {"name": name, "arguments": arguments})


class ToolClient:
    """A synchronous wrapper of the MCP SDK's client. Unknown attributes are forwarded to it."""

    def __init__(self, portal, client):
        self.portal, self.client = portal, client

    @classmethod
    @contextmanager
    def connect(cls, portal, url, secret, version="2025-11-25", transport="http"):
        if transport == "actions":
            yield RestToolClient(url, secret)
            return

        @asynccontextmanager
        async def open_client():
            headers = build_auth_headers(secret)
            async with _create_async_client(headers=headers) as session:
                if transport == "sse":
                    server = sse_client(f"{url}/mcp/sse", headers, httpx_client_factory=_create_async_client)
                elif transport == "stdio":
                    environment = {"AUDINOTE_MCP_URL": f"{url}/mcp", "AUDINOTE_MCP_API_KEY": secret}
                    server = stdio_client(
                        StdioServerParameters(command=str(BRIDGE_EXECUTABLE), env=environment), sys.__stderr__
                    )
                else:
                    server = streamable_http_client(f"{url}/mcp", http_client=session)
                async with Client(server, mode=CLIENT_MODES[version], validate_tool_results=False) as client:
                    yield client

        with portal.wrap_async_context_manager(open_client()) as client:
            yield cls(portal, client)

    def __getattr__(self, method):
        return lambda *args, **kwargs: self.portal.call(partial(getattr(self.client, method), *args, **kwargs))

    def try_call(self, tool, /, **arguments):
        """Return the result or `{"error": ...}`, after checking its size and its conformance to the tool's schema."""
        result = self.call_tool(tool, arguments)
        (content,) = result.content
        assert json.loads(content.text) == result.structured_content
        assert len(content.text.encode()) <= 256 * 1024
        assert result.is_error == ("error" in result.structured_content)
        if not result.is_error:
            validated = _get_type_adapter(TOOLS[tool].result).validate_json(content.text, strict=True)
            assert validated == result.structured_content
        return result.structured_content

    def call(self, tool, /, **arguments):
        """Return the result, and assert that the call succeeded."""
        result = self.try_call(tool, **arguments)
        assert "error" not in result
        return result

    def get_error(self, tool, /, **arguments):
        return self.try_call(tool, **arguments)["error"]

    def get_outcome(self, tool, /, **arguments):
        """Return the error code, or "ok"."""
        return self.try_call(tool, **arguments).get("error", {}).get("code", "ok")

    def iter_pages(self, tool, /, **arguments):
        cursor = None
        while True:
            page = self.call(tool, **arguments, cursor=cursor)
            yield page
            if not (cursor := page.get("next_cursor") or page.get("nextCursor")):
                return


class RestToolClient(ToolClient):
    """The same interface, over the REST API."""

    def __init__(self, url, secret):
        self.url, self.secret = url, secret

    def call_tool(self, name, arguments):
        response = http.post(f"{self.url}/mcp/actions/{name}", json=arguments, headers=build_auth_headers(self.secret))
        assert response.is_error == response.json()["isError"]
        return CallToolResult.model_validate(response.json())


def build_tool_call(name, /, id=1, **arguments):
    return {"jsonrpc": "2.0", "id": id, "method": "tools/call", "params": {"name": name, "arguments": arguments}}


class SseStream:
    """A client of the SSE transport that exposes the raw responses and messages."""

    def __init__(self, url, secret, client=http):
        self.url, self.secret, self.client = url, secret, client
        self.response = client.send(
            client.build_request("GET", f"{url}/mcp/sse", headers=build_auth_headers(secret)), stream=True
        )
        assert self.response.status_code == 200
        self.data = (line.removeprefix("data: ") for line in self.response.iter_lines() if line.startswith("data: "))
        self.endpoint = next(self.data)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.close()

    def close(self):
        self.response.close()

    def post(self, message, *, secret=None, url=None):
        secret = self.secret if secret is None else secret
        headers = build_auth_headers(secret) if secret else {}
        return self.client.post((url or self.url) + self.endpoint, json=message, headers=headers)

    def read_message(self):
        """Return the next message, or None if the stream has ended."""
        return json.loads(next(self.data, "null"))

    def call(self, name, *, url=None, **arguments):
        assert self.post(build_tool_call(name, **arguments), url=url).status_code == 202
        return self.read_message()["result"]["structuredContent"]
