"""Read summaries, templates and to-dos.

A function that takes a `meeting_id` without an `Access` expects its caller to have checked the meeting's visibility.
"""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Exists, OuterRef, Q, QuerySet, Subquery
from django.db.models.functions import StrIndex
from django.db.models.lookups import GreaterThan
from django.utils.translation import gettext

from accounts.access import Access
from audinote_common.db.prepared import (
    Prepared,
    build_exists_filter,
    date_param,
    int_param,
    prepared,
    text_param,
    time_param,
)
from audinote_common.exceptions import ServiceError
from meetings.models import Job, MeetingQuerySet
from meetings.selectors.meetings import MeetingFilter, read_meeting
from meetings.summaries.constants import (
    BUILT_IN_ENGINE,
    BUILT_IN_TEMPLATES,
    FINDING_KINDS,
    SUMMARY_JOB_KIND,
    SummaryTemplate,
    TodoStatus,
)
from meetings.summaries.content import normalize_quote, resolve_finding_names
from meetings.summaries.models import Preference, Summary, Template, Todo
from meetings.transcripts.models import Speaker
from meetings.transcripts.selectors import get_speaker_names
from meetings.transcripts.tokenization import split_words

# `updated_at` is set before its transaction commits, so `updated_since` is moved back by this much.
SYNC_OVERLAP = timedelta(seconds=60)
_WHOLE_LIBRARY = MeetingFilter()
_TODO_FIELDS = ("id", "description", "status", "due_on", "assignee", "meeting_id", "created_at", "updated_at")
_EVIDENCE_FIELDS = ("quote", "start_ms", "speaker_label", "estimated")


def has_language_model() -> bool:
    return bool(settings.AUDINOTE_LLM_URL)


@prepared
def _prepare_current_summary_query(fields: tuple[str, ...]) -> Prepared:
    return Prepared(Summary.objects.filter(meeting_id=text_param("id")).order_by("-pk").values(*fields)[:1])


def find_current_summary(meeting_id: str, *fields: str) -> dict[str, Any] | None:
    return _prepare_current_summary_query(fields).fetch_first(id=meeting_id)


def find_written_summary_id(meeting_id: str) -> int | None:
    """Return the id of the current summary, or None if there is none or it is the built-in one."""
    current = find_current_summary(meeting_id, "id", "engine")
    return current["id"] if current and current["engine"] != BUILT_IN_ENGINE else None


def list_summary_versions(access: Access, meeting_id: str) -> list[dict[str, Any]]:
    """Return the meeting's summaries, the current one first, with current speaker names in their findings."""
    read_meeting(access, meeting_id)
    names = get_speaker_names(meeting_id)
    fields = ("id", "engine", "template_name", "text", "topics", "dropped", "created_at", *FINDING_KINDS)
    return [
        version | {kind: [resolve_finding_names(finding, names) for finding in version[kind]] for kind in FINDING_KINDS}
        for version in Summary.objects.filter(meeting_id=meeting_id).order_by("-pk").values(*fields)
    ]


def filter_current_summaries() -> QuerySet[Summary]:
    return Summary.objects.filter(~Exists(Summary.objects.filter(meeting=OuterRef("meeting"), pk__gt=OuterRef("pk"))))


def filter_searchable_summaries() -> QuerySet[Summary]:
    """Return every meeting's current summary, except built-in ones. Search indexes their `searchable` field."""
    return filter_current_summaries().exclude(engine=BUILT_IN_ENGINE)


def filter_unanalysed_meetings(meetings: MeetingQuerySet) -> MeetingQuerySet:
    """Return those of `meetings` that have a transcript but no summary by a model or an assistant."""
    return meetings.filter(analysed=False, turn_count__gt=0)


@prepared
def _prepare_todo_wordings_query() -> Prepared:
    todos = Todo.objects.filter(meeting_id=text_param("id")).exclude(quote="")
    return Prepared(todos.order_by("-created_at").values_list("original", "description", "deleted"))


def list_current_action_items(items: Sequence[Mapping[str, Any]], meeting_id: str) -> list[dict[str, Any]]:
    """Return a summary's action items with the wording that their to-dos have now, except for the deleted ones."""
    if not items:
        return []
    by_original = defaultdict(list)
    for original, description, deleted in _prepare_todo_wordings_query().fetch_rows(id=meeting_id):
        by_original[normalize_quote(original)].append((description if description != original else None, deleted))
    current = []
    for item in items:
        # Items with the same wording pair with their to-dos in order of creation.
        matches = by_original[normalize_quote(item["text"])] or [(None, False)]
        edited_text, deleted = matches.pop() if len(matches) > 1 else matches[0]
        if not deleted:
            current.append({**item, "text": edited_text or item["text"]})
    return current


def build_search_text(summary: Summary) -> str:
    action_items = list_current_action_items(summary.action_items, summary.meeting_id)
    findings = [finding["text"] for finding in (*summary.decisions, *summary.open_questions, *action_items)]
    return "\n".join(filter(None, [summary.text, ", ".join(summary.topics), *findings]))


@prepared
def _prepare_custom_templates_query() -> Prepared:
    templates = Template.objects.filter(owner_id=int_param("member")).order_by("created_at", "pk")
    return Prepared(templates.values_list("id", "name", "description", "instructions"))


def list_custom_templates(member_id: int) -> list[SummaryTemplate]:
    return [SummaryTemplate(*row) for row in _prepare_custom_templates_query().fetch_rows(member=member_id)]


def list_summary_templates(access: Access) -> list[SummaryTemplate]:
    built_in = [
        template._replace(name=gettext(template.name), description=gettext(template.description))
        for template in BUILT_IN_TEMPLATES.values()
    ]
    return built_in + list_custom_templates(access.owner_id)


def build_template_not_found_error() -> ServiceError:
    return ServiceError("not_found", "No such template. Use an id from list_templates.", "template_id")


def get_summary_template(member_id: int, template_id: str) -> SummaryTemplate:
    if template := BUILT_IN_TEMPLATES.get(template_id):
        return template
    for template in list_custom_templates(member_id):
        if template.id == template_id:
            return template
    raise build_template_not_found_error()


def get_summary_preference(member_id: int) -> Preference:
    return Preference.objects.filter(pk=member_id).first() or Preference(owner_id=member_id)


def build_assignee_key(name: str) -> str:
    """Return the folded words of `name`, padded with spaces so that "Ana" matches "Ana Ruiz" but not "Diana"."""
    return f" {' '.join(split_words(name)) or name} " if name else ""


def filter_visible_todos(access: Access, meeting_filter: MeetingFilter = _WHOLE_LIBRARY) -> QuerySet[Todo]:
    """Return the to-dos of visible meetings. Standalone to-dos need whole-library scope and no `meeting_filter`."""
    is_visible = build_exists_filter(meeting_filter.filter_meetings(access).filter(pk=OuterRef("meeting_id")))
    if access.folder_ids is None and meeting_filter == _WHOLE_LIBRARY:
        is_visible |= Q(meeting=None)
    return Todo.objects.filter(is_visible, owner_id=access.owner_id, deleted=False)


def select_todo_rows(todos: QuerySet[Todo]) -> QuerySet[Todo, Any]:
    """Return `todos` as dicts, with the meeting's title and the current name of the quoted `speaker`."""
    speaker = Speaker.objects.filter(meeting_id=OuterRef("meeting_id"), label=OuterRef("speaker_label")).values("name")
    rows: QuerySet[Todo, Any] = todos.values(
        *_TODO_FIELDS, *_EVIDENCE_FIELDS, "meeting__title", speaker=Subquery(speaker)
    )
    return rows


def select_active_todo_rows(todos: QuerySet[Todo]) -> QuerySet[Todo, Any]:
    """Return the rows of the `todos` that are neither deleted nor dismissed, in order of creation."""
    active = todos.filter(deleted=False).exclude(status=TodoStatus.DISMISSED)
    return select_todo_rows(active.order_by("created_at", "pk"))


@prepared
def _prepare_meeting_todos_query() -> Prepared:
    return Prepared(select_active_todo_rows(Todo.objects.filter(meeting_id=text_param("id"))))


def list_meeting_todos(meeting_id: str) -> list[dict[str, Any]]:
    return _prepare_meeting_todos_query().fetch_dicts(id=meeting_id)


@prepared
def _prepare_todo_instances_query() -> Prepared:
    return Prepared(Todo.objects.filter(meeting_id=text_param("id")).order_by("created_at", "pk"))


def list_todo_instances(meeting_id: str) -> list[Todo]:
    """Return the meeting's to-dos in order of creation, including the soft-deleted ones."""
    return _prepare_todo_instances_query().fetch_instances(id=meeting_id)


@prepared
def _prepare_todo_row_query() -> Prepared:
    return Prepared(select_todo_rows(Todo.objects.filter(pk=text_param("id"))))


def get_todo_row(todo: Todo) -> dict[str, Any]:
    return _prepare_todo_row_query().fetch_dicts(id=todo.pk)[0]


@dataclass(frozen=True)
class TodoFilter:
    meeting_filter: MeetingFilter = field(default_factory=MeetingFilter)
    meeting_id: str | None = None
    status: str | None = None
    assignee: str | None = None
    due_before: date | None = None  # Inclusive.
    updated_since: datetime | None = None


class TodoPage(NamedTuple):
    rows: list[dict[str, Any]]
    meetings_not_analysed: int


@prepared
def _prepare_todo_page_queries(
    access: Access, meeting_filter: MeetingFilter, filter_names: frozenset[str], limit: int
) -> tuple[Prepared, Prepared]:
    after = time_param("after")
    conditions = {
        "meeting_id": Q(meeting_id=text_param("meeting_id")),
        "status": Q(status=text_param("status")),
        "assignee": Q(GreaterThan(StrIndex("assignee_key", text_param("assignee")), 0)),
        "due_before": Q(due_on__lte=date_param("due_before")),
        "since": Q(updated_at__gte=time_param("since")),
        "after": Q(Q(updated_at__gt=after) | Q(pk__gt=text_param("id")), updated_at__gte=after),
    }
    todos = filter_visible_todos(access, meeting_filter).filter(*(conditions[name] for name in sorted(filter_names)))
    meetings = filter_unanalysed_meetings(meeting_filter.filter_meetings(access))
    if "meeting_id" in filter_names:
        meetings = meetings.filter(pk=text_param("meeting_id"))
    return Prepared(select_todo_rows(todos.order_by("updated_at", "pk"))[:limit]), Prepared.for_count(meetings)


def list_todos(access: Access, filters: TodoFilter, limit: int, after: tuple[datetime, str] | None = None) -> TodoPage:
    """Return a page of to-dos by ascending `updated_at`. `after` is the previous row's `updated_at` and `id`."""
    after_time, after_id = after or (None, None)
    params = {
        "meeting_id": filters.meeting_id,
        "status": filters.status,
        "assignee": build_assignee_key(filters.assignee or ""),
        "due_before": filters.due_before,
        "since": filters.updated_since and filters.updated_since - SYNC_OVERLAP,
        "after": after_time,
    }
    filter_names = frozenset(name for name in params if params[name])
    page, unanalysed = _prepare_todo_page_queries(access, filters.meeting_filter, filter_names, limit)
    return TodoPage(page.fetch_dicts(**params, id=after_id), unanalysed.fetch_count(**params))


@prepared
def _prepare_latest_job_query() -> Prepared:
    summary_jobs = Job.objects.filter(meeting_id=text_param("id"), kind=SUMMARY_JOB_KIND).order_by("-created_at")
    return Prepared(summary_jobs.values("kind", "state", "progress", "error")[:1])


def find_latest_summary_job(meeting_id: str) -> dict[str, Any] | None:
    return _prepare_latest_job_query().fetch_first(id=meeting_id)
