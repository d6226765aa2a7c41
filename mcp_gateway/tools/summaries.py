"""Tools for summaries, summary templates and credits."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Annotated, Any, Literal, NotRequired, TypedDict

from pydantic import BeforeValidator, Field, NonNegativeInt

from accounts import credits
from accounts.access import Access, Level
from mcp_gateway import schemas
from mcp_gateway.pagination import PageInfo, fit_page, paginate_rows
from mcp_gateway.registry import register_tool
from mcp_gateway.schemas import Id, IsoDate, MeetingArguments, ToolArguments, add_trash_flag
from mcp_gateway.tools.todos import Assignee, Evidence, FindingText, serialize_evidence
from meetings.pagination import CursorCodec
from meetings.selectors.meetings import build_meeting_url, read_meeting
from meetings.summaries import constants
from meetings.summaries import services as summary_services
from meetings.summaries.constants import FINDING_KINDS
from meetings.summaries.content import UnverifiedFinding, clean_text, resolve_finding_names
from meetings.summaries.selectors import (
    find_current_summary,
    has_language_model,
    list_current_action_items,
    list_summary_templates,
)
from meetings.text import normalize_if_string, truncate_text
from meetings.transcripts.selectors import get_speaker_names


class Finding(TypedDict):
    text: str
    evidence: Evidence


def serialize_finding(row: Mapping[str, Any]) -> Finding:
    return {"text": row["text"], "evidence": serialize_evidence(row)}


class ActionFinding(Finding):
    assignee: str | None
    due_on: str | None


class SummaryResult(schemas.TrashFlag):
    summary: str | None
    engine: str | None
    topics: list[str]
    decisions: list[Finding]
    open_questions: list[Finding]
    action_items: list[ActionFinding]
    revision: int
    url: str
    # The number of model-generated items that were dropped because their quote is not in the transcript.
    items_dropped: NotRequired[int]
    truncated: NotRequired[bool]
    next_cursor: NotRequired[str]


@register_tool(title="Get a summary", returns_content=True)
def get_summary(access: Access, args: schemas.MeetingCursorArguments) -> SummaryResult:
    """The existing summary, or null, with quoted evidence. Starts no work. The `extractive` engine only quotes
    passages, so its empty lists don't mean that nothing was decided. For to-dos' current state, use
    list_action_items."""
    meeting = read_meeting(access, args.meeting_id, "revision")
    fields = ("id", "text", "engine", "topics", "dropped", *FINDING_KINDS)
    summary = find_current_summary(meeting["id"], *fields) or {}
    summary["action_items"] = list_current_action_items(summary.get("action_items", ()), meeting["id"])
    # Deleting a to-do shifts the items after it, so their count is part of the cursor's scope.
    cursors = CursorCodec(access, "get_summary", meeting["id"], summary.get("id"), len(summary["action_items"]))
    (start,) = cursors.decode(args.cursor) if args.cursor else (0,)
    stored_items = [(kind, item) for kind in FINDING_KINDS for item in summary.get(kind, ())][start:]
    names = get_speaker_names(meeting["id"]) if stored_items else {}
    items = [(kind, resolve_finding_names(item, names)) for kind, item in stored_items]
    # Later pages hold only the items that didn't fit.
    text, topics = ("", []) if start else (summary.get("text", ""), summary.get("topics", []))

    def build_page(count: int, char_count: int) -> SummaryResult:
        by_kind = {key: [item for kind, item in items[:count] if kind == key] for key in FINDING_KINDS}
        result: SummaryResult = {
            "summary": truncate_text(text, char_count) if text else None,
            "engine": summary.get("engine"),
            "topics": topics,
            "decisions": list(map(serialize_finding, by_kind["decisions"])),
            "open_questions": list(map(serialize_finding, by_kind["open_questions"])),
            "action_items": [
                {**serialize_finding(item), "assignee": item["assignee"] or None, "due_on": item["due_on"]}
                for item in by_kind["action_items"]
            ],
            "revision": meeting["revision"],
            "url": build_meeting_url(meeting["id"]),
        }
        add_trash_flag(result, meeting)
        if summary.get("dropped"):
            result["items_dropped"] = summary["dropped"]
        if count < len(items):
            result["next_cursor"] = cursors.encode(start + count)
        if count < len(items) or char_count < len(text):
            result["truncated"] = True
        return result

    # Truncate the text only if it doesn't fit on a page with one item.
    char_count = len(fit_page(lambda char_count: build_page(1, char_count), len(text))["summary"] or "")
    return fit_page(lambda count: build_page(count, char_count), len(items))


class RequestSummaryArguments(MeetingArguments):
    template_id: Id | None = None


class RequestSummaryResult(TypedDict):
    ok: bool
    job: schemas.JobProgress
    alreadyQueued: NotRequired[bool]


@register_tool(title="Request a summary", level=Level.WRITE)
def request_summary(access: Access, args: RequestSummaryArguments) -> RequestSummaryResult:
    """Have the server write a new summary, only when the user asks: a model's may cost credits; an extractive
    one is free. Watch `job` in get_meeting; don't call this again to poll. To write one yourself, for free, use
    save_summary."""
    job, already_queued = summary_services.request_summary(access, args.meeting_id, args.template_id)
    result = RequestSummaryResult(ok=True, job=schemas.serialize_job(vars(job)))
    return {**result, "alreadyQueued": True} if already_queued else result


class FindingArguments(ToolArguments):
    text: FindingText
    quote: Annotated[str, Field(max_length=constants.MAX_QUOTE_CHARS)]
    start_ms: NonNegativeInt | None = None


class ActionItemArguments(FindingArguments):
    assignee: Assignee | None = None
    due_on: IsoDate | None = None


Topic = Annotated[str, Field(min_length=1, max_length=constants.MAX_TOPIC_CHARS), BeforeValidator(normalize_if_string)]


class SaveSummaryArguments(MeetingArguments):
    expected_revision: NonNegativeInt
    summary: Annotated[str, Field(max_length=constants.MAX_SUMMARY_CHARS, description="Markdown.")]
    topics: Annotated[list[Topic], Field(max_length=constants.MAX_TOPICS)] | None = None
    decisions: Annotated[list[FindingArguments], Field(max_length=constants.MAX_FINDINGS)] | None = None
    open_questions: Annotated[list[FindingArguments], Field(max_length=constants.MAX_FINDINGS)] | None = None
    action_items: Annotated[list[ActionItemArguments], Field(max_length=constants.MAX_FINDINGS)] | None = None


class SaveSummaryResult(TypedDict):
    revision: int
    action_items_added: int


@register_tool(title="Save a summary", level=Level.APPEND, atomic=False)
def save_summary(access: Access, args: SaveSummaryArguments) -> SaveSummaryResult:
    """Store a summary that you wrote, with `revision` from get_summary. Each `quote` is consecutive words from
    get_transcript, without names or times; add `start_ms` if they occur twice. Action items become to-dos.
    Replacing a written summary needs write access, and keeps the old one."""
    text = clean_text(args.summary, "summary", constants.MAX_SUMMARY_CHARS)
    findings = {kind: [UnverifiedFinding(**dict(item)) for item in getattr(args, kind) or ()] for kind in FINDING_KINDS}
    saved = summary_services.save_summary(
        access, args.meeting_id, args.expected_revision, text, args.topics or (), findings
    )
    return {"revision": saved.revision, "action_items_added": saved.todos_added}


class TemplateRow(TypedDict):
    id: str
    name: str
    description: str
    is_core: bool


class TemplateList(PageInfo):
    templates: list[TemplateRow]
    model_available: bool


@register_tool(title="List summary templates")
def list_templates(access: Access, args: schemas.CursorArguments) -> TemplateList:
    """Summary templates, built in (`is_core`) and the user's own. request_summary takes an id if
    `model_available`."""
    rows = [
        TemplateRow(id=template.id, name=template.name, description=template.description, is_core=template.is_core)
        for template in list_summary_templates(access)
    ]

    def build_result(items: list[TemplateRow], page: PageInfo) -> TemplateList:
        return TemplateList(templates=items, model_available=has_language_model(), **page)

    cursors = CursorCodec(access, "list_templates")
    return paginate_rows(build_result, rows, itemgetter("id", "name"), cursors, args.cursor)


class Credits(TypedDict):
    balance_minutes: int | None
    subscription_minutes: int | None
    extra_minutes: int | None
    subscription_status: Literal["active", "unmetered"]


@register_tool(title="Get credits")
def get_credits(access: Access, args: ToolArguments) -> Credits:
    """The minutes left for summaries and transcription. They are null on an unmetered plan."""
    balance = credits.get_balance(access.actor_id)
    return Credits(
        balance_minutes=balance.total if balance else None,
        subscription_minutes=balance.subscription if balance else None,
        extra_minutes=balance.extra if balance else None,
        subscription_status="active" if balance else "unmetered",
    )
