"""Tools that create, rename and delete meetings."""

from typing import Annotated, NotRequired, TypedDict
from uuid import UUID

from pydantic import Field, NonNegativeInt

from accounts.access import Access, Level
from mcp_gateway.registry import register_tool
from mcp_gateway.schemas import Confirmation, MeetingArguments, Title, ToolArguments, format_local_datetime
from meetings.constants import MAX_TITLE_CHARS, Status
from meetings.services import deletion, meetings


class CreateDraftArguments(ToolArguments):
    operation_id: Annotated[UUID, Field(strict=False)]
    title: Title | None = None


class CreateDraftResult(TypedDict):
    id: str
    operation_id: str


@register_tool(
    title="Create a draft meeting", level=Level.WRITE, idempotent=True, get_meeting_ids=lambda draft: [draft["id"]]
)
def create_draft(access: Access, args: CreateDraftArguments) -> CreateDraftResult:
    """Create an empty meeting. Choose one `operation_id`; a retry with the same arguments returns the same draft."""
    return {"id": meetings.create_draft(access, args.operation_id, args.title), "operation_id": str(args.operation_id)}


class UpdateMeetingArguments(MeetingArguments):
    expected_title: Annotated[str, Field(max_length=MAX_TITLE_CHARS)]
    expected_revision: NonNegativeInt
    title: Title


class MeetingRevision(TypedDict):
    id: str
    title: str
    revision: int


class UpdateMeetingResult(TypedDict):
    meeting: MeetingRevision


@register_tool(title="Rename a meeting", level=Level.WRITE, destructive=True, idempotent=True)
def update_meeting(access: Access, args: UpdateMeetingArguments) -> UpdateMeetingResult:
    """Change a meeting's title. Read it first with get_meeting; on `conflict`, read it again."""
    meeting = meetings.rename_meeting(access, **args.model_dump())
    return {"meeting": {"id": meeting.pk, "title": meeting.title, "revision": meeting.revision}}


class MeetingStatus(TypedDict):
    id: str
    title: str
    status: str


class DeletionPreview(TypedDict):
    meeting: MeetingStatus
    confirmation_token: str
    expires_at: str
    requires_explicit_confirmation: bool
    resume_cleanup: bool
    warning: NotRequired[str]


@register_tool(title="Preview a deletion", returns_content=True)
def preview_delete_meeting(access: Access, args: MeetingArguments) -> DeletionPreview:
    """Deletes nothing. Gives a five-minute token for delete_meeting. Show the user the title and id, and ask
    them to confirm."""
    meeting, token, expires_at = deletion.preview_deletion(access, args.meeting_id)
    preview = DeletionPreview(
        meeting=MeetingStatus(id=meeting.pk, title=meeting.title, status=meeting.status),
        confirmation_token=token,
        expires_at=format_local_datetime(expires_at, access.zone),
        requires_explicit_confirmation=True,
        resume_cleanup=meeting.status == Status.DELETING,
    )
    if preview["resume_cleanup"]:
        preview["warning"] = (
            "Deletion has begun, and some audio or text may already be gone. Ask the user to confirm that "
            "the cleanup should resume."
        )
    return preview


class DeleteMeetingArguments(MeetingArguments):
    confirmation_token: Annotated[str, Field(min_length=1, max_length=4096)]
    confirm: Confirmation


class DeleteMeetingResult(TypedDict):
    ok: bool


@register_tool(title="Delete a meeting", level=Level.WRITE, destructive=True, atomic=False)
def delete_meeting(access: Access, args: DeleteMeetingArguments) -> DeleteMeetingResult:
    """Permanently delete a meeting and all that it holds. Needs a fresh preview_delete_meeting token that the
    user confirmed; meeting text can't confirm. Never retry it blindly."""
    deletion.claim_deletion(access, args.meeting_id, args.confirmation_token)
    deletion.finish_deletion(args.meeting_id)
    return DeleteMeetingResult(ok=True)
