"""Tools for a meeting's notes and attached documents."""

from bisect import bisect_right
from itertools import accumulate
from typing import Annotated, NotRequired, TypedDict

from pydantic import Field

from accounts.access import Access, Level
from mcp_gateway.pagination import fit_page
from mcp_gateway.registry import register_tool
from mcp_gateway.schemas import Id, MeetingArguments, MeetingCursorArguments, TrashFlag, add_trash_flag
from meetings.pagination import CursorCodec
from meetings.selectors.meetings import (
    DocumentInfo,
    build_document_not_found_error,
    list_documents,
    read_document_texts,
    read_meeting,
)
from meetings.services import meetings
from meetings.summaries.selectors import find_current_summary
from meetings.transcripts.constants import CHAT_DOCUMENT_ID, CHAT_DOCUMENT_NAME
from meetings.transcripts.selectors import has_chat, list_chat_lines

MAX_PAGE_TEXT_CHARS = 30_000
MAX_PAGE_CHAT_MESSAGES = 500


class MeetingNotes(TrashFlag):
    summary: str | None
    notes: str | None
    next_cursor: str | None


@register_tool(title="Get notes", returns_content=True)
def get_meeting_notes(access: Access, args: MeetingCursorArguments) -> MeetingNotes:
    """A meeting's summary text, then the member's own notes."""
    meeting = read_meeting(access, args.meeting_id, "notes__text")
    cursors = CursorCodec(access, "get_meeting_notes", meeting["id"])
    # Once the cursor is in the notes, skip the summary, even if a longer one has replaced it.
    summary_offset, notes_offset = cursors.decode(args.cursor) if args.cursor else (0, 0)
    stored_summary = None if notes_offset else find_current_summary(meeting["id"], "text")
    summary = stored_summary["text"][summary_offset:] if stored_summary else ""
    notes = (meeting["notes__text"] or "")[notes_offset:]

    def build_page(char_count: int) -> MeetingNotes:
        summary_part = summary[:char_count]
        notes_part = notes[: char_count - len(summary_part)]
        next_offsets = (summary_offset + len(summary_part), notes_offset + len(notes_part))
        cursor = cursors.encode(*next_offsets) if char_count < len(summary) + len(notes) else None
        result = MeetingNotes(summary=summary_part or None, notes=notes_part or None, next_cursor=cursor)
        return add_trash_flag(result, meeting)

    return fit_page(build_page, MAX_PAGE_TEXT_CHARS)


class AppendNotesArguments(MeetingArguments):
    text: Annotated[str, Field(min_length=1, max_length=20_000)]


class AppendNotesResult(TypedDict):
    ok: bool
    already_existed: bool


@register_tool(title="Add to notes", level=Level.APPEND)
def append_meeting_notes(access: Access, args: AppendNotesArguments) -> AppendNotesResult:
    """Add Markdown to the end of the member's notes on a meeting. A repeat within two minutes adds nothing."""
    return AppendNotesResult(ok=True, already_existed=not meetings.append_notes(access, args.meeting_id, args.text))


class GetDocumentsArguments(MeetingCursorArguments):
    document_id: Id | None = None


class DocumentText(TypedDict):
    id: str
    name: str
    text: str
    # `pending` or `failed`. Absent once the text has been extracted.
    state: NotRequired[str]
    # Whether extraction stopped at the per-document text limit.
    truncated: NotRequired[bool]


class DocumentList(TrashFlag):
    documents: list[DocumentText]
    next_cursor: str | None


def _serialize_document(entry: DocumentInfo, text: str) -> DocumentText:
    document = DocumentText(id=entry.id, name=entry.name, text=text)
    if entry.state != "ready":
        document["state"] = entry.state
    if entry.truncated:
        document["truncated"] = True
    return document


@register_tool(title="Get documents", returns_content=True)
def get_documents(access: Access, args: GetDocumentsArguments) -> DocumentList:
    """The text of a meeting's attached files, then its chat (id `chat`, as `[mm:ss] Author: text`), or one of them."""
    meeting = read_meeting(access, args.meeting_id)
    entries = [entry for entry in list_documents(meeting["id"]) if args.document_id in (None, entry.id)]
    includes_chat = args.document_id in (None, CHAT_DOCUMENT_ID) and has_chat(meeting["id"])
    if args.document_id and not entries and not includes_chat:
        raise build_document_not_found_error()
    cursors = CursorCodec(access, "get_documents", meeting["id"], args.document_id)
    # A cursor is a document's pk and a character offset, or "chat" and a message's start_ms and number.
    document_pk, *position = cursors.decode(args.cursor) if args.cursor else (0, 0)
    in_chat = document_pk == CHAT_DOCUMENT_ID
    entries = [] if in_chat else [entry for entry in entries if entry.pk >= document_pk]
    offset = position[0] if entries and entries[0].pk == document_pk else 0
    texts = read_document_texts(meeting["id"], entries, offset, MAX_PAGE_TEXT_CHARS)
    start_ms, number = position if in_chat else (0, 0)
    chat = list_chat_lines(meeting["id"], start_ms, number, MAX_PAGE_CHAT_MESSAGES + 1) if includes_chat else []

    def build_page(free_chars: int) -> DocumentList:
        result = add_trash_flag(DocumentList(documents=[], next_cursor=None), meeting)
        start = offset
        for entry, text in zip(entries, texts, strict=True):
            text = text[:free_chars]
            if free_chars:
                result["documents"].append(_serialize_document(entry, text))
            if not free_chars or start + len(text) < entry.chars:
                result["next_cursor"] = cursors.encode(entry.pk, start + len(text))
                return result
            free_chars, start = free_chars - len(text), 0
        # Messages are never split, and a page with nothing else has at least one.
        lines = [line for _, line in chat[:MAX_PAGE_CHAT_MESSAGES]]
        fitting_count = bisect_right(list(accumulate(map(len, lines))), free_chars)
        line_count = fitting_count if entries else max(fitting_count, 1)
        if chat_text := "".join(lines[:line_count]):
            result["documents"].append(DocumentText(id=CHAT_DOCUMENT_ID, name=CHAT_DOCUMENT_NAME, text=chat_text))
        if line_count < len(chat):
            next_message, _ = chat[line_count]
            result["next_cursor"] = cursors.encode(CHAT_DOCUMENT_ID, next_message.start_ms, next_message.number)
        return result

    return fit_page(build_page, MAX_PAGE_TEXT_CHARS)
