"""`mount_endpoints` in front of a host project's own ASGI application."""

from httpx2 import ASGITransport, AsyncClient
from starlette.requests import Request
from starlette.responses import JSONResponse

from actions_api.asgi import mount_endpoints
from tests.support.clients import build_auth_headers
from tests.support.library import add_key


async def echo_body_size(scope, receive, send):
    await JSONResponse(len(await Request(scope, receive).body()))(scope, receive, send)


def test_host_paths_go_to_the_fallback_without_the_body_limit(portal, owner):
    headers, large_body = build_auth_headers(add_key(owner)), bytes(2**21)

    async def post_requests():
        transport = ASGITransport(mount_endpoints(echo_body_size))
        async with AsyncClient(transport=transport, base_url="http://localhost", headers=headers) as client:
            requests = [("/host/files", large_body), ("/mcp", large_body), ("/mcp/actions/list_meetings", b"")]
            return [await client.post(path, content=body) for path, body in requests]

    host, oversized, action = portal.call(post_requests)
    assert (host.json(), oversized.status_code) == (len(large_body), 413)
    assert action.json()["structuredContent"]["total"] == 0
