"""The meeting page, the fragments that htmx loads into it, and the meeting's downloads."""

import json
from functools import wraps
from typing import TYPE_CHECKING, Any, cast

from django.core.paginator import Paginator
from django.http import Http404, HttpRequest, HttpResponse, HttpResponseBase, StreamingHttpResponse
from django.utils.http import content_disposition_header
from django.views.decorators.http import require_safe
from django_htmx.http import reswap, retarget, trigger_client_event

from accounts.access import Access
from audinote_common.http import read_file_chunks, stream_chunks
from meetings.constants import MAX_DOCUMENT_CHARS, TRASH_RETENTION, Status
from meetings.library.exports.serializers import export_meeting_text, serialize_meeting
from meetings.library.selectors import meeting_detail
from meetings.library.selectors.transcript import get_transcript_section
from meetings.library.views.common import HtmxRequest, View, page_view, render_dialog
from meetings.recordings.selectors import find_recording
from meetings.selectors.folders import FolderTree
from meetings.selectors.meetings import get_meeting, list_documents, read_document_texts
from meetings.selectors.tags import list_meeting_tags
from meetings.storage import get_document_path
from meetings.summaries.selectors import list_summary_versions
from meetings.text import sanitize_file_name
from meetings.transcripts.exporters import TextFormat
from meetings.transcripts.selectors import has_chat

if TYPE_CHECKING:
    from meetings.models import Meeting

# The timeline aggregates every turn, so a longer meeting loads it in a second request.
MAX_INLINE_TIMELINE_TURNS = 10_000
DOCUMENT_PREVIEW_CHARS = 100_000
VERSIONS_PAGE_SIZE = 10
EXPORT_CONTENT_TYPES = {
    "md": "text/markdown",
    "txt": "text/plain",
    "srt": "application/x-subrip",
    "vtt": "text/vtt",
    "json": "application/json",
}
# File systems limit a name to 255 bytes.
MAX_STEM_BYTES, MAX_SUFFIX_BYTES = 240, 14


def meeting_view(view: View) -> View:
    """Make a read-only `page_view` that receives the meeting, which may be in the trash, instead of `meeting_id`."""

    @require_safe
    @page_view
    @wraps(view)
    def wrapper(request: HttpRequest, access: Access, meeting_id: str, **kwargs: Any) -> HttpResponseBase:
        return view(request, access, get_meeting(access, meeting_id, trashed=True), **kwargs)

    return wrapper


def render_meeting(request: HtmxRequest, template_name: str, meeting: Meeting, **context: Any) -> HttpResponse:
    context |= {"meeting": meeting, "editable": not meeting.trashed_at}
    return render_dialog(request, template_name, "library/meetings/base.html", **context)


def build_reload_response() -> HttpResponse:
    """Make meeting.js reload the page at the current transcript position."""
    return trigger_client_event(HttpResponse(status=204), "meeting-changed")


@meeting_view
def show_meeting(request: HtmxRequest, access: Access, meeting: Meeting) -> HttpResponse:
    speakers = meeting_detail.list_display_speakers(meeting.pk)
    has_inline_timeline = meeting.turn_count <= MAX_INLINE_TIMELINE_TURNS
    return render_meeting(
        request,
        "library/meetings/detail.html",
        meeting,
        folders=FolderTree.load_visible(access).get_lineage(meeting.folder_id),
        tags=list_meeting_tags(meeting.pk),
        deletion_time=meeting.trashed_at and meeting.trashed_at + TRASH_RETENTION,
        notes=meeting_detail.get_notes_text(meeting.pk),
        documents=list_documents(meeting.pk),
        has_chat=has_chat(meeting.pk),
        recording=find_recording(meeting.pk),
        transcription=meeting_detail.get_transcription_status(meeting),
        tracks=meeting_detail.build_timeline_tracks(meeting, speakers) if has_inline_timeline else None,
        section=get_transcript_section(meeting.pk, speakers, request.GET.dict()),
        **meeting_detail.get_insights(meeting.pk),
    )


@meeting_view
def list_turns(request: HtmxRequest, access: Access, meeting: Meeting) -> HttpResponse:
    section = get_transcript_section(meeting.pk, meeting_detail.list_display_speakers(meeting.pk), request.GET.dict())
    # With `more`, the section extends the loaded turns, so it omits the link that leads back to them.
    if "more" in request.GET:
        section = section._replace(later_cursor="") if "before" in request.GET else section._replace(earlier_cursor="")
    return render_meeting(request, "library/meetings/turns.html", meeting, section=section)


@meeting_view
def show_timeline(request: HtmxRequest, access: Access, meeting: Meeting) -> HttpResponse:
    tracks = meeting_detail.build_timeline_tracks(meeting, meeting_detail.list_display_speakers(meeting.pk))
    return render_meeting(request, "library/meetings/transcript.html#tracks", meeting, tracks=tracks)


@meeting_view
def poll_summary(request: HtmxRequest, access: Access, meeting: Meeting) -> HttpResponse:
    """Render the summary job's progress or, when it has ended, the whole `#insights` element."""
    if (job := meeting_detail.get_summary_job_status(meeting.pk))["pending"]:
        return render_meeting(request, "library/meetings/insights.html#summary_progress", meeting, job=job)
    insights = meeting_detail.get_insights(meeting.pk)
    response = render_meeting(request, "library/meetings/insights.html", meeting, **insights)
    return reswap(retarget(response, "#insights"), "innerHTML")


@meeting_view
def poll_transcription(request: HtmxRequest, access: Access, meeting: Meeting) -> HttpResponse:
    if meeting.status != Status.PROCESSING:
        return build_reload_response()
    template_name = "library/meetings/transcript.html#transcription_progress"
    status = meeting_detail.get_transcription_status(meeting)
    return render_meeting(request, template_name, meeting, transcription=status)


@meeting_view
def show_summary_versions(request: HtmxRequest, access: Access, meeting: Meeting) -> HttpResponse:
    versions = [meeting_detail.format_summary(version) for version in list_summary_versions(access, meeting.pk)]
    page = Paginator(versions, VERSIONS_PAGE_SIZE).get_page(request.GET.get("page"))
    return render_meeting(request, "library/meetings/summary_versions.html", meeting, page=page)


@meeting_view
def show_document(request: HtmxRequest, access: Access, meeting: Meeting, document_id: str) -> HttpResponse:
    document = meeting_detail.get_document(meeting.pk, document_id)
    (text,) = read_document_texts(meeting.pk, [document], 0, DOCUMENT_PREVIEW_CHARS)
    context = {"document": document, "text": text, "is_truncated": document.chars > DOCUMENT_PREVIEW_CHARS}
    return render_meeting(request, "library/meetings/document.html", meeting, **context)


@meeting_view
def download_export(request: HttpRequest, access: Access, meeting: Meeting, format: str) -> HttpResponseBase:
    if format not in EXPORT_CONTENT_TYPES:
        raise Http404
    if format == "json":
        text = json.dumps(serialize_meeting(access, meeting.pk), ensure_ascii=False)
    else:
        text = export_meeting_text(access, meeting.pk, cast(TextFormat, format))
    return _build_text_attachment(text, meeting.title, format)


@meeting_view
def download_document(request: HttpRequest, access: Access, meeting: Meeting, document_id: str) -> HttpResponseBase:
    document = meeting_detail.get_document(meeting.pk, document_id)
    if not (path := get_document_path(meeting.pk, document.id)).is_file():
        # Only the text is stored for a document that was embedded in a transcript, or exported without its file.
        (text,) = read_document_texts(meeting.pk, [document], 0, MAX_DOCUMENT_CHARS)
        return _build_text_attachment(text, document.name, "txt")
    size = path.stat().st_size
    chunks = stream_chunks(read_file_chunks(path, 0, size))
    response = StreamingHttpResponse(chunks, content_type="application/octet-stream", headers={"Content-Length": size})
    stem, _, suffix = document.name.rpartition(".")
    if not (stem and suffix.isalnum() and len(suffix.encode()) <= MAX_SUFFIX_BYTES):
        stem, suffix = document.name, ""
    return _set_attachment_headers(response, stem, suffix)


def _build_text_attachment(text: str, stem: str, suffix: str) -> HttpResponseBase:
    response = HttpResponse(text, content_type=f"{EXPORT_CONTENT_TYPES[suffix]}; charset=utf-8")
    return _set_attachment_headers(response, stem, suffix)


def _set_attachment_headers(response: HttpResponseBase, stem: str, suffix: str) -> HttpResponseBase:
    """Name the download, and stop a browser from rendering its content as a page."""
    file_name = sanitize_file_name(stem, MAX_STEM_BYTES) + (f".{suffix}" if suffix else "")
    response["Content-Disposition"] = content_disposition_header(True, file_name) or "attachment"
    response["Content-Security-Policy"] = "sandbox; default-src 'none'"
    return response
