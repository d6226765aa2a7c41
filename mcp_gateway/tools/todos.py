"""Tools for to-dos, which the API calls action items."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, NotRequired, TypedDict
from zoneinfo import ZoneInfo

from pydantic import BeforeValidator, Field, WithJsonSchema, WrapValidator

from accounts.access import Access, Level
from audinote_common.exceptions import ServiceError
from mcp_gateway import schemas
from mcp_gateway.pagination import fit_page
from mcp_gateway.registry import register_tool
from mcp_gateway.schemas import DATE_FORMAT, Cursor, Id, IsoDate, ToolArguments, add_trash_flag
from meetings.pagination import CursorCodec
from meetings.selectors.meetings import build_meeting_filter, build_meeting_url, read_meeting
from meetings.summaries import todos
from meetings.summaries.constants import MAX_FINDING_CHARS
from meetings.summaries.selectors import TodoFilter, get_todo_row, list_todos
from meetings.text import normalize_if_string
from meetings.transcripts.constants import MAX_NAME_CHARS

FindingText = Annotated[str, Field(min_length=1, max_length=MAX_FINDING_CHARS), BeforeValidator(normalize_if_string)]
Assignee = Annotated[str, Field(max_length=MAX_NAME_CHARS), BeforeValidator(normalize_if_string)]
ClearableDate = Annotated[
    IsoDate,
    WrapValidator(lambda value, parse_date: None if value == "" else parse_date(value)),
    WithJsonSchema({"type": "string", "description": DATE_FORMAT}),
]
TodoStatus = Literal["open", "done", "dismissed"]


class Evidence(TypedDict):
    quote: str
    start_ms: int
    speaker: str | None
    timing: NotRequired[Literal["estimated"]]


def serialize_evidence(row: Mapping[str, Any]) -> Evidence:
    speaker = row["speaker"] or row["speaker_label"] or None
    evidence = Evidence(quote=row["quote"], start_ms=row["start_ms"], speaker=speaker)
    return {**evidence, "timing": "estimated"} if row["estimated"] else evidence


class MeetingTodo(TypedDict):
    """A to-do without its meeting's fields, for results that already identify the meeting."""

    id: str
    description: str
    status: str
    due_on: str | None
    assignee: str | None
    evidence: Evidence | None


def serialize_meeting_todo(row: Mapping[str, Any]) -> MeetingTodo:
    return {
        "id": row["id"],
        "description": row["description"],
        "status": row["status"],
        "due_on": row["due_on"] and row["due_on"].isoformat(),
        "assignee": row["assignee"] or None,
        "evidence": serialize_evidence(row) if row["quote"] else None,
    }


class ActionItem(MeetingTodo):
    meeting_id: str | None
    meeting_title: str | None
    meeting_url: str | None
    created_at: str
    updated_at: str


def _serialize_action_item(row: Mapping[str, Any], zone: ZoneInfo) -> ActionItem:
    return {
        **serialize_meeting_todo(row),
        "meeting_id": row["meeting_id"],
        "meeting_title": row["meeting__title"],
        "meeting_url": row["meeting_id"] and build_meeting_url(row["meeting_id"]),
        # Milliseconds, because clients use `updated_at` to distinguish consecutive changes.
        "created_at": row["created_at"].astimezone(zone).isoformat(timespec="milliseconds"),
        "updated_at": row["updated_at"].astimezone(zone).isoformat(timespec="milliseconds"),
    }


class ListActionItemsArguments(ToolArguments):
    status: TodoStatus | None = None
    meeting_id: Id | None = None
    folder: schemas.FolderReference | None = None
    assignee: Assignee | None = None
    due_before: IsoDate | None = Field(None, description="On or before.")
    first_day: IsoDate | None = Field(None, alias="from")
    last_day: IsoDate | None = Field(None, alias="to")
    updated_since: schemas.IsoDatetime | None = Field(None, description="Also returns the 60 s before it.")
    limit: Annotated[int, Field(ge=1, le=100)] = 50
    cursor: Cursor | None = None


class ActionItemList(schemas.TrashFlag):
    action_items: list[ActionItem]
    meetings_not_analysed: int
    next_cursor: str | None


@register_tool(
    title="List to-dos",
    returns_content=True,
    get_meeting_ids=lambda page: (row["meeting_id"] for row in page["action_items"]),
)
def list_action_items(access: Access, args: ListActionItemsArguments) -> ActionItemList:
    """To-dos across meetings, least recently updated first. `from` and `to` are meeting dates.
    `meetings_not_analysed` counts meetings never checked for to-dos: read those before saying nothing is open."""
    meeting = read_meeting(access, args.meeting_id) if args.meeting_id else None
    meetings = build_meeting_filter(access, first_day=args.first_day, last_day=args.last_day, folder=args.folder)
    filters = TodoFilter(meetings, args.meeting_id, args.status, args.assignee, args.due_before, args.updated_since)
    cursors = CursorCodec(access, "list_action_items", args.model_dump_json(exclude={"limit", "cursor"}))
    todo_rows, unanalysed_count = list_todos(access, filters, args.limit + 1, cursors.decode_position(args.cursor))
    zone = access.zone
    rows = [_serialize_action_item(row, zone) for row in todo_rows[: args.limit]]

    def build_page(count: int) -> ActionItemList:
        cursor = cursors.encode_next_page(todo_rows, count, time_field="updated_at")
        result = ActionItemList(action_items=rows[:count], meetings_not_analysed=unanalysed_count, next_cursor=cursor)
        return add_trash_flag(result, meeting)

    return fit_page(build_page, len(rows))


class CreateActionItemArguments(ToolArguments):
    description: FindingText
    meeting_id: Id | None = None
    due_on: IsoDate | None = None
    assignee: Assignee | None = None


class ActionItemResult(TypedDict):
    action_item: ActionItem


class CreateActionItemResult(ActionItemResult):
    already_existed: bool


@register_tool(title="Add a to-do", level=Level.APPEND)
def create_action_item(access: Access, args: CreateActionItemArguments) -> CreateActionItemResult:
    """Add a to-do, on a meeting or on none. A repeat within two minutes returns the first. A description that the
    meeting already has is a `conflict`."""
    todo, already_existed = todos.create_todo(
        access, args.description, meeting_id=args.meeting_id, due_on=args.due_on, assignee=args.assignee or ""
    )
    return {"action_item": _serialize_action_item(get_todo_row(todo), access.zone), "already_existed": already_existed}


class UpdateActionItemArguments(ToolArguments):
    action_item_id: Id
    status: TodoStatus | None = None
    description: FindingText | None = None
    due_on: ClearableDate | None = None
    assignee: Assignee | None = None


@register_tool(
    title="Update a to-do",
    level=Level.WRITE,
    returns_content=True,
    destructive=True,
    idempotent=True,
    get_meeting_ids=lambda result: [result["action_item"]["meeting_id"]],
)
def update_action_item(access: Access, args: UpdateActionItemArguments) -> ActionItemResult:
    """Complete, dismiss, reopen or edit a to-do from list_action_items. Send only what changes. An empty `due_on`
    or `assignee` clears it."""
    changes = {name: getattr(args, name) for name in args.model_fields_set - {"action_item_id"}}
    if not changes:
        raise ServiceError("invalid_arguments", "Give at least one of status, description, due_on and assignee.")
    todo = todos.update_todo(access, args.action_item_id, **changes)
    return {"action_item": _serialize_action_item(get_todo_row(todo), access.zone)}
