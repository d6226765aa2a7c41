"""Tools that read, export and correct a transcript."""

from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import Field, NonNegativeInt

from accounts.access import Access, Level
from audinote_common.exceptions import ServiceError
from mcp_gateway.pagination import MAX_PAGE_CHARS, MAX_RESULT_BYTES, build_result_too_large_error, fit_page
from mcp_gateway.registry import register_tool
from mcp_gateway.schemas import MeetingArguments, TrashFlag, add_trash_flag
from meetings.library.exports.serializers import export_meeting_text, serialize_meeting
from meetings.pagination import CursorCodec
from meetings.selectors.meetings import build_meeting_url, list_documents, read_meeting
from meetings.transcripts import services as transcript_services
from meetings.transcripts.constants import MAX_TIME_MS
from meetings.transcripts.selectors import TurnCursor, TurnFragment, get_speaker_names, get_transcript_page

Seconds = Annotated[float, Field(ge=0, le=172_800)]
Timing = Literal["source", "estimated"]
MAX_TURNS_PER_PAGE = 100
MIN_EXPORT_BYTES_PER_TURN = 10


class GetTranscriptArguments(MeetingArguments):
    format: Literal["turns", "lines"] = "turns"
    from_seconds: Seconds | None = None
    to_seconds: Seconds | None = None
    limit: Annotated[int, Field(ge=1, le=MAX_TURNS_PER_PAGE, description="Turns; 100 for `turns`.")] | None = None
    max_chars: Annotated[int, Field(ge=500, le=80_000)] = 20_000
    cursor: Annotated[str, Field(max_length=600)] | None = None


class TranscriptTurn(TypedDict):
    speaker_label: str | None
    speaker_name: str | None
    start_ms: int
    end_ms: int
    text: str
    is_final: bool
    timing: Timing
    # Present only on a turn that is split across pages.
    partial: NotRequired[bool]


class TranscriptPage(TrashFlag):
    meeting_id: str
    title: str
    url: str
    turns: NotRequired[list[TranscriptTurn]]
    transcript: NotRequired[str]
    timing: Timing
    start_seconds: float | None
    end_seconds: float | None
    next_cursor: str | None


def _serialize_turn(fragment: TurnFragment, names: dict[str, str]) -> TranscriptTurn:
    turn: TranscriptTurn = {
        "speaker_label": fragment.label or None,
        "speaker_name": names.get(fragment.label) or None,
        "start_ms": fragment.start_ms,
        "end_ms": fragment.end_ms,
        "text": fragment.text,
        "is_final": True,
        "timing": "estimated" if fragment.estimated else "source",
    }
    return {**turn, "partial": True} if fragment.partial else turn


def _resolve_time_range(args: GetTranscriptArguments, cursors: CursorCodec) -> tuple[TurnCursor, int, int]:
    """Return the start position and the range of turn start times in ms. A cursor stores its original range."""
    from_ms, to_ms = (None if value is None else round(value * 1000) for value in (args.from_seconds, args.to_seconds))
    if args.cursor:
        first_ms, last_ms, *position = cursors.decode(args.cursor)
        if from_ms not in (None, first_ms) or to_ms not in (None, last_ms):
            raise ServiceError("invalid_cursor", "`cursor` is for another time range. Start without it.", "cursor")
        return TurnCursor(*position), first_ms, last_ms
    first_ms, last_ms = from_ms or 0, MAX_TIME_MS if to_ms is None else to_ms
    if last_ms < first_ms:
        message = f"`to_seconds` ({last_ms / 1000:g}) must not be before `from_seconds` ({first_ms / 1000:g})."
        raise ServiceError("invalid_arguments", message, "to_seconds")
    return TurnCursor(first_ms), first_ms, last_ms


@register_tool(title="Read a transcript", returns_content=True)
def get_transcript(access: Access, args: GetTranscriptArguments) -> TranscriptPage:
    """A page of the turns that start between two times. `lines` (`[mm:ss] Name: text`) is the compact form.
    Pass `next_cursor` as `cursor` for more."""
    meeting = read_meeting(access, args.meeting_id, "title")
    cursors = CursorCodec(access, "get_transcript", meeting["id"])
    position, first_ms, last_ms = _resolve_time_range(args, cursors)
    names = get_speaker_names(meeting["id"])
    as_lines = args.format == "lines"

    def format_prefix(fragment: TurnFragment) -> str:
        timestamp = f"[{fragment.start_ms // 60_000:02}:{fragment.start_ms // 1000 % 60:02}] "
        return f"{timestamp}{names.get(fragment.label) or fragment.label}: " if fragment.label else timestamp

    full_page = get_transcript_page(
        meeting["id"],
        position,
        last_ms,
        max_turns=args.limit or (None if as_lines else MAX_TURNS_PER_PAGE),
        max_chars=args.max_chars,
        count_overhead_chars=(lambda fragment: len(format_prefix(fragment)) + 1) if as_lines else None,
    )

    def build_page(count: int) -> TranscriptPage:
        fragments, next_position = full_page.truncate(count)
        result: TranscriptPage = {
            "meeting_id": meeting["id"],
            "title": meeting["title"],
            "url": build_meeting_url(meeting["id"]),
            "timing": "estimated" if any(fragment.estimated for fragment in fragments) else "source",
            "start_seconds": fragments[0].start_ms / 1000 if fragments else None,
            "end_seconds": max(fragment.end_ms for fragment in fragments) / 1000 if fragments else None,
            "next_cursor": cursors.encode(first_ms, last_ms, *next_position) if next_position else None,
        }
        add_trash_flag(result, meeting)
        if as_lines:
            result["transcript"] = "\n".join(format_prefix(fragment) + fragment.text for fragment in fragments)
        else:
            result["turns"] = [_serialize_turn(fragment, names) for fragment in fragments]
        return result

    return fit_page(build_page, len(full_page.fragments), max(MAX_PAGE_CHARS, 2 * args.max_chars))


class ExportMeetingArguments(MeetingArguments):
    format: Literal["md", "txt", "srt", "vtt", "json"] = "md"


class ExportMeetingResult(TrashFlag):
    format: str
    text: NotRequired[str]
    data: NotRequired[dict[str, Any]]


@register_tool(title="Export a meeting", returns_content=True)
def export_meeting(access: Access, args: ExportMeetingArguments) -> ExportMeetingResult:
    """A whole meeting as a file's `text`, or as JSON `data`, up to 256 KiB. To read one, use get_transcript."""
    meeting = read_meeting(access, args.meeting_id, "turn_count")
    # Reject an oversized export before it is loaded.
    document_chars = sum(entry.chars for entry in list_documents(meeting["id"])) if args.format == "json" else 0
    if meeting["turn_count"] * MIN_EXPORT_BYTES_PER_TURN + document_chars > MAX_RESULT_BYTES:
        raise build_result_too_large_error()
    if args.format == "json":
        result = ExportMeetingResult(format="json", data=serialize_meeting(access, args.meeting_id))
    else:
        result = ExportMeetingResult(format=args.format, text=export_meeting_text(access, args.meeting_id, args.format))
    return add_trash_flag(result, meeting)


class CorrectTranscriptArguments(MeetingArguments):
    expected_revision: NonNegativeInt
    find: Annotated[str, Field(min_length=1, max_length=200)]
    replace: Annotated[str, Field(max_length=200)]


class CorrectTranscriptResult(TypedDict):
    replaced: int
    revision: int


@register_tool(title="Correct a transcript", level=Level.WRITE, destructive=True)
def correct_transcript(access: Access, args: CorrectTranscriptArguments) -> CorrectTranscriptResult:
    """Replace misheard words throughout a transcript: whole words, exact case. Take the revision from
    get_meeting. The member can undo it. For who spoke, use set_speaker_name."""
    replaced, revision = transcript_services.correct_transcript(access, **args.model_dump())
    return CorrectTranscriptResult(replaced=replaced, revision=revision)
