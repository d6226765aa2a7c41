"""Tools that list folders and tags, and move, tag, archive or redate a meeting."""

from operator import itemgetter
from typing import Annotated, TypedDict

from pydantic import Field

from accounts.access import Access, Level
from audinote_common.dates import parse_date_or_datetime
from audinote_common.exceptions import ServiceError
from mcp_gateway.pagination import PageInfo, paginate_rows
from mcp_gateway.registry import register_tool
from mcp_gateway.schemas import CursorArguments, FolderLabel, FolderReference, MeetingArguments, format_local_datetime
from meetings.constants import MAX_TAG_CHARS, MAX_TAGS_PER_MEETING
from meetings.pagination import CursorCodec
from meetings.selectors import tags
from meetings.selectors.folders import FolderTree
from meetings.services import meetings


class FolderRow(TypedDict):
    id: str
    name: str
    parent_id: str | None
    description: str | None


class FolderList(PageInfo):
    folders: list[FolderRow]


@register_tool(title="List folders", returns_content=True)
def list_folders(access: Access, args: CursorArguments) -> FolderList:
    """The folders in scope, each after its parent."""
    rows = [
        FolderRow(id=node.id, name=node.name, parent_id=node.parent_id, description=node.description or None)
        for node, _ in FolderTree.load_visible(access).walk()
    ]
    get_key, cursors = itemgetter("id", "name", "parent_id"), CursorCodec(access, "list_folders")
    return paginate_rows(lambda items, page: FolderList(folders=items, **page), rows, get_key, cursors, args.cursor)


class TagRow(TypedDict):
    name: str
    meeting_count: int


class TagList(PageInfo):
    tags: list[TagRow]


@register_tool(title="List tags", returns_content=True)
def list_tags(access: Access, args: CursorArguments) -> TagList:
    """The tags on meetings, for the `tag` filter."""
    rows = [TagRow(name=name, meeting_count=count) for name, count in tags.list_tags(access)]
    get_key, cursors = itemgetter("name"), CursorCodec(access, "list_tags")
    return paginate_rows(lambda items, page: TagList(tags=items, **page), rows, get_key, cursors, args.cursor)


TagNames = Annotated[list[Annotated[str, Field(max_length=MAX_TAG_CHARS)]], Field(max_length=MAX_TAGS_PER_MEETING)]


class OrganizeMeetingArguments(MeetingArguments):
    folder: FolderReference | None = None
    add_tags: TagNames | None = None
    remove_tags: TagNames | None = None
    archived: bool | None = None
    recorded_at: Annotated[str, Field(max_length=40, description="ISO date, or date and time.")] | None = None


class OrganizedMeeting(TypedDict):
    id: str
    title: str
    folder: FolderLabel | None
    tags: list[str]
    archived: bool
    recorded_at: str


class OrganizeMeetingResult(TypedDict):
    meeting: OrganizedMeeting


@register_tool(title="Organize a meeting", level=Level.WRITE, destructive=True, idempotent=True)
def organize_meeting(access: Access, args: OrganizeMeetingArguments) -> OrganizeMeetingResult:
    """Move, tag, archive or redate a meeting. A missing folder is created; `/` is the top."""
    if args.model_fields_set == {"meeting_id"}:
        raise ServiceError("invalid_arguments", "Give folder, add_tags, remove_tags, archived or recorded_at.")
    meeting = meetings.organize_meeting(
        access,
        args.meeting_id,
        folder=args.folder,
        add_tags=args.add_tags or (),
        remove_tags=args.remove_tags or (),
        archived=args.archived,
        recorded_at=None if args.recorded_at is None else parse_date_or_datetime(args.recorded_at, "recorded_at"),
    )
    organized = OrganizedMeeting(
        id=meeting.pk,
        title=meeting.title,
        folder=FolderLabel(id=meeting.folder.id, name=meeting.folder.name) if meeting.folder else None,
        tags=tags.list_meeting_tags(meeting.pk),
        archived=meeting.archived,
        recorded_at=format_local_datetime(meeting.recorded_at, access.zone),
    )
    return OrganizeMeetingResult(meeting=organized)
