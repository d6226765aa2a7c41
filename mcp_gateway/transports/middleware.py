"""Checks that every HTTP request to the gateway passes (origin, credential, body size), and HTTP error responses."""

from collections.abc import Callable, Mapping
from typing import Any

from django.conf import settings
from django.http.request import split_domain_port, validate_host
from pydantic_core import from_json
from starlette.datastructures import Headers
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from accounts.access import Access
from accounts.rate_limits import RateLimitError
from audinote_common.exceptions import ServiceError
from mcp_gateway.authentication import authenticate_secret, build_bearer_challenge, extract_secret
from mcp_gateway.dispatch import convert_exception
from mcp_gateway.threads import run_in_thread

MAX_BODY_BYTES = 1024 * 1024
_RETRY_SECONDS_BY_STATUS = {429: 1, 503: 5}
_BYTES_PER_UNIT = {"GB": 10**9, "MiB": 2**20, "KiB": 2**10}


def build_error_headers(error: ServiceError, host: str, path: str) -> dict[str, str]:
    headers = {"Cache-Control": "no-store"}
    if error.code in ("unauthorized", "insufficient_scope"):
        headers["WWW-Authenticate"] = build_bearer_challenge(error, host, path)
    elif seconds := _RETRY_SECONDS_BY_STATUS.get(error.status):
        headers["Retry-After"] = str(error.retry_after if isinstance(error, RateLimitError) else seconds)
    return headers


def build_error_response(error: ServiceError, request: Request, body: object) -> JSONResponse:
    headers = build_error_headers(error, request.headers.get("host", ""), request.scope["path"])
    return JSONResponse(body, error.status, headers)


def build_405_response(allowed_method: str) -> Response:
    return Response(None, 405, {"Allow": allowed_method, "Cache-Control": "no-store"})


def validate_origin_and_host(headers: Mapping[str, str]) -> None:
    """Reject cross-origin requests and DNS rebinding."""
    origin = headers.get("origin")
    if origin is not None and origin not in settings.AUDINOTE_TRUSTED_ORIGINS:
        raise ServiceError("forbidden", f"Origin {origin[:100]!r} is not in the server's AUDINOTE_ALLOWED_ORIGINS.")
    host, _ = split_domain_port(headers.get("host", ""))
    if not validate_host(host, settings.ALLOWED_HOSTS):
        raise ServiceError("forbidden", f"Host {host[:100]!r} is not this server's. The operator can set AUDINOTE_URL.")


async def run_request_check[*Ts, T](function: Callable[[*Ts], T], *args: *Ts) -> T:
    """Run `function` in a thread. Convert an unexpected error, such as an outage, to `operation_unavailable`."""
    try:
        return await run_in_thread(function, *args)
    except Exception as exception:
        raise convert_exception(exception, "A request could not be checked") from None


async def authenticate_request(request: Request) -> Access:
    validate_origin_and_host(request.headers)
    client_address = request.client.host if request.client else ""
    return await run_request_check(authenticate_secret, extract_secret(request.scope["headers"]), client_address)


def parse_json_body(body: bytes) -> Any:
    try:
        return from_json(body, allow_inf_nan=False)
    except ValueError:
        raise ServiceError("invalid_json", "The body is not valid JSON.") from None


def _build_body_too_large_error(max_bytes: int) -> ServiceError:
    unit, unit_bytes = next((unit, size) for unit, size in _BYTES_PER_UNIT.items() if max_bytes >= size)
    return ServiceError("request_too_large", f"The request body is over the limit of {max_bytes // unit_bytes} {unit}.")


def limit_receive(scope: Scope, receive: Receive, max_bytes: int) -> Receive:
    """Wrap `receive` to raise once the body exceeds `max_bytes`. Raise immediately if Content-Length does."""
    if int(Headers(scope=scope).get("content-length") or 0) > max_bytes:
        raise _build_body_too_large_error(max_bytes)
    received_bytes = 0

    async def receive_limited() -> Message:
        nonlocal received_bytes
        message = await receive()
        received_bytes += len(message.get("body", b""))
        if received_bytes > max_bytes:
            raise _build_body_too_large_error(max_bytes)
        return message

    return receive_limited


def limit_request_body(
    app: ASGIApp, max_bytes: int = MAX_BODY_BYTES, format_error: Callable[[ServiceError], object] = ServiceError.to_json
) -> ASGIApp:
    """Limit the body before `app` buffers it, and send any `ServiceError` from `app` as a JSON response."""

    async def serve_limited(scope: Scope, receive: Receive, send: Send) -> None:
        try:
            await app(scope, limit_receive(scope, receive, max_bytes), send)
        except ServiceError as error:
            await build_error_response(error, Request(scope), format_error(error))(scope, receive, send)
        except ClientDisconnect:
            pass

    return serve_limited
