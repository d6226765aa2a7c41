"""`POST /api/meetings` and `GET /api/meetings/{id}`, for API keys with upload permission."""

import logging
from collections.abc import Callable, Mapping
from functools import wraps
from typing import Any

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest, HttpResponse
from django.views.decorators.csrf import csrf_exempt
from django.views.decorators.http import require_POST, require_safe
from pydantic_core import to_json

from accounts.access import Access
from accounts.services.activity import record_activity
from actions_api.uploads.multipart import build_missing_file_error
from apikeys.constants import KEY_PREFIX
from apikeys.selectors import authenticate_key
from audinote_common.dates import parse_iso_datetime
from audinote_common.exceptions import ServiceError
from mcp_gateway.authentication import InvalidCredentialError, authenticate_secret, extract_secret
from mcp_gateway.dispatch import convert_exception
from mcp_gateway.transports.middleware import build_error_headers, validate_origin_and_host
from meetings.constants import Status
from meetings.library.imports.discovery import create_upload_source
from meetings.library.imports.metadata import ImportOptions
from meetings.library.imports.pipeline import import_files
from meetings.recordings.selectors import get_transcription_progress
from meetings.selectors.meetings import build_meeting_url, read_meeting

logger = logging.getLogger(__name__)

# The action names in a key's activity records.
UPLOAD_ACTION, PROGRESS_ACTION = "upload_meeting", "upload_progress"
# Set in the ASGI scope once the request has been counted against the rate limits, before its body is read.
RATE_COUNTED_SCOPE_KEY = "audinote.rate_counted"
_OPTION_FIELDS = ("title", "folder", "date", "language")
# The `Meeting` columns that a response includes.
_COLUMNS = ("title", "status", "recorded_at", "date_source", "language", "duration_ms", "turn_count", "speaker_count")

type StatusAndBody = tuple[int, dict[str, Any]]


def authenticate_upload_key(scope: Mapping[str, Any]) -> Access:
    """Authenticate an API key. OAuth tokens are valid only for MCP, and session cookies are ignored."""
    try:
        secret = extract_secret(scope["headers"])
    except ServiceError:
        secret = ""
    if not secret.startswith(KEY_PREFIX):
        raise ServiceError("unauthorized", "Send one API key, as `Authorization: Bearer KEY` or `X-API-Key: KEY`.")
    if RATE_COUNTED_SCOPE_KEY not in scope:
        return authenticate_secret(secret, scope["client"][0] if scope.get("client") else "")
    # The key may have been revoked or restricted while the file was being received.
    if (access := authenticate_key(secret)) is None:
        raise InvalidCredentialError
    return access


def get_error_headers(error: ServiceError) -> dict[str, str]:
    """Return the headers for `error`. The 401 challenge omits the OAuth metadata, since uploads accept only keys."""
    if error.code == "unauthorized":
        return {"Cache-Control": "no-store", "WWW-Authenticate": "Bearer"}
    return build_error_headers(error, host="", path="")


def record_outcome(access: Access | None, action: str, outcome: str, *meeting_ids: str) -> None:
    if access:
        record_activity(access, action, meeting_ids, outcome, immediate=action == UPLOAD_ACTION and outcome == "ok")
        log_level = logging.INFO if outcome == "ok" else logging.WARNING
        logger.log(log_level, "%s %s member=%d", action, outcome, access.actor_id)


def _require_upload_key(action: str) -> Callable[[Callable[..., StatusAndBody]], Callable[..., HttpResponse]]:
    """Decorate a view to authenticate the key, record `action`, and send the result or error as JSON."""

    def decorate_view(view: Callable[..., StatusAndBody]) -> Callable[..., HttpResponse]:
        @wraps(view)
        def handle_request(request: ASGIRequest, **arguments: str) -> HttpResponse:
            access, headers = None, {"Cache-Control": "no-store"}
            try:
                validate_origin_and_host(request.headers)
                access = authenticate_upload_key(request.scope)
                access.require_upload()
                status, body = view(request, access, **arguments)
                record_outcome(access, action, "ok", body["id"])
            except Exception as exception:
                error = convert_exception(exception, f"{action} failed")
                record_outcome(access, action, error.code)
                status, headers, body = error.status, get_error_headers(error), error.to_json()
            return HttpResponse(to_json(body), "application/json", status, headers=headers)

        return csrf_exempt(handle_request)

    return decorate_view


def _serialize_meeting(access: Access, meeting_id: str, fields: dict[str, Any]) -> dict[str, Any]:
    progress = get_transcription_progress(meeting_id, fields["status"])
    return {
        "id": meeting_id,
        "url": build_meeting_url(meeting_id),
        **fields,
        "recorded_at": fields["recorded_at"].astimezone(access.zone),
        "progress": progress.percent,
        "failure": progress.error,
    }


@require_POST
@_require_upload_key(UPLOAD_ACTION)
def upload_meeting(request: HttpRequest, access: Access) -> StatusAndBody:
    files = request.FILES.getlist("file")
    if not files:
        raise build_missing_file_error()
    unknown = (request.FILES.keys() - {"file"}) | (request.POST.keys() - _OPTION_FIELDS)
    if unknown:
        message = f"Unknown field {min(unknown)[:100]!r}. Send `file`, and optionally {', '.join(_OPTION_FIELDS)}."
        raise ServiceError("invalid_arguments", message)
    title, folder, date, language = (request.POST.get(name, "").strip() for name in _OPTION_FIELDS)
    options = ImportOptions(title, folder, date=parse_iso_datetime(date) if date else None, language=language)
    # If an invalid recording matches a meeting and updates its title or date, a failure follows the first report.
    report = import_files(access, [create_upload_source(file) for file in files], options)[-1]
    if report.error:
        raise report.error
    meeting = report.meeting
    assert meeting
    body = _serialize_meeting(access, meeting.pk, {name: getattr(meeting, name) for name in _COLUMNS})
    body |= {"outcome": report.outcome, "format": report.format, "warnings": report.notes}
    if report.outcome != "imported":
        return 200, body
    return (202, body | {"progress": 0}) if meeting.status == Status.PROCESSING else (201, body)


@require_safe
@_require_upload_key(PROGRESS_ACTION)
def show_upload_progress(request: HttpRequest, access: Access, meeting_id: str) -> StatusAndBody:
    fields = dict(read_meeting(access, meeting_id, *_COLUMNS))
    return 200, _serialize_meeting(access, fields.pop("id"), fields)
