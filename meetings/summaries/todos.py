"""Create, update and delete to-dos."""

from datetime import date
from typing import Any, TypedDict, Unpack

from django.db import transaction
from django.utils import timezone

from accounts.access import Access, Level
from accounts.ids import compute_digest
from audinote_common.db.bulk import insert_instances, update_instance
from audinote_common.db.prepared import Prepared, int_param, prepared, text_param, time_param
from audinote_common.exceptions import ServiceError
from meetings.services.changes import lock_library, lock_meeting, record_change, record_related_change
from meetings.services.meetings import NOTES_DEDUPLICATION_WINDOW
from meetings.summaries.constants import MAX_FINDING_CHARS, MAX_STANDALONE_TODOS, MAX_TODOS_PER_MEETING, TodoStatus
from meetings.summaries.content import clean_line
from meetings.summaries.corrections import refresh_search_text
from meetings.summaries.models import Todo
from meetings.summaries.selectors import build_assignee_key, filter_visible_todos, list_todo_instances
from meetings.text import fold
from meetings.transcripts.constants import MAX_NAME_CHARS
from meetings.transcripts.selectors import get_speaker_names


class TodoChanges(TypedDict, total=False):
    status: str
    description: str
    due_on: date | None
    assignee: str


def build_todo(owner_id: int, meeting_id: str | None, description: str, assignee: str, **fields: Any) -> Todo:
    fields = {"original": description, "assignee_key": build_assignee_key(assignee), **fields}
    return Todo(owner_id=owner_id, meeting_id=meeting_id, description=description, assignee=assignee, **fields)


def validate_todo_count(count: int, meeting_id: str | None) -> None:
    limit = MAX_TODOS_PER_MEETING if meeting_id else MAX_STANDALONE_TODOS
    if count > limit:
        scope = "on one meeting" if meeting_id else "with no meeting"
        raise ServiceError("conflict", f"There can be at most {limit:,} to-dos {scope}.")


def _save_todo(todo: Todo, **changes: object) -> None:
    vars(todo).update(changes, updated_at=timezone.now())
    update_instance(todo, *changes, "updated_at")


def _record_todo_change(todo: Todo) -> None:
    if todo.meeting_id:
        record_related_change(pk=todo.meeting_id)


def _reindex_summary(access: Access, todo: Todo) -> None:
    """Refresh the summary's search text, which includes the descriptions of the to-dos that came from it."""
    if todo.quote and todo.meeting_id:
        meeting = lock_meeting(access, todo.meeting_id, Level.WRITE)
        refresh_search_text(meeting)
        record_change(meeting, revise=False)


@prepared
def _prepare_descriptions_query() -> Prepared:
    return Prepared(Todo.objects.filter(meeting_id=text_param("id"), deleted=False).values_list("description"))


def _require_unique_description(description: str, meeting_id: str | None) -> None:
    if meeting_id and fold(description) in map(fold, _prepare_descriptions_query().fetch_column(id=meeting_id)):
        message = "This meeting already has a to-do with that wording. See list_action_items with its meeting_id."
        raise ServiceError("conflict", message, "description")


@prepared
def _prepare_sibling_queries(standalone: bool) -> tuple[Prepared, Prepared]:
    """Return queries for a recent to-do from the same request, and for the count that the limit applies to."""
    todos = Todo.objects.filter(meeting_id=None if standalone else text_param("id"), owner_id=int_param("member"))
    since = time_param("since")
    duplicate = todos.filter(request_digest=text_param("request"), created_at__gt=since, updated_at__gt=since)
    return Prepared(duplicate[:1]), Prepared.for_count(todos)


def _lock_parent(access: Access, meeting_id: str | None) -> None:
    if meeting_id:
        lock_meeting(access, meeting_id, Level.APPEND)
    elif access.folder_ids is None:
        lock_library(access, Level.APPEND)
    else:
        message = "This credential is limited to some folders, so meeting_id is required. Use an id from list_meetings."
        raise ServiceError("forbidden", message, "meeting_id")


@transaction.atomic(savepoint=False)
def create_todo(
    access: Access, description: str, *, meeting_id: str | None = None, due_on: date | None = None, assignee: str = ""
) -> tuple[Todo, bool]:
    """Return the to-do and whether it already existed. Repeating a recent request returns the first to-do."""
    description = clean_line(description, "description", MAX_FINDING_CHARS)
    assignee = clean_line(assignee, "assignee", MAX_NAME_CHARS, min_chars=0)
    _lock_parent(access, meeting_id)
    digest = compute_digest(repr((description, due_on, assignee)))
    now = timezone.now()
    duplicate_query, count_query = _prepare_sibling_queries(standalone=not meeting_id)
    params = {"id": meeting_id, "member": access.owner_id}
    since = now - NOTES_DEDUPLICATION_WINDOW
    duplicates: list[Todo] = duplicate_query.fetch_instances(**params, request=digest, since=since)
    if duplicates:
        return duplicates[0], True
    _require_unique_description(description, meeting_id)
    validate_todo_count(count_query.fetch_count(**params) + 1, meeting_id)
    todo = build_todo(access.owner_id, meeting_id, description, assignee, due_on=due_on, request_digest=digest)
    todo.created_at = todo.updated_at = now
    insert_instances(todo)
    _record_todo_change(todo)
    return todo, False


@prepared
def _prepare_visible_todo_query(access: Access) -> Prepared:
    return Prepared(filter_visible_todos(access).filter(pk=text_param("id")))


def _lock_todo(access: Access, todo_id: str) -> Todo:
    lock_library(access, Level.WRITE)
    todos: list[Todo] = _prepare_visible_todo_query(access).fetch_instances(id=todo_id)
    if not todos:
        raise ServiceError("not_found", "No such to-do. Use an id from list_action_items.", "action_item_id")
    return todos[0]


@transaction.atomic(savepoint=False)
def update_todo(access: Access, todo_id: str, **changes: Unpack[TodoChanges]) -> Todo:
    """Apply `changes` and return the to-do. `updated_at` is unchanged if no value differs."""
    todo = _lock_todo(access, todo_id)
    if (status := changes.get("status", todo.status)) not in TodoStatus.values:
        raise ServiceError("invalid_arguments", f"status is {status!r}, but must be open, done or dismissed.", "status")
    if "description" in changes:
        changes["description"] = clean_line(changes["description"], "description", MAX_FINDING_CHARS)
        if fold(changes["description"]) != fold(todo.description):
            _require_unique_description(changes["description"], todo.meeting_id)
    if "assignee" in changes:
        changes["assignee"] = clean_line(changes["assignee"], "assignee", MAX_NAME_CHARS, min_chars=0)
    changed = {name: value for name, value in changes.items() if value != getattr(todo, name)}
    if "assignee" in changed:
        changed |= {"assignee_key": build_assignee_key(changes["assignee"]), "assignee_label": ""}
        changed["uncorrected"] = todo.uncorrected | {"assignee": None}
    if changed:
        _save_todo(todo, **changed)
        _record_todo_change(todo)
    if "description" in changed:
        _reindex_summary(access, todo)
    return todo


@transaction.atomic(savepoint=False)
def delete_todo(access: Access, todo_id: str) -> None:
    access.require_owner()
    todo = _lock_todo(access, todo_id)
    _record_todo_change(todo)
    if todo.quote:
        # The row stays so that a later summary does not recreate it.
        unassigned = dict.fromkeys(("assignee", "assignee_key", "assignee_label"), "")
        uncorrected = todo.uncorrected | {"assignee": None}
        _save_todo(todo, deleted=True, description=todo.original, due_on=None, uncorrected=uncorrected, **unassigned)
        _reindex_summary(access, todo)
    else:
        todo.delete()


def sync_assignee_names(meeting_id: str) -> None:
    """Set the `assignee` of each to-do that has an `assignee_label` to that speaker's current name."""
    if todos := [todo for todo in list_todo_instances(meeting_id) if todo.assignee_label]:
        names = get_speaker_names(meeting_id)
        for todo in todos:
            if (name := names.get(todo.assignee_label) or todo.assignee_label) != todo.assignee:
                _save_todo(todo, assignee=name, assignee_key=build_assignee_key(name))
