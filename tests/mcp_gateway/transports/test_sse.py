"""The legacy SSE transport, tested with raw HTTP requests."""

import json
import socket
import threading
import time
import uuid
from contextlib import ExitStack
from urllib.parse import urlsplit

import pytest

from accounts import credits
from apikeys.services import revoke_all_keys
from benchmarks.installation import wait_until
from mcp_gateway.transports import sse
from tests.support.clients import SseStream, build_auth_headers, build_tool_call, http
from tests.support.library import add_key, add_meeting


@pytest.fixture
def key(owner):
    return add_key(owner)


@pytest.fixture
def stream(server, key):
    with SseStream(server, key) as stream:
        yield stream


def get_status_and_code(response):
    return response.status_code, response.json()["error"]["code"]


def test_stream_sends_a_relative_endpoint_and_then_responses(stream):
    path, _, session_id = stream.endpoint.partition("?sessionId=")
    assert (path, uuid.UUID(session_id).version) == ("/mcp/messages", 4)
    assert stream.response.headers["content-type"].startswith("text/event-stream")
    assert stream.response.headers["cache-control"] == "no-store"
    assert stream.post({"jsonrpc": "2.0", "method": "notifications/initialized"}).status_code == 202
    assert stream.post(build_tool_call("get_credits", id="a")).status_code == 202
    message = stream.read_message()
    assert (message["id"], message["result"]["isError"]) == ("a", False)


def test_opening_requires_a_header_credential_and_a_trusted_origin(server, key):
    assert http.get(f"{server}/mcp/sse?access_token={key}").status_code == 401
    assert (
        http.get(f"{server}/mcp/sse", headers=build_auth_headers(key) | {"Origin": "https://a.example"}).status_code
        == 403
    )
    assert http.post(f"{server}/mcp/sse", headers=build_auth_headers(key)).headers["allow"] == "GET"


def test_message_requires_the_credential_that_opened_the_stream(stream, owner, outsider):
    message = build_tool_call("get_credits")
    assert stream.post(message, secret="").status_code == 401
    for other in (add_key(owner), add_key(outsider)):
        assert get_status_and_code(stream.post(message, secret=other)) == (403, "session_owner_mismatch")


def test_invalid_message_is_rejected_and_the_stream_stays_open(server, stream, key):
    for body, expected in [
        (b"{", (400, "invalid_json")),
        (b"[]", (400, "invalid_arguments")),
        (b'{"id": 1}', (400, "invalid_arguments")),
        (iter([b" " * 2**20, b"{}"]), (413, "request_too_large")),
    ]:
        assert (
            get_status_and_code(http.post(server + stream.endpoint, content=body, headers=build_auth_headers(key)))
            == expected
        )
    for query, expected in [("", (400, "invalid_arguments")), (uuid.uuid4(), (404, "session_expired"))]:
        response = http.post(
            f"{server}/mcp/messages?sessionId={query}", json=build_tool_call("x"), headers=build_auth_headers(key)
        )
        assert get_status_and_code(response) == expected
    assert "error" not in stream.call("get_credits")


def test_revocation_rejects_the_next_message_and_closes_the_stream(server, key, owner, monkeypatch):
    assert sse.CREDENTIAL_CHECK_SECONDS < 2
    monkeypatch.setattr(sse, "CREDENTIAL_CHECK_SECONDS", 0.05)
    with SseStream(server, key) as stream:
        revoke_all_keys(owner)
        assert stream.post(build_tool_call("get_credits")).status_code == 401
        assert stream.read_message() is None


def test_stream_expires_after_its_ttl_and_cannot_be_resumed(server, key, monkeypatch):
    assert sse.STREAM_TTL_SECONDS == 300
    monkeypatch.setattr(sse, "STREAM_TTL_SECONDS", 1)
    with SseStream(server, key) as stream:
        assert stream.read_message() is None
        assert get_status_and_code(stream.post(build_tool_call("get_credits"))) == (404, "session_expired")


def test_disconnect_ends_the_session(stream):
    stream.close()
    assert wait_until(lambda: stream.post(build_tool_call("get_credits")).status_code == 404)


def test_member_can_open_five_streams_per_minute(server, key, owner, rate_limits):
    with ExitStack() as streams:
        for _ in range(5):
            streams.enter_context(SseStream(server, key))
        rejected = http.get(f"{server}/mcp/sse", headers=build_auth_headers(add_key(owner)))
    assert get_status_and_code(rejected) == (429, "rate_limited")
    assert int(rejected.headers["retry-after"]) > 0


def test_fifth_pending_request_is_rejected(stream, monkeypatch):
    release = threading.Event()
    monkeypatch.setattr(credits, "get_balance", lambda member_id: release.wait(30) and None)
    responses = [stream.post(build_tool_call("get_credits", id=index)) for index in range(5)]
    release.set()
    assert [response.status_code for response in responses[:4]] == [202] * 4
    assert (get_status_and_code(responses[4]), responses[4].headers["retry-after"]) == ((429, "session_busy"), "1")
    assert {stream.read_message()["id"] for _ in range(4)} == {0, 1, 2, 3}
    assert "error" not in stream.call("get_credits")


@pytest.fixture
def large_call(owner):
    """A tool call whose response is about 400 kB."""
    meeting = add_meeting(owner, lines=[("Kai", "word " * 3999 + "end")] * 10)
    return build_tool_call("export_meeting", meeting_id=meeting.pk, format="txt")


def test_stream_closes_after_eight_mebibytes(stream, large_call):
    sizes = []
    while stream.post(large_call) and (message := stream.read_message()):
        sizes.append(len(json.dumps(message, separators=(",", ":"))))
    assert sum(sizes) <= 8 * 2**20 < sum(sizes) + sizes[0]


# Daphne buffers without limit for a client that doesn't read.
@pytest.mark.parametrize("server", ["uvicorn"], indirect=True)
def test_stream_closes_when_the_client_stops_reading(server, key, large_call, monkeypatch):
    monkeypatch.setattr(sse, "MAX_TOTAL_BYTES", 2**40)
    with socket.create_connection(("127.0.0.1", urlsplit(server).port), timeout=30) as connection:
        connection.sendall(f"GET /mcp/sse HTTP/1.1\r\nHost: localhost\r\nX-API-Key: {key}\r\n\r\n".encode())
        endpoint = next(line for line in connection.makefile() if line.startswith("data: "))[6:].strip()
        for _ in range(500):
            if (
                status := http.post(server + endpoint, json=large_call, headers=build_auth_headers(key)).status_code
            ) == 404:
                break
            time.sleep(0.01)
    assert status == 404
