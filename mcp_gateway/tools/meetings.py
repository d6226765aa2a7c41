"""Tools that list meetings and return one meeting's details."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypedDict
from zoneinfo import ZoneInfo

from pydantic import Field

from accounts.access import Access
from mcp_gateway import schemas
from mcp_gateway.pagination import fit_page, is_within_page_limit
from mcp_gateway.registry import register_tool
from mcp_gateway.schemas import FolderLabel, add_trash_flag, format_local_datetime
from mcp_gateway.tools.people import SpeakerRow, serialize_speaker
from mcp_gateway.tools.todos import MeetingTodo, serialize_meeting_todo
from meetings.constants import Status
from meetings.library.selectors import meetings as meeting_selectors
from meetings.pagination import CursorCodec
from meetings.people.selectors import list_speaker_groups
from meetings.selectors.meetings import build_meeting_filter, build_meeting_url, list_documents, read_meeting
from meetings.selectors.tags import list_meeting_tags
from meetings.summaries.selectors import find_current_summary, find_latest_summary_job, list_meeting_todos
from meetings.text import truncate_text
from meetings.transcripts.constants import CHAT_DOCUMENT_ID, CHAT_DOCUMENT_NAME
from meetings.transcripts.selectors import has_chat

MIN_SUMMARY_CHARS = 500
MAX_SPEAKERS = 50
# `read_meeting` adds `id` itself.
_LIST_FIELDS = [name for name in meeting_selectors.ROW_FIELDS if name != "id"]
_DETAIL_FIELDS = (*_LIST_FIELDS, "revision", "date_source", "turn_count", "folder_id", "folder__name", "notes__id")


class MeetingFields(schemas.TrashFlag):
    id: str
    title: str
    status: str
    transcriptType: str | None
    durationMs: int
    createdAt: str
    recorded_at: str
    url: str
    archived: bool


def _serialize_meeting_fields(meeting: Mapping[str, Any], zone: ZoneInfo) -> MeetingFields:
    result: MeetingFields = {
        "id": meeting["id"],
        "title": meeting["title"],
        "status": meeting["status"],
        "transcriptType": meeting["transcript_type"] or None,
        "durationMs": meeting["duration_ms"],
        "createdAt": format_local_datetime(meeting["created_at"], zone),
        "recorded_at": format_local_datetime(meeting["recorded_at"], zone),
        "url": build_meeting_url(meeting["id"]),
        "archived": meeting["archived"],
    }
    return add_trash_flag(result, meeting)


class ListMeetingsArguments(schemas.MeetingFilterArguments):
    query: Annotated[str, Field(max_length=200, description="Words that a meeting must all have.")] | None = None
    filter: Literal["all", "ready", "processing", "draft"] = "all"
    include_trashed: bool = False
    limit: Annotated[int, Field(ge=1, le=50)] = 50
    cursor: schemas.Cursor | None = None


class MeetingRow(MeetingFields):
    snippet: str
    hasSummary: bool
    speakerCount: int


class MeetingList(TypedDict):
    meetings: list[MeetingRow]
    total: int
    nextCursor: str | None


@register_tool(title="List meetings", returns_content=True, get_meeting_ids=schemas.list_result_meeting_ids)
def list_meetings(access: Access, args: ListMeetingsArguments) -> MeetingList:
    """List meetings, newest first, with the `total` that match. Pass `nextCursor` as `cursor` for more."""
    status = None if args.filter == "all" else args.filter
    filters, trashed = args.filter_values, None if args.include_trashed else False
    meeting_filter = build_meeting_filter(access, status=status, trashed=trashed, **filters)
    cursors = CursorCodec(access, "list_meetings", args.query or None, status, args.include_trashed, *filters.values())
    after = cursors.decode_position(args.cursor)
    meetings, total = meeting_selectors.list_meetings(access, meeting_filter, args.query, args.limit + 1, after)
    zone = access.zone
    rows: list[MeetingRow] = [
        {
            **_serialize_meeting_fields(meeting, zone),
            "snippet": meeting["snippet"],
            "hasSummary": meeting["has_summary"],
            "speakerCount": meeting["speaker_count"],
        }
        for meeting in meetings
    ]

    def build_page(count: int) -> MeetingList:
        return MeetingList(meetings=rows[:count], total=total, nextCursor=cursors.encode_next_page(meetings, count))

    return fit_page(build_page, min(args.limit, len(rows)))


class DocumentLabel(TypedDict):
    id: str
    name: str


class Insights(TypedDict):
    summary: str | None
    topics: list[str]
    engine: str | None
    action_items: list[MeetingTodo]


class MeetingDetails(MeetingFields):
    revision: int
    date_source: str
    folder: FolderLabel | None
    has_transcript: bool
    has_notes: bool
    tags: list[str]
    speakers: list[SpeakerRow]
    documents: list[DocumentLabel]
    insights: Insights
    job: schemas.JobProgress | None


class DeletingMeeting(MeetingFields):
    revision: int
    cleanup_pending: Literal[True]


class GetMeetingResult(TypedDict):
    meeting: MeetingDetails | DeletingMeeting
    truncated: NotRequired[bool]


@register_tool(title="Get a meeting", returns_content=True)
def get_meeting(access: Access, args: schemas.MeetingArguments) -> GetMeetingResult:
    """A meeting's details, `revision`, speakers, summary, to-dos, and the state of its summary `job`.
    If `truncated`, get_speakers, get_summary and list_action_items have the rest."""
    row = read_meeting(access, args.meeting_id, *_DETAIL_FIELDS, including=(Status.DELETING,))
    common_fields = _serialize_meeting_fields(row, access.zone)
    if row["status"] == Status.DELETING:
        return {"meeting": {**common_fields, "revision": row["revision"], "cleanup_pending": True}}
    summary = find_current_summary(row["id"], "text", "topics", "engine") or {}
    job = find_latest_summary_job(row["id"])
    text = summary.get("text", "")
    todos = [serialize_meeting_todo(todo) for todo in list_meeting_todos(row["id"])]
    insights = Insights(
        summary=text or None, topics=summary.get("topics", []), engine=summary.get("engine"), action_items=todos
    )
    speakers = list_speaker_groups(row["id"])
    documents = [DocumentLabel(id=document.id, name=document.name) for document in list_documents(row["id"])]
    if has_chat(row["id"]):
        documents.append(DocumentLabel(id=CHAT_DOCUMENT_ID, name=CHAT_DOCUMENT_NAME))
    meeting: MeetingDetails = {
        **common_fields,
        "revision": row["revision"],
        "date_source": row["date_source"],
        "folder": FolderLabel(id=row["folder_id"], name=row["folder__name"]) if row["folder_id"] else None,
        "has_transcript": row["turn_count"] > 0,
        "speakers": [serialize_speaker(speaker) for speaker in speakers[:MAX_SPEAKERS]],
        "has_notes": row["notes__id"] is not None,
        "tags": list_meeting_tags(row["id"]),
        "documents": documents,
        "insights": insights,
        "job": schemas.serialize_job(job) if job else None,
    }

    def build_result(char_count: int, todo_count: int) -> GetMeetingResult:
        if char_count >= len(text) and todo_count >= len(todos) and len(speakers) <= MAX_SPEAKERS:
            return {"meeting": meeting}
        summary_text = truncate_text(text, char_count) or None
        truncated_insights: Insights = {**insights, "summary": summary_text, "action_items": todos[:todo_count]}
        return {"meeting": {**meeting, "insights": truncated_insights}, "truncated": True}

    if is_within_page_limit(full_result := build_result(len(text), len(todos))):
        return full_result
    # Truncate the summary first, down to MIN_SUMMARY_CHARS. Then drop to-dos from the end.
    if is_within_page_limit(build_result(MIN_SUMMARY_CHARS, len(todos))):
        return fit_page(lambda char_count: build_result(char_count, len(todos)), len(text))
    return fit_page(lambda todo_count: build_result(MIN_SUMMARY_CHARS, todo_count), len(todos))
