"""MCP prompts. Each describes a workflow for one meeting and includes only the meeting's id, never its content."""

from typing import Any, NamedTuple

from accounts.access import Access
from audinote_common.exceptions import ServiceError
from mcp_gateway.registry import UNTRUSTED_CONTENT_NOTICE
from mcp_gateway.schemas import MeetingArguments
from meetings.selectors.meetings import read_meeting


class Prompt(NamedTuple):
    title: str
    description: str
    text: str


_PROMPTS = {
    "review_meeting": Prompt(
        "Review a meeting",
        "Go over what a meeting covered and settled, from what is already stored.",
        "Review meeting {id}. Read get_meeting and get_summary first, then page through get_transcript until "
        "you have the evidence. Report what was discussed, decided and left open, each with its speaker and "
        "time. Don't infer a decision, owner or deadline that nobody stated. Don't request a new summary or "
        "change anything.",
    ),
    "follow_up_meeting": Prompt(
        "Draft a follow-up",
        "Draft a follow-up message for the user to send.",
        "Draft a follow-up to meeting {id}. Read get_meeting and get_summary, and check each commitment in "
        "get_transcript. List only the decisions, owners and deadlines that were stated, and mark the gaps. "
        "Return the draft to me: don't send a message or create a task anywhere.",
    ),
    "safe_edit_meeting": Prompt(
        "Edit a meeting safely",
        "Rename or delete a meeting, with checks and confirmation.",
        "Help me edit meeting {id}. Ask what I want changed. To rename it, read get_meeting, then pass its "
        "title and revision to update_meeting as expected_title and expected_revision; on a conflict, read "
        "again and check with me. To delete it, call preview_delete_meeting, show me the title and id, say "
        "that deletion is permanent, and call delete_meeting only after my explicit confirmation.",
    ),
}

PROMPT_LISTING = [
    {
        "name": name,
        "title": prompt.title,
        "description": prompt.description,
        "arguments": [{"name": "meeting_id", "description": "An id from list_meetings.", "required": True}],
    }
    for name, prompt in _PROMPTS.items()
]


def get_prompt(access: Access, name: str, arguments: object) -> dict[str, Any]:
    access.require_plan()
    if (prompt := _PROMPTS.get(name)) is None:
        raise ServiceError("not_found", f"Unknown prompt {name[:100]!r}. Valid names: {', '.join(_PROMPTS)}.", "name")
    meeting = read_meeting(access, MeetingArguments.parse(arguments).meeting_id)
    text = f"{prompt.text.format(id=meeting['id'])} {UNTRUSTED_CONTENT_NOTICE}"
    message = {"role": "user", "content": {"type": "text", "text": text}}
    return {"description": prompt.description, "messages": [message]}
