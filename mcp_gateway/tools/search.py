"""The search_meetings tool."""

from typing import Annotated, Literal, NotRequired, TypedDict

from pydantic import Field

from accounts.access import Access
from mcp_gateway import schemas
from mcp_gateway.pagination import fit_page
from mcp_gateway.registry import register_tool
from mcp_gateway.schemas import Cursor, FolderLabel, Id, format_local_datetime
from meetings.pagination import CursorCodec
from meetings.search import services as search_services
from meetings.search.results import MeetingResult
from meetings.search.services import SHORT_ID_CHARS, SearchRequest, list_newest_meetings
from meetings.selectors.meetings import build_meeting_filter, build_meeting_url
from meetings.transcripts.constants import MAX_NAME_CHARS

# The most meetings that one query returns, over all its pages.
MAX_MEETINGS_PER_QUERY = 40


class SearchMeetingsArguments(schemas.MeetingFilterArguments):
    query: Annotated[str, Field(max_length=500, description='A question, words or a "quoted phrase".')] | None = None
    meeting_id: Id | None = None
    speaker: (
        Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS, description="Only their speech and chat.")] | None
    ) = None
    sort: Literal["relevance", "newest"] = "relevance"
    max_matches: Annotated[int, Field(ge=1, le=10)] = 2
    limit: Annotated[int, Field(ge=1, le=20)] = 10
    cursor: Cursor | None = None


class MatchRow(TypedDict):
    text: str
    start_ms: int | None
    end_ms: int | None
    timing: Literal["source", "estimated"] | None
    speaker: str | None
    source: str
    url: str


class SearchHitRow(TypedDict):
    id: str
    title: str
    url: str
    recorded_at: str
    excerpt: str
    folder: FolderLabel | None
    matches: list[MatchRow]


class SearchCoverage(TypedDict):
    meetings: int
    semantic: bool


class SearchResult(TypedDict):
    meetings: list[SearchHitRow]
    next_cursor: str | None
    searched: SearchCoverage
    truncated: NotRequired[bool]


def _serialize_hit(access: Access, meeting: MeetingResult) -> SearchHitRow:
    return {
        "id": meeting.id,
        "title": meeting.title,
        "url": build_meeting_url(meeting.id),
        "recorded_at": format_local_datetime(meeting.recorded_at, access.zone),
        "excerpt": meeting.excerpt,
        "folder": FolderLabel(id=meeting.folder_id, name=meeting.folder_name or "") if meeting.folder_id else None,
        "matches": [
            {
                "text": match.text,
                "start_ms": match.start_ms,
                "end_ms": match.end_ms,
                "timing": None if match.start_ms is None else "estimated" if match.estimated else "source",
                "speaker": match.speaker,
                "source": match.source,
                "url": match.get_url(meeting.id),
            }
            for match in meeting.matches
        ],
    }


@register_tool(title="Search meetings", returns_content=True, get_meeting_ids=schemas.list_result_meeting_ids)
def search_meetings(access: Access, args: SearchMeetingsArguments) -> SearchResult:
    """Find the passages that answer a question, by keyword and meaning, with speaker, time and `url`. No meetings
    means nothing relevant in the `searched` ones. With no query, lists the newest."""
    query, filters = (args.query or "").strip(), args.filter_values
    meeting_filter, newest_first = build_meeting_filter(access, **filters), args.sort == "newest"
    search = SearchRequest(query, meeting_filter, args.meeting_id, args.speaker, newest_first, args.max_matches)
    cursors = CursorCodec(access, "search_meetings", query, args.meeting_id, args.speaker, args.sort, *filters.values())
    if query:
        # Ranks shift when meetings are added, so the cursor holds the concatenated id prefixes of earlier pages.
        (prefixes,) = cursors.decode(args.cursor) if args.cursor else ("",)
        seen_ids = {prefixes[index : index + SHORT_ID_CHARS] for index in range(0, len(prefixes), SHORT_ID_CHARS)}
        limit = min(args.limit, MAX_MEETINGS_PER_QUERY - len(seen_ids))
        results = search_services.search_meetings(access, search, limit, seen_ids)
    else:
        results = list_newest_meetings(access, search, args.limit, cursors.decode_position(args.cursor))
    hits = results.meetings
    rows = [_serialize_hit(access, meeting) for meeting in hits]

    def build_page(count: int) -> SearchResult:
        coverage = SearchCoverage(meetings=results.searched_count, semantic=results.semantic)
        result = SearchResult(meetings=rows[:count], next_cursor=None, searched=coverage)
        if not count or (count == len(rows) and not results.remaining_count):
            return result
        if not query:
            result["next_cursor"] = cursors.encode(hits[count - 1].recorded_at, hits[count - 1].id)
        elif len(seen_ids) + count < MAX_MEETINGS_PER_QUERY:
            result["next_cursor"] = cursors.encode(prefixes + "".join(hit.id[:SHORT_ID_CHARS] for hit in hits[:count]))
        else:
            result["truncated"] = True
        return result

    return fit_page(build_page, len(rows))
