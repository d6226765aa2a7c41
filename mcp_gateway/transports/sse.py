"""The legacy SSE transport: `GET /mcp/sse` opens a stream, and `POST /mcp/messages` sends it a message.

The process that receives a message handles it with the same stateless server as `/mcp`, and forwards the response
over the channel layer to the process that holds the stream.
"""

import asyncio
import logging
import uuid
from contextlib import suppress
from typing import Any

from channels.consumer import AsyncConsumer
from channels.exceptions import StopConsumer
from channels.layers import get_channel_layer
from django.core.cache import cache
from mcp_types import jsonrpc_message_adapter
from mcp_types.version import LATEST_HANDSHAKE_VERSION
from pydantic import ValidationError
from starlette.requests import Request
from starlette.responses import Response
from starlette.types import Message, Receive, Scope, Send

from accounts import rate_limits
from accounts.access import Access
from accounts.ids import compute_digest
from audinote_common.exceptions import ServiceError
from mcp_gateway.authentication import extract_secret, find_access_for_secret
from mcp_gateway.threads import run_in_thread
from mcp_gateway.transports.middleware import authenticate_request, build_405_response, run_request_check
from mcp_gateway.transports.streamable_http import StreamableHttpApp, parse_rpc_message

logger = logging.getLogger(__name__)

STREAM_TTL_SECONDS = 300
# Leaves time for the check itself, so that a stream closes within two seconds of revocation.
CREDENTIAL_CHECK_SECONDS = 1.5
KEEP_ALIVE_SECONDS = 15
MAX_PENDING_REQUESTS = 4
MAX_QUEUED_BYTES = 2**20
MAX_TOTAL_BYTES = 8 * 2**20

_STREAM_HEADERS = [
    (b"content-type", b"text/event-stream; charset=utf-8"),
    (b"cache-control", b"no-store"),
    # Disables nginx's response buffering.
    (b"x-accel-buffering", b"no"),
]
_MESSAGE_HEADERS = [
    (b"content-type", b"application/json"),
    (b"mcp-protocol-version", LATEST_HANDSHAKE_VERSION.encode()),
]


class SseSession:
    """The state of a stream in the shared cache: its credential, its channel and its count of pending requests."""

    def __init__(self, session_id: uuid.UUID) -> None:
        self.id = session_id
        self._key, self._counter_key = f"sse:{session_id}", f"sse:{session_id}:busy"

    def open(self, secret: str, channel: str) -> None:
        cache.set_many({self._key: (compute_digest(secret), channel), self._counter_key: 0}, STREAM_TTL_SECONDS)

    def close(self) -> None:
        cache.delete_many([self._key, self._counter_key])

    def acquire(self, secret: str, slot_count: int) -> str:
        """Take `slot_count` request slots (0 for a notification), and return the stream's channel name."""
        try:
            secret_digest, channel = cache.get(self._key)
            if secret_digest != compute_digest(secret):
                raise ServiceError("session_owner_mismatch", "Send the same credential that opened this stream.")
            pending_count = cache.incr(self._counter_key, slot_count)
        except TypeError, ValueError:
            message = "The stream has ended. Open another, and check a change's state before you repeat it."
            raise ServiceError("session_expired", message) from None
        if slot_count and pending_count > MAX_PENDING_REQUESTS:
            self.release()
            raise ServiceError("session_busy", f"{MAX_PENDING_REQUESTS} requests are pending. Wait for a response.")
        return str(channel)

    def release(self) -> None:
        with suppress(ValueError):
            cache.decr(self._counter_key)


class SseStreamConsumer(AsyncConsumer):  # type: ignore[misc]
    def __init__(self, secret: str) -> None:
        self.secret = secret
        self.session = SseSession(uuid.uuid4())
        self.events: asyncio.Queue[bytes] = asyncio.Queue()
        self.queued_bytes = self.total_bytes = 0
        self.tasks: list[asyncio.Task[None]] = []

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            with suppress(TimeoutError):
                async with asyncio.timeout(STREAM_TTL_SECONDS) as self.deadline:
                    await super().__call__(scope, receive, send)
        finally:
            for task in self.tasks:
                task.cancel()
            if self.tasks:
                with suppress(Exception):
                    await run_in_thread(self.session.close)
                # The final send would block forever if the client has stopped reading.
                with suppress(TimeoutError):
                    await asyncio.wait_for(send({"type": "http.response.body"}), 1)

    async def dispatch(self, message: dict[str, Any]) -> None:
        if message["type"] == "http.disconnect":
            raise StopConsumer
        if message["type"] == "answer":
            self._enqueue_event(b"event: message\ndata: " + message["body"] + b"\n\n")
        elif not self.tasks:  # The first `http.request` message starts the stream.
            await run_in_thread(self.session.open, self.secret, self.channel_name)
            await self.send({"type": "http.response.start", "status": 200, "headers": _STREAM_HEADERS})
            self._enqueue_event(f"event: endpoint\ndata: /mcp/messages?sessionId={self.session.id}\n\n".encode())
            self.tasks = [asyncio.create_task(self._send_events()), asyncio.create_task(self._watch_credential())]

    def _enqueue_event(self, event: bytes) -> None:
        self.queued_bytes += len(event)
        self.total_bytes += len(event)
        if self.queued_bytes > MAX_QUEUED_BYTES or self.total_bytes > MAX_TOTAL_BYTES:
            raise StopConsumer
        self.events.put_nowait(event)

    async def _send_events(self) -> None:
        while True:
            try:
                async with asyncio.timeout(KEEP_ALIVE_SECONDS):
                    event = await self.events.get()
                self.queued_bytes -= len(event)
            except TimeoutError:
                event = b": waiting\n\n"
            await self.send({"type": "http.response.body", "body": event, "more_body": True})

    async def _watch_credential(self) -> None:
        while True:
            await asyncio.sleep(CREDENTIAL_CHECK_SECONDS)
            # The stream may stay open during an outage, because each message is authenticated separately.
            with suppress(Exception):
                if await run_in_thread(find_access_for_secret, self.secret) is None:
                    self.deadline.reschedule(0)
                    return


async def open_stream(scope: Scope, receive: Receive, send: Send) -> None:
    access = await authenticate_request(Request(scope))
    if scope["method"] != "GET":
        await build_405_response("GET")(scope, receive, send)
        return
    await run_request_check(rate_limits.enforce_rate_limit, "sse", access.actor_id)
    await SseStreamConsumer(extract_secret(scope["headers"]))(scope, receive, send)


def _parse_session(request: Request) -> SseSession:
    try:
        return SseSession(uuid.UUID(request.query_params.get("sessionId", "")))
    except ValueError:
        raise ServiceError("invalid_arguments", "POST to the URL in the `endpoint` event.", "sessionId") from None


def _is_rpc_request(body: bytes) -> bool:
    """Validate `body` before the 202, since only a request, which has an id, can receive an error after it."""
    message = parse_rpc_message(body)
    try:
        parsed = jsonrpc_message_adapter.validate_python(message)
    except ValidationError:
        raise ServiceError("invalid_arguments", "The body is not a JSON-RPC message.") from None
    return hasattr(parsed, "method") and hasattr(parsed, "id")


async def post_message(app: StreamableHttpApp, scope: Scope, receive: Receive, send: Send) -> None:
    """Accept a message with 202. If it is a request, handle it with `app` and forward the response to the stream."""
    request = Request(scope, receive)
    access = await authenticate_request(request)
    if request.method != "POST":
        await build_405_response("POST")(scope, receive, send)
        return
    session, body = _parse_session(request), await request.body()
    is_request = _is_rpc_request(body)
    channel = await run_request_check(session.acquire, extract_secret(scope["headers"]), 1 if is_request else 0)
    await Response(None, 202, {"Cache-Control": "no-store"})(scope, receive, send)
    if is_request:
        try:
            response = await _respond(app, access, scope, body, session)
            await get_channel_layer().send(channel, {"type": "answer", "body": response})
        except Exception:
            logger.exception("A response could not be forwarded to its SSE stream")


async def _respond(app: StreamableHttpApp, access: Access, scope: Scope, body: bytes, session: SseSession) -> bytes:
    chunks: list[bytes] = []

    async def collect_body(message: Message) -> None:
        chunks.append(message.get("body", b""))

    try:
        # The POST has ended, so `receive` is a future that never completes.
        await app.serve(access, {**scope, "headers": _MESSAGE_HEADERS}, body, asyncio.Future, collect_body)
    finally:
        # Release before the response is sent, so that the client's next request finds a free slot.
        await run_in_thread(session.release)
    return b"".join(chunks)
