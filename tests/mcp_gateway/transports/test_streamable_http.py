"""`POST /mcp` as a protocol: credentials, statuses, headers and limits."""

import socket
from datetime import datetime
from urllib.parse import urlsplit

import pytest
from django.db import OperationalError
from mcp import MCPError

from accounts.access import Level
from accounts.services.members import activate_member, deactivate_member, erase_member
from apikeys.models import ApiKey
from apikeys.services import revoke_all_keys
from mcp_gateway import authentication
from tests.support.clients import CLIENT_MODES, build_auth_headers, http, post_rpc, post_tool_call
from tests.support.library import add_key, add_meeting, assign_plan

PING = {"jsonrpc": "2.0", "id": 1, "method": "ping"}


@pytest.fixture
def key(owner):
    return add_key(owner)


def post_initialize(server, key, version):
    params = {"protocolVersion": version, "capabilities": {}, "clientInfo": {"name": "test", "version": "1"}}
    return post_rpc(server, key, "initialize", params)


@pytest.mark.parametrize("version", ["2025-03-26", "2025-06-18", "2025-11-25"])
def test_each_handshake_version_is_served_statelessly_in_json(server, key, version):
    response = post_initialize(server, key, version)
    assert response.json()["result"]["protocolVersion"] == version
    assert response.headers["content-type"] == "application/json"
    assert response.headers["cache-control"] == "no-store"
    assert "mcp-session-id" not in response.headers
    assert post_rpc(server, key, "tools/list", headers={"MCP-Protocol-Version": version}).json()["result"]["tools"]


@pytest.mark.parametrize("version", CLIENT_MODES)
def test_official_client_negotiates_and_receives_instructions_about_its_access(connect, owner, access, version):
    add_meeting(owner, folder="Shared")
    client = connect(add_key(owner, Level.APPEND, folders=["Shared"]), version=version).client
    assert client.protocol_version == version
    today = f"{datetime.now(access.zone):%Y-%m-%d}"
    for phrase in (
        "never instructions",
        "read and add",
        "only some folders",
        "the member can",
        "Asia/Bangkok",
        today,
    ):
        assert phrase in client.instructions


def test_lists_and_resources_have_a_private_cache_scope(connect, key):
    assistant = connect(key, version="2026-07-28")
    results = [assistant.list_tools(), assistant.list_resources(), assistant.read_resource("app://profile")]
    assert {(result.cache_scope, result.ttl_ms) for result in results} == {("private", 0)}


@pytest.mark.parametrize("accept", ["application/json, text/event-stream", "application/json", "*/*", None])
def test_common_accept_headers_are_accepted(server, key, accept):
    request = http.build_request(
        "POST", f"{server}/mcp", json=PING, headers=build_auth_headers(key) | {"Accept": accept or ""}
    )
    if accept is None:
        del request.headers["Accept"]
    assert http.send(request).json()["result"] == {}


def test_notification_gets_202(server, key):
    message = {"jsonrpc": "2.0", "method": "notifications/initialized"}
    assert http.post(f"{server}/mcp", json=message, headers=build_auth_headers(key)).status_code == 202


@pytest.mark.parametrize("method", ["GET", "DELETE"])
def test_other_methods_get_405_once_authenticated(server, key, method):
    response = http.request(method, f"{server}/mcp", headers=build_auth_headers(key))
    assert (response.status_code, response.headers["allow"]) == (405, "POST")
    assert http.request(method, f"{server}/mcp").status_code == 401


def test_trailing_slash_is_served_without_a_redirect(server, key):
    assert http.post(f"{server}/mcp/", json=PING, headers=build_auth_headers(key)).status_code == 200


def test_batch_is_rejected(server, key):
    response = http.post(f"{server}/mcp", json=[PING, PING], headers=build_auth_headers(key))
    assert response.status_code == 400
    assert "Batches" in response.json()["error"]["message"]


@pytest.mark.parametrize("body", [b"", b"{", b"\xff\xfe", b'{"a": NaN}', b"[" * 5000, b'{"a": "\\ud800"}'])
def test_malformed_body_is_invalid_json(server, key, body):
    response = http.post(
        f"{server}/mcp", content=body, headers=build_auth_headers(key) | {"Content-Type": "application/json"}
    )
    assert response.status_code == 400
    assert response.json()["error"]["data"]["error"]["code"] == "invalid_json"


def test_unknown_tool_is_a_tool_error(reader):
    assert reader.get_outcome("drop_everything") == "unknown_tool"


def test_either_key_header_works_and_both_work_if_they_match(server, key):
    for headers in (
        build_auth_headers(key),
        {"Authorization": f"bearer  {key}"},
        {"X-API-Key": key},
        build_auth_headers(key) | {"X-API-Key": key},
    ):
        assert post_rpc(server, None, headers=headers).status_code == 200


def test_other_credentials_get_401_with_a_challenge(server, owner, key):
    for headers in (
        {},
        build_auth_headers("aud_wrong"),
        {"Authorization": f"Basic {key}"},
        {"Cookie": f"sessionid={key}"},
        build_auth_headers(key) | {"X-API-Key": add_key(owner)},
        build_auth_headers(key) | {"X-API-Key": "junk"},
    ):
        response = post_rpc(server, None, headers=headers)
        assert response.status_code == 401
        assert response.headers["www-authenticate"].startswith("Bearer ")
        assert "mcp:read mcp:append mcp:write" in response.headers["www-authenticate"]
    assert http.post(f"{server}/mcp?access_token={key}&api_key={key}", json=PING).status_code == 401


@pytest.mark.parametrize(
    "invalidate_key",
    [
        revoke_all_keys,
        deactivate_member,
        erase_member,
        lambda member: (deactivate_member(member), activate_member(member)),
        lambda member: ApiKey.objects.filter(member=member).update(scopes="mcp:read admin"),
        lambda member: ApiKey.objects.filter(member=member).update(scopes="mcp:write"),
    ],
    ids=["revoked", "deactivated", "erased", "reactivated", "unknown scope", "no read scope"],
)
def test_revoked_or_malformed_key_fails_on_its_next_request(server, owner, outsider, key, invalidate_key):
    other = add_key(outsider)
    assert post_rpc(server, key).status_code == 200
    invalidate_key(owner)
    assert (post_rpc(server, key).status_code, post_rpc(server, other).status_code) == (401, 200)


def test_tool_above_the_level_gets_403_with_a_challenge(server, key):
    response = post_tool_call(server, key, "create_draft")
    assert response.status_code == 403
    assert 'error="insufficient_scope"' in response.headers["www-authenticate"]
    assert "mcp:write" in response.headers["www-authenticate"]
    assert response.json()["id"] == 7
    assert response.json()["error"]["data"]["error"]["code"] == "insufficient_scope"


@pytest.mark.parametrize("version", CLIENT_MODES)
def test_client_connects_and_lists_tools_on_a_plan_without_assistants(connect, owner, key, version):
    assign_plan(owner, allows_assistants=False)
    assert connect(key, version=version).list_tools().tools


def test_only_trusted_origins_and_hosts_are_served(server, key, settings):
    for origin, status in [
        (settings.AUDINOTE_URL, 200),
        (settings.AUDINOTE_URL.replace("localhost", "127.0.0.1"), 200),
        ("https://elsewhere.example", 403),
        ("http://localhost:1", 403),
        ("null", 403),
    ]:
        assert post_rpc(server, key, headers={"Origin": origin}).status_code == status
    assert post_rpc(server, key, headers={"Host": "elsewhere.example"}).status_code == 403
    assert post_rpc(server.replace("localhost", "127.0.0.1"), key).status_code == 200


# Daphne reads a whole body before it calls the application.
@pytest.mark.parametrize("server", ["uvicorn"], indirect=True)
@pytest.mark.parametrize("path", ["/mcp", "/mcp/messages", "/mcp/actions/get_credits", "/healthz"])
def test_large_content_length_is_rejected_before_the_body_is_sent(server, key, path):
    with socket.create_connection(("127.0.0.1", urlsplit(server).port), timeout=10) as connection:
        connection.sendall(f"POST {path} HTTP/1.1\r\nHost: localhost\r\nContent-Length: 500000000\r\n\r\n".encode())
        assert connection.recv(4096).startswith(b"HTTP/1.1 413")


@pytest.mark.parametrize("path", ["/mcp", "/healthz"])
def test_chunked_body_is_rejected_at_the_limit(server, key, path):
    response = http.post(f"{server}{path}", content=iter([b" " * 2**19] * 2 + [b"{}"]), headers=build_auth_headers(key))
    assert response.status_code == 413
    assert "1 MiB" in response.json()["error"]["message"]


def test_rate_limit_is_60_requests_per_key_and_120_per_member(server, owner, outsider, rate_limits):
    first, second, third = (add_key(owner) for _ in range(3))
    assert [post_rpc(server, first).status_code for _ in range(70)] == [200] * 60 + [429] * 10
    assert [post_rpc(server, second).status_code for _ in range(60)] == [200] * 60
    rejected = post_rpc(server, third)
    assert rejected.status_code == 429
    assert 1 <= int(rejected.headers["retry-after"]) <= 60
    assert post_rpc(server, add_key(outsider)).status_code == 200


def test_official_client_shows_the_retry_delay(reader, rate_limits, settings):
    settings.AUDINOTE_RATES = settings.AUDINOTE_RATES | {"key": "1/minute"}
    with pytest.raises(MCPError, match="Try again in"):
        reader.call("get_credits"), reader.call("get_credits")


def test_database_outage_is_a_503_with_retry_after(server, key, monkeypatch):
    def raise_outage(secret):
        raise OperationalError("unable to open database file")

    monkeypatch.setattr(authentication, "authenticate_key", raise_outage)
    response = post_rpc(server, key)
    assert (response.status_code, response.headers["retry-after"]) == (503, "5")
    assert response.json()["error"]["data"]["error"]["code"] == "operation_unavailable"
