"""ASGI applications for the upload endpoints. They authenticate the client before they read its large body."""

import asyncio
from functools import cache
from importlib import import_module
from io import BytesIO
from typing import IO, Any

from django.conf import settings
from django.contrib.auth import get_user
from django.core.handlers.asgi import ASGIHandler, ASGIRequest
from starlette.requests import ClientDisconnect, Request
from starlette.responses import JSONResponse
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from accounts.access import Access
from actions_api.uploads import views
from actions_api.uploads.multipart import FileValidator, SpoolUploadHandler, get_content_length, parse_multipart_form
from audinote_common.exceptions import ServiceError
from mcp_gateway.transports import middleware
from meetings.recordings.backends.base import require_speech_engine
from meetings.recordings.formats import MAX_RECORDING_BYTES, detect_recording_format
from meetings.transcripts.constants import MAX_FILE_BYTES

# An allowance for a form's boundaries, headers and text fields.
FORM_OVERHEAD_BYTES = 64_000
MAX_UPLOAD_BYTES = MAX_RECORDING_BYTES + FORM_OVERHEAD_BYTES
_FORM_SCOPE_KEY = "audinote.form"


class ParsedFormASGIHandler(ASGIHandler):
    """Django's ASGI handler, extended to accept an already parsed form in the scope."""

    def create_request(self, scope: Any, body_file: IO[bytes]) -> Any:
        request: Any
        request, error = super().create_request(scope, body_file)
        if request is not None and _FORM_SCOPE_KEY in scope:
            request._post, request._files = scope[_FORM_SCOPE_KEY]
        return request, error


async def _serve_form(django_app: ASGIApp, request: Request, send: Send, handler: SpoolUploadHandler) -> None:
    """Stream the form to the spool directory, call `django_app` with it, then delete the remaining spool files."""
    empty_body: list[Message] = [{"type": "http.request"}]

    async def receive() -> Message:
        return empty_body.pop() if empty_body else await asyncio.Future()

    try:
        form = await parse_multipart_form(request, handler)
        # `receive` reports no disconnect, so the view always finishes a fully received upload.
        await django_app({**request.scope, _FORM_SCOPE_KEY: form}, receive, send)
    finally:
        await asyncio.to_thread(handler.discard_files)


def _build_single_file_validator(request: Request) -> FileValidator:
    """Reject an upload at its first bytes if possible. With one file, Content-Length approximates the file's size."""
    require_engine_once = cache(require_speech_engine)

    def validate_file(head: bytes, size: int) -> None:
        if detect_recording_format(head):
            require_engine_once()
        elif max(size, get_content_length(request) - FORM_OVERHEAD_BYTES) > MAX_FILE_BYTES:
            message = f"`file` is not a recording, and a transcript is at most {MAX_FILE_BYTES // 10**6} MB."
            raise ServiceError("request_too_large", message, "file")

    return validate_file


def build_api_upload_app(django_app: ASGIApp, fallback: ASGIApp) -> ASGIApp:
    """Serve POSTs by API keys through `django_app`, a `ParsedFormASGIHandler`. Other methods go to `fallback`."""

    async def serve_request(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["method"] != "POST":
            return await fallback(scope, receive, send)
        access: Access | None = None
        try:
            middleware.validate_origin_and_host(Request(scope).headers)
            access = await middleware.run_request_check(views.authenticate_upload_key, scope)
            access.require_upload()
            limited_receive = middleware.limit_receive(scope, receive, MAX_UPLOAD_BYTES)
            request = Request({**scope, views.RATE_COUNTED_SCOPE_KEY: True}, limited_receive)
            await _serve_form(django_app, request, send, SpoolUploadHandler(_build_single_file_validator(request)))
        except ClientDisconnect:
            pass
        except ServiceError as error:
            views.record_outcome(access, views.UPLOAD_ACTION, error.code)
            await JSONResponse(error.to_json(), error.status, views.get_error_headers(error))(scope, receive, send)

    return serve_request


def _is_signed_in(scope: Scope) -> bool:
    request = ASGIRequest({**scope, "query_string": b""}, BytesIO())
    sessions = import_module(settings.SESSION_ENGINE)
    request.session = sessions.SessionStore(request.COOKIES.get(settings.SESSION_COOKIE_NAME))
    return get_user(request).is_authenticated


def build_browser_upload_app(django_app: ASGIApp, fallback: ASGIApp) -> ASGIApp:
    """Serve multipart POSTs by signed-in members through `django_app` and its middleware. Others go to `fallback`."""

    async def serve_upload(scope: Scope, receive: Receive, send: Send) -> None:
        request = Request(scope, receive)
        middleware.validate_origin_and_host(request.headers)
        if not await middleware.run_request_check(_is_signed_in, scope):
            raise ServiceError("forbidden", "You are signed out. Sign in, then upload again.")
        await _serve_form(django_app, request, send, SpoolUploadHandler())

    upload_app = middleware.limit_request_body(serve_upload, MAX_UPLOAD_BYTES)

    async def route_request(scope: Scope, receive: Receive, send: Send) -> None:
        is_multipart = Request(scope).headers.get("content-type", "").lower().startswith("multipart/form-data")
        await (upload_app if scope["method"] == "POST" and is_multipart else fallback)(scope, receive, send)

    return route_request
