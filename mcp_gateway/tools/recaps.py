"""The get_recap tool."""

from collections.abc import Iterable, Mapping
from datetime import date
from typing import Any, NotRequired, TypedDict
from zoneinfo import ZoneInfo

from pydantic import Field

from accounts.access import Access
from audinote_common.exceptions import ServiceError
from mcp_gateway.pagination import fit_page
from mcp_gateway.registry import register_tool
from mcp_gateway.schemas import CursorArguments, IsoDate, format_local_datetime
from mcp_gateway.tools.summaries import Finding, serialize_finding
from mcp_gateway.tools.todos import MeetingTodo, serialize_meeting_todo
from meetings.pagination import CursorCodec
from meetings.selectors.meetings import build_meeting_url
from meetings.summaries import recaps
from meetings.text import normalize_line, truncate_text


class GetRecapArguments(CursorArguments):
    day: IsoDate | None = Field(None, alias="date")
    first_day: IsoDate | None = Field(None, alias="from")
    last_day: IsoDate | None = Field(None, alias="to")


class Highlight(TypedDict):
    meeting_id: str
    title: str
    url: str
    recorded_at: str
    # The start of the meeting's summary.
    excerpt: str
    engine: str | None


class RecapFinding(Finding):
    meeting_id: str


class RecapTodo(MeetingTodo):
    meeting_id: str


class RecapStats(TypedDict):
    meetings: int
    minutes: int
    speakers: int
    decisions: int
    open_questions: int
    action_items: int


class DayRecap(TypedDict):
    date: str
    headline: str
    overview: str
    highlights: list[Highlight]
    decisions: list[RecapFinding]
    open_questions: list[RecapFinding]
    action_items: list[RecapTodo]
    stats: RecapStats
    meetings_not_analysed: int
    truncated: NotRequired[bool]


# `date`, `recap` and `note` describe one day. `from`, `to`, `recaps` and the `days_*` fields describe a range.
GetRecapResult = TypedDict(
    "GetRecapResult",
    {
        "date": NotRequired[str],
        "recap": NotRequired[DayRecap | None],
        "note": NotRequired[str],
        "from": NotRequired[str],
        "to": NotRequired[str],
        "recaps": NotRequired[list[DayRecap]],
        "days_without_recap": NotRequired[list[str]],
        "days_not_returned": NotRequired[list[str]],
        "meetings_not_analysed": int,
        "truncated": NotRequired[bool],
        "next_cursor": NotRequired[str],
    },
)


def _count_rows(recap: recaps.Recap) -> int:
    """Return the length of the longest list in `recap`. Pagination slices all its lists at the same indexes."""
    return max(map(len, (recap.meetings, recap.decisions, recap.open_questions, recap.todos)))


def _serialize_findings(rows: Iterable[Mapping[str, Any]]) -> list[RecapFinding]:
    return [{**serialize_finding(row), "meeting_id": row["meeting_id"]} for row in rows]


def _serialize_recap(recap: recaps.Recap, zone: ZoneInfo, start: int = 0, end: int | None = None) -> DayRecap:
    """Serialize `recap` with each list sliced to `start:end`. `stats` counts the whole lists."""
    todos = recap.todos[start:end]
    result: DayRecap = {
        "date": recap.day.isoformat(),
        "headline": recap.headline,
        "overview": recap.overview,
        "highlights": [
            {
                "meeting_id": meeting["id"],
                "title": meeting["title"],
                "url": build_meeting_url(meeting["id"]),
                "recorded_at": format_local_datetime(meeting["recorded_at"], zone),
                "excerpt": truncate_text(normalize_line(meeting["opening"]), recaps.EXCERPT_CHARS),
                "engine": meeting["engine"],
            }
            for meeting in recap.meetings[start:end]
        ],
        "decisions": _serialize_findings(recap.decisions[start:end]),
        "open_questions": _serialize_findings(recap.open_questions[start:end]),
        "action_items": [{**serialize_meeting_todo(row), "meeting_id": row["meeting_id"]} for row in todos],
        "stats": {
            "meetings": len(recap.meetings),
            "minutes": recap.minutes,
            "speakers": len(recap.people),
            "decisions": len(recap.decisions),
            "open_questions": len(recap.open_questions),
            "action_items": len(recap.todos),
        },
        "meetings_not_analysed": recap.unanalysed_count,
    }
    return {**result, "truncated": True} if end is not None and end < _count_rows(recap) else result


def _get_day_page(access: Access, day: date, cursor: str | None) -> GetRecapResult:
    cursors = CursorCodec(access, "get_recap", day)
    (start,) = cursors.decode(cursor) if cursor else (0,)
    recap = recaps.get_day_recap(access, day)
    base: GetRecapResult = {"date": day.isoformat(), "meetings_not_analysed": recap.unanalysed_count}
    if recap.note:
        return {**base, "recap": None, "note": recap.note}

    def build_page(row_count: int) -> GetRecapResult:
        end = start + row_count
        result: GetRecapResult = {**base, "recap": _serialize_recap(recap, access.zone, start, end)}
        return {**result, "truncated": True, "next_cursor": cursors.encode(end)} if end < _count_rows(recap) else result

    return fit_page(build_page, _count_rows(recap))


def _get_range_page(access: Access, first_day: date, last_day: date, cursor: str | None) -> GetRecapResult:
    cursors = CursorCodec(access, "get_recap", first_day, last_day)
    # A cursor is the newest day of the page, and the index at which that day's lists resume.
    ordinal, start = cursors.decode(cursor) if cursor else (last_day.toordinal(), 0)
    resume_day = date.fromordinal(ordinal)
    all_recaps = recaps.list_recaps(access, first_day, last_day)
    days = [recap for recap in all_recaps if recap.meetings and recap.day <= resume_day]
    base: GetRecapResult = {
        "from": first_day.isoformat(),
        "to": last_day.isoformat(),
        "days_without_recap": [recap.day.isoformat() for recap in all_recaps if not recap.meetings],
        "meetings_not_analysed": sum(recap.unanalysed_count for recap in all_recaps),
    }
    if days and days[0].day != resume_day:
        start = 0

    def build_page(day_count: int, end: int | None = None) -> GetRecapResult:
        page = [_serialize_recap(day, access.zone, start if day is days[0] else 0, end) for day in days[:day_count]]
        if end is not None and end < _count_rows(days[0]):
            next_cursor = cursors.encode(days[0].day.toordinal(), end)
        elif day_count < len(days):
            next_cursor = cursors.encode(days[day_count].day.toordinal(), 0)
        else:
            return {**base, "recaps": page}
        omitted = [recap.day.isoformat() for recap in days[day_count:]]
        return {**base, "recaps": page, "truncated": True, "days_not_returned": omitted, "next_cursor": next_cursor}

    result = fit_page(build_page, len(days))
    # Days differ in size, so `fit_page` may omit more of them than necessary. Add days while they fit.
    while (day_count := len(result["recaps"])) < len(days):
        larger_result = fit_page(build_page, day_count + 1)
        if len(larger_result["recaps"]) <= day_count:
            break
        result = larger_result
    if day_count == 1:
        # A single day may exceed the limit, so paginate its lists.
        return fit_page(lambda row_count: build_page(1, start + row_count), _count_rows(days[0]))
    return result


def _list_highlighted_meeting_ids(result: GetRecapResult) -> list[str]:
    days = [result["recap"]] if "recap" in result else result["recaps"]
    return [meeting["meeting_id"] for day in days if day for meeting in day["highlights"]]


@register_tool(title="Get a daily recap", returns_content=True, get_meeting_ids=_list_highlighted_meeting_ids)
def get_recap(access: Access, args: GetRecapArguments) -> GetRecapResult:
    """A day's meetings with their decisions, open questions and to-dos. Give `date`, or `from` and `to` for up to
    31 days. `meetings_not_analysed` counts meetings never checked for these: read them before saying there were
    none."""
    has_range = bool(args.first_day or args.last_day)
    if args.day and not has_range:
        return _get_day_page(access, args.day, args.cursor)
    if args.first_day and args.last_day and not args.day:
        return _get_range_page(access, args.first_day, args.last_day, args.cursor)
    missing_bound = "to" if args.first_day else "from"
    field = missing_bound if has_range and not args.day else "date"
    raise ServiceError("invalid_arguments", "Give either `date`, or both `from` and `to`.", field)
