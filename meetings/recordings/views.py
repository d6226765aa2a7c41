"""Playback in the owner's browser session. An API key or an OAuth connection can't fetch a recording."""

import re

from django.contrib.auth.decorators import login_required
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe

from accounts.access import Access
from accounts.views.helpers import get_signed_in_member
from audinote_common.http import read_file_chunks, stream_chunks
from meetings.recordings.selectors import find_visible_recording
from meetings.text import sanitize_file_name

_RANGE = re.compile(r"bytes=(\d{0,18})-(\d{0,18})", re.ASCII | re.IGNORECASE)


def _parse_range(request: HttpRequest, size: int, etag: str) -> range | None:
    """Return the requested byte range, or None to send the whole file, as for multiple or malformed ranges."""
    match = _RANGE.fullmatch(request.headers.get("Range", "").strip())
    if not match or not any(match.groups()) or request.headers.get("If-Range", etag) != etag:
        return None
    first, last = match.groups()
    if not first:
        return range(max(0, size - int(last)), size)
    if last and int(last) < int(first):
        return None
    return range(int(first), min(int(last or size) + 1, size))


@require_safe
@login_required
def play_recording(request: HttpRequest, meeting_id: str) -> HttpResponseBase:
    recording = find_visible_recording(Access.for_owner(get_signed_in_member(request)), meeting_id)
    if recording is None or not recording.path.is_file():
        raise Http404
    size, etag = recording.size, f'"{recording.digest}"'
    requested_range = _parse_range(request, size, etag)
    if requested_range is not None and len(requested_range) == 0:
        return HttpResponse(status=416, headers={"Content-Range": f"bytes */{size}"})
    byte_range = requested_range or range(size)
    chunks = read_file_chunks(recording.path, byte_range.start, len(byte_range) if request.method == "GET" else 0)
    file_name = f"{sanitize_file_name(recording.meeting.title)}.{recording.extension}"
    response = StreamingHttpResponse(
        stream_chunks(chunks),
        status=206 if requested_range else 200,
        content_type=recording.content_type,
        headers={
            "Accept-Ranges": "bytes",
            "Content-Length": len(byte_range),
            "Content-Disposition": content_disposition_header(False, file_name),
            "Cross-Origin-Resource-Policy": "same-origin",
            "ETag": etag,
        },
    )
    if requested_range:
        response["Content-Range"] = f"bytes {requested_range[0]}-{requested_range[-1]}/{size}"
    return response
