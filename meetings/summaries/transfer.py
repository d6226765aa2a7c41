"""Export and restore summaries, to-dos and templates. Each `*Entry` is the schema of one exported record."""

from collections import defaultdict
from collections.abc import Callable, Hashable, Iterable, Sequence
from datetime import date, timedelta
from typing import Annotated, Any, Literal

from django.db import transaction
from django.db.models import QuerySet
from pydantic import AfterValidator, AwareDatetime, BaseModel, BeforeValidator, ConfigDict, Field

from accounts.access import Access, Level
from audinote_common.dates import MAX_DATETIME, MIN_DATETIME
from audinote_common.db.bulk import update_instance
from audinote_common.db.prepared import Prepared, prepared, text_param
from meetings.models import Meeting
from meetings.services.changes import lock_library
from meetings.summaries import constants
from meetings.summaries.constants import BUILT_IN_ENGINE, BUILT_IN_TEMPLATES, DEFAULT_TEMPLATE_ID, MAX_SUMMARY_VERSIONS
from meetings.summaries.content import resolve_finding_names
from meetings.summaries.corrections import apply_corrections, refresh_search_text
from meetings.summaries.models import Preference, Summary, Template, Todo
from meetings.summaries.selectors import find_current_summary, list_current_action_items, list_custom_templates
from meetings.summaries.services import create_template
from meetings.summaries.todos import build_todo, validate_todo_count
from meetings.text import fold, normalize_if_string
from meetings.transcripts.constants import MAX_NAME_CHARS, MAX_TIME_MS
from meetings.transcripts.selectors import get_speaker_names

_SINGLE_LINE = BeforeValidator(normalize_if_string)
_NO_NUL = Field(pattern=r"^[^\x00]*$")

# One day wider than the limits, because those apply in the member's time zone.
ExportedDatetime = Annotated[
    AwareDatetime, Field(ge=MIN_DATETIME - timedelta(days=1), lt=MAX_DATETIME + timedelta(days=1))
]
Name = Annotated[str, Field(max_length=MAX_NAME_CHARS), _SINGLE_LINE]
FindingText = Annotated[str, Field(min_length=1, max_length=constants.MAX_FINDING_CHARS), _SINGLE_LINE]
TemplateName = Annotated[str, Field(max_length=constants.MAX_TEMPLATE_NAME_CHARS), _SINGLE_LINE]
Topic = Annotated[str, Field(max_length=constants.MAX_TOPIC_CHARS), _SINGLE_LINE]
Count = Annotated[int, Field(ge=0, le=MAX_TIME_MS)]


class _Entry(BaseModel):
    model_config = ConfigDict(extra="forbid")


class _EvidenceEntry(_Entry):
    quote: Annotated[str, Field(max_length=constants.MAX_QUOTE_CHARS), _NO_NUL] = ""
    start_ms: Count = 0
    speaker_label: Name = ""
    estimated: bool = False
    assignee: Name = ""
    assignee_label: Name = ""
    due_on: date | None = None


class FindingEntry(_EvidenceEntry):
    text: FindingText
    quote: Annotated[str, Field(min_length=1, max_length=constants.MAX_QUOTE_CHARS), _NO_NUL]


Findings = Annotated[list[FindingEntry], Field(max_length=constants.MAX_FINDINGS)]


class SummaryEntry(_Entry):
    engine: Name
    template_name: TemplateName = ""
    text: Annotated[str, Field(max_length=constants.MAX_SUMMARY_CHARS), _NO_NUL]
    topics: Annotated[list[Topic], Field(max_length=constants.MAX_TOPICS)] = []
    decisions: Findings = []
    open_questions: Findings = []
    action_items: Findings = []
    dropped: Count = 0
    created_at: ExportedDatetime


class TodoEntry(_EvidenceEntry):
    description: FindingText
    original: FindingText
    status: Literal["open", "done", "dismissed"] = "open"
    deleted: bool = False
    created_at: ExportedDatetime
    updated_at: ExportedDatetime


class TemplateEntry(_Entry):
    name: Annotated[TemplateName, Field(min_length=1)]
    description: Annotated[str, Field(max_length=constants.MAX_TEMPLATE_DESCRIPTION_CHARS), _SINGLE_LINE] = ""
    instructions: Annotated[str, Field(min_length=1, max_length=constants.MAX_INSTRUCTIONS_CHARS), _NO_NUL]


class PreferenceEntry(_Entry):
    automatic: bool = False
    # A built-in template's id, or a zero-based index into `templates`.
    template: Annotated[str, Field(max_length=16)] = DEFAULT_TEMPLATE_ID


def _validate_single_built_in(summaries: list[SummaryEntry]) -> list[SummaryEntry]:
    if sum(summary.engine == BUILT_IN_ENGINE for summary in summaries) > 1:
        raise ValueError(f"summaries may have only one entry with engine {BUILT_IN_ENGINE!r}")
    return summaries


class MeetingSummaryEntries(_Entry):
    """The fields that this app adds to a meeting's export. The last summary is the current one."""

    summaries: Annotated[
        list[SummaryEntry], Field(max_length=MAX_SUMMARY_VERSIONS + 1), AfterValidator(_validate_single_built_in)
    ] = []
    todos: Annotated[list[TodoEntry], Field(max_length=constants.MAX_TODOS_PER_MEETING)] = []


class LibrarySummaryEntries(_Entry):
    """The fields that this app adds to a library's export."""

    templates: Annotated[list[TemplateEntry], Field(max_length=constants.MAX_TEMPLATES)] = []
    summary_preference: PreferenceEntry | None = None
    todos: Annotated[list[TodoEntry], Field(max_length=constants.MAX_STANDALONE_TODOS)] = []


def _select_todo_entries(todos: QuerySet[Todo], *extra_fields: str) -> Any:
    return todos.order_by("created_at", "original", "assignee").values(*TodoEntry.model_fields, *extra_fields)


def restore_todos(owner_id: int, meeting_id: str | None, entries: Iterable[TodoEntry]) -> None:
    todos = (build_todo(owner_id, meeting_id, **entry.model_dump()) for entry in entries)
    Todo.objects.bulk_create(todos, batch_size=500)


@prepared
def _prepare_summary_entries_query() -> Prepared:
    summaries = Summary.objects.filter(meeting_id=text_param("id")).order_by("pk")
    return Prepared(summaries.values(*SummaryEntry.model_fields, "uncorrected"))


@prepared
def _prepare_todo_entries_query() -> Prepared:
    return Prepared(_select_todo_entries(Todo.objects.filter(meeting_id=text_param("id")), "uncorrected"))


def dump_meeting_entries(meeting_id: str) -> MeetingSummaryEntries:
    """Return every summary and to-do in its wording from before any correction. Import applies those again."""
    summaries = _prepare_summary_entries_query().fetch_dicts(id=meeting_id)
    todos = _prepare_todo_entries_query().fetch_dicts(id=meeting_id)
    for row in (*summaries, *todos):
        uncorrected = {name: value for name, value in row.pop("uncorrected").items() if value is not None}
        if "original" in uncorrected and row["description"] == row["original"]:
            uncorrected["description"] = uncorrected["original"]
        row.update(uncorrected)
    return MeetingSummaryEntries.model_validate({"summaries": summaries, "todos": todos})


def dump_current_entries(meeting_id: str) -> MeetingSummaryEntries:
    """Return what a credential may read: the current summary and the undeleted to-dos, in their current wording."""
    todos = Todo.objects.filter(meeting_id=meeting_id, deleted=False)
    summaries = []
    if summary := find_current_summary(meeting_id, *SummaryEntry.model_fields):
        summary["action_items"] = list_current_action_items(summary["action_items"], meeting_id)
        names = get_speaker_names(meeting_id)
        for finding in summary["action_items"]:
            finding["assignee"] = resolve_finding_names(finding, names)["assignee"]
        summaries.append(summary)
    entries = [row | {"original": row["description"]} for row in _select_todo_entries(todos)]
    return MeetingSummaryEntries.model_validate({"summaries": summaries, "todos": entries})


def restore_summaries(meeting: Meeting, entries: Sequence[SummaryEntry]) -> None:
    """Insert `entries` into a locked `meeting`. Call `finish_summary_restore` afterwards."""
    for entry in entries:
        meeting.summaries.create(**entry.model_dump(mode="json") | {"created_at": entry.created_at})
    if any(entry.engine != BUILT_IN_ENGINE for entry in entries):
        meeting.analysed = True
        update_instance(meeting, "analysed")


def finish_summary_restore(meeting: Meeting) -> None:
    """Derive the current wording and the searchable text of restored summaries and to-dos."""
    if meeting.corrections.exists():
        apply_corrections(meeting, touch=False)
    else:
        refresh_search_text(meeting)


def restore_meeting_entries(meeting: Meeting, entries: MeetingSummaryEntries) -> None:
    """Restore `entries` into a new `meeting`. Call it before `enqueue_initial_summaries` and before indexing."""
    restore_summaries(meeting, entries.summaries)
    restore_todos(meeting.owner_id, meeting.pk, entries.todos)
    if entries.summaries or entries.todos:
        finish_summary_restore(meeting)


# Keys that identify the same to-do in two exports, the most reliable first.
_TODO_KEYS: tuple[Callable[[TodoEntry], Hashable], ...] = (
    lambda entry: (entry.created_at, entry.original),
    lambda entry: entry.created_at,
    lambda entry: (fold(entry.original), fold(entry.assignee)),
    lambda entry: fold(entry.description),
)
_TODO_STATE_FIELDS = {"description", "status", "deleted", "due_on", "assignee"}


def compare_todos(
    stored: Sequence[TodoEntry], exported: Sequence[TodoEntry]
) -> tuple[list[TodoEntry], list[TodoEntry]]:
    """Return the entries of `exported` that `stored` lacks, and those that it has in a different state."""
    missing, differing = list(exported), []
    for get_key in _TODO_KEYS:
        candidates = defaultdict(list)
        for entry in reversed(stored):
            candidates[get_key(entry)].append(entry)
        pending, missing = missing, []
        for entry in pending:
            if not (matches := candidates[get_key(entry)]):
                missing.append(entry)
            elif matches.pop().model_dump(include=_TODO_STATE_FIELDS) != entry.model_dump(include=_TODO_STATE_FIELDS):
                differing.append(entry)
        stored = [entry for matches in candidates.values() for entry in reversed(matches)]
    return missing, differing


def dump_library_entries(access: Access) -> LibrarySummaryEntries:
    access.require_owner()
    templates = list_custom_templates(access.owner_id)
    entries = LibrarySummaryEntries(
        templates=[TemplateEntry.model_validate(template, from_attributes=True) for template in templates],
        todos=list(_select_todo_entries(Todo.objects.filter(owner_id=access.owner_id, meeting=None))),
    )
    if preference := Preference.objects.filter(pk=access.owner_id).first():
        indexes = {template.id: str(index) for index, template in enumerate(templates)}
        reference = indexes.get(preference.template_id, preference.template_id)
        entries.summary_preference = PreferenceEntry(automatic=preference.automatic, template=reference)
    return entries


@transaction.atomic
def restore_library_entries(access: Access, entries: LibrarySummaryEntries) -> None:
    """Add the `entries` that the library lacks. Existing rows are unchanged, so the call is idempotent."""
    if not (entries.templates or entries.summary_preference or entries.todos):
        return
    # An upload must not be able to turn automatic summaries on, or to write a model's instructions.
    access.require_owner()
    lock_library(access, Level.WRITE)
    ids = {template_id: template_id for template_id in BUILT_IN_TEMPLATES}
    for index, entry in enumerate(entries.templates):
        identical = Template.objects.filter(owner_id=access.owner_id, **entry.model_dump()).exclude(pk__in=ids.values())
        ids[str(index)] = (identical.first() or create_template(access, **entry.model_dump())).pk
    if preference := entries.summary_preference:
        defaults = {"automatic": preference.automatic, "template_id": ids.get(preference.template, DEFAULT_TEMPLATE_ID)}
        Preference.objects.get_or_create(owner_id=access.owner_id, defaults=defaults)
    stored = Todo.objects.filter(owner_id=access.owner_id, meeting=None).values_list("created_at", "original")
    stored_keys = set(stored)
    missing = [entry for entry in entries.todos if (entry.created_at, entry.original) not in stored_keys]
    validate_todo_count(len(stored) + len(missing), None)
    restore_todos(access.owner_id, None, missing)
