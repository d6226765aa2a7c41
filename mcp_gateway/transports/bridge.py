"""The stdio bridge: an MCP server on stdio that forwards each request to an Audinote server over HTTP."""

import json
from typing import Any

import httpx2
import mcp_types as types
from mcp import Client, MCPError
from mcp.client.streamable_http import streamable_http_client
from mcp.server.lowlevel import Server
from mcp.server.stdio import stdio_server

_NO_RESPONSE_ERROR = {
    "code": "operation_unavailable",
    "message": "Audinote didn't respond. Retry a read shortly; before repeating a change, check its state.",
}


async def _find_connection_error(http_client: httpx2.AsyncClient, url: str) -> str | None:
    """Ping `url` and describe any failure. An HTTP status is more informative than a failed handshake."""
    try:
        response = await http_client.post(url, json={"jsonrpc": "2.0", "id": 0, "method": "ping"}, timeout=15)
    except httpx2.HTTPError as error:
        cause = str(error) or type(error).__name__
        return f"Can't connect to {url} ({cause}). Start Audinote, or correct AUDINOTE_MCP_URL."
    status = response.status_code
    if status == 401:
        return f"{url} rejected the credential: it is unknown, expired or revoked. Create a new key."
    if "jsonrpc" not in response.text[:200]:
        return f"{url} is not an MCP endpoint (HTTP {status}). Check AUDINOTE_MCP_URL and MCP_ENABLED."
    return None if status == 200 else f"{url} returned HTTP {status}: {response.json()['error']['message']}"


def _build_proxy_server(upstream: Client) -> Server[Any]:
    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        try:
            return await upstream.call_tool(params.name, params.arguments)
        except MCPError as error:
            # stdio has no status codes, so an HTTP error such as `insufficient_scope` becomes a tool error.
            has_details = isinstance(error.data, dict) and "error" in error.data
            failure = error.data if has_details else {"error": _NO_RESPONSE_ERROR}
        text = types.TextContent(text=json.dumps(failure, ensure_ascii=False, separators=(",", ":")))
        return types.CallToolResult(content=[text], structured_content=failure, is_error=True)

    server: Server[Any] = Server(
        "audinote",
        title="Audinote",
        version=upstream.server_info.version if upstream.server_info else "",
        instructions=upstream.instructions,
        on_call_tool=call_tool,
        on_list_tools=lambda context, params: upstream.list_tools(),
        on_list_resources=lambda context, params: upstream.list_resources(),
        on_list_resource_templates=lambda context, params: upstream.list_resource_templates(),
        on_read_resource=lambda context, params: upstream.read_resource(params.uri),
        on_list_prompts=lambda context, params: upstream.list_prompts(),
        on_get_prompt=lambda context, params: upstream.get_prompt(params.name, params.arguments),
    )
    # Removes the SDK's tracing middleware, whose spans could contain request content.
    server.middleware = []
    return server


async def run_bridge(url: str, secret: str) -> str | None:
    """Forward messages until stdin closes. Return an error message if the connection fails at start-up."""
    async with httpx2.AsyncClient(headers={"Authorization": f"Bearer {secret}"}, timeout=120) as http_client:
        if message := await _find_connection_error(http_client, url):
            return message
        transport = streamable_http_client(url, http_client=http_client, keep_open_on_network_error=True)
        async with Client(transport, mode="legacy", cache=None, validate_tool_results=False) as upstream:
            server = _build_proxy_server(upstream)
            async with stdio_server() as (read_stream, write_stream):
                await server.run(read_stream, write_stream, server.create_initialization_options())
    return None
