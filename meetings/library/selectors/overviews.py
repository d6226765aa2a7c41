"""Queries across meetings, for the recap, people, to-do and account pages."""

from collections.abc import Collection, Mapping
from datetime import date
from typing import Any

from django.db.models import Case, Count, Exists, F, Max, Min, OuterRef, Q, QuerySet, Subquery, Sum, Value, When
from django.db.models.fields import CharField
from django.db.models.functions import Coalesce

from accounts.access import Access
from accounts.models import CreditEntry
from audinote_common.exceptions import ServiceError
from meetings.models import Job, Meeting
from meetings.people.models import Appearance
from meetings.people.selectors import filter_visible_people
from meetings.selectors.meetings import get_day_end, get_day_start
from meetings.summaries.constants import TodoStatus
from meetings.summaries.models import Todo
from meetings.summaries.selectors import (
    build_assignee_key,
    filter_unanalysed_meetings,
    filter_visible_todos,
    select_todo_rows,
)
from meetings.text import fold
from meetings.transcripts.models import Speaker

# Without a query, unlinked speakers are suggested from this many of the newest meetings.
RECENT_MEETING_COUNT = 100


def find_nearest_day(access: Access, day: date, *, later: bool) -> date | None:
    """Return the closest day after (`later`) or before `day` that has a meeting."""
    meetings = Meeting.objects.visible_to(access)
    if later:
        meetings = meetings.filter(recorded_at__gt=get_day_end(day, access)).order_by("recorded_at")
    else:
        meetings = meetings.filter(recorded_at__lt=get_day_start(day, access)).order_by("-recorded_at")
    recorded_at = meetings.values_list("recorded_at", flat=True).first()
    return recorded_at.astimezone(access.zone).date() if recorded_at else None


def get_day_totals(access: Access, day: date) -> dict[str, int]:
    period, has_turns = (get_day_start(day, access), get_day_end(day, access)), Q(turn_count__gt=0)
    meetings = Meeting.objects.visible_to(access).filter(recorded_at__range=period)
    return meetings.aggregate(
        transcribed_count=Count("pk", filter=has_turns),
        untranscribed_count=Count("pk", filter=~has_turns),
        unanalysed_count=Count("pk", filter=has_turns & Q(analysed=False)),
        transcribed_ms=Sum("duration_ms", filter=has_turns, default=0),
    )


def count_unanalysed_meetings(access: Access, person_id: str | None = None) -> int:
    meetings = Meeting.objects.visible_to(access)
    if person_id:
        meetings = meetings.filter(pk__in=Appearance.objects.filter(person_id=person_id).values("meeting"))
    return filter_unanalysed_meetings(meetings).count()


def get_attendance(access: Access, person_ids: Collection[str]) -> dict[str, Mapping[str, Any]]:
    """Return `meeting_count` and `last_recorded_at` by person id, for the people who spoke in a visible meeting."""
    rows = (
        Appearance.objects.filter(person__in=person_ids, meeting__in=Meeting.objects.visible_to(access))
        .values("person")
        .annotate(meeting_count=Count("meeting", distinct=True), last_recorded_at=Max("meeting__recorded_at"))
    )
    return {row["person"]: row for row in rows}


def list_unlinked_speakers(access: Access, query: str, limit: int) -> list[Mapping[str, Any]]:
    """Return up to `limit` speaker names that match `query` and that no person has, most frequent first."""
    meetings = Meeting.objects.visible_to(access)
    searched_meetings = meetings if query else meetings.order_by("-recorded_at", "-pk")[:RECENT_MEETING_COUNT]
    unlinked, meeting_count = Speaker.objects.filter(appearance=None), Count("meeting", distinct=True)
    conditions = (Q(name_key__contains=word) for word in fold(query).split())
    speakers = unlinked.filter(*conditions, meeting__in=searched_meetings).exclude(name_key="")
    candidates = speakers.exclude(name_key__in=filter_visible_people(access).values("name_key")).values("name_key")
    top_rows = candidates.annotate(count=meeting_count).order_by("-count", "name_key")[:limit]
    # Count the selected names again, over all meetings.
    name_keys = [row["name_key"] for row in top_rows]
    speakers = unlinked.filter(Exists(meetings.filter(pk=OuterRef("meeting"))), name_key__in=name_keys)
    rows = speakers.values("name_key").annotate(display_name=Min("name"), meeting_count=meeting_count)
    return list(rows.order_by("-meeting_count", "name_key"))


def _filter_owner_todos(access: Access) -> QuerySet[Todo]:
    """Return the same rows as `filter_visible_todos` gives the owner, without its correlated subquery."""
    access.require_owner()
    todos = Todo.objects.filter(owner_id=access.owner_id, deleted=False)
    return todos.filter(Q(meeting=None) | Q(meeting__in=Meeting.objects.visible_to(access)))


def filter_assignee_todos(access: Access, assignee: str) -> QuerySet[Todo]:
    """Return the to-dos whose assignee contains the words of `assignee`, or all if it is empty."""
    todos = _filter_owner_todos(access)
    return todos.filter(assignee_key__contains=build_assignee_key(assignee)) if assignee else todos


def filter_person_todos(access: Access, person: Mapping[str, Any]) -> QuerySet[Todo]:
    """Return the to-dos of speakers linked to `person`, and those in their name whose speaker has no link."""
    speaker = Speaker.objects.filter(meeting=OuterRef("meeting"), label=OuterRef("assignee_label"))
    id_by_name = Case(When(assignee_key__contains=build_assignee_key(person["name"]), then=Value(person["id"])))
    person_id = Coalesce(Subquery(speaker.values("appearance__person")), id_by_name, output_field=CharField())
    todos = _filter_owner_todos(access).exclude(assignee_key="", assignee_label="")
    return todos.alias(person_id=person_id).filter(person_id=person["id"])


def list_todo_rows(todos: QuerySet[Todo], status: str, limit: int, offset: int = 0) -> list[dict[str, Any]]:
    """Return a page of the `todos` with `status`: open ones by due date, and others most recently changed first."""
    due_date_order = (F("due_on").asc(nulls_last=True), "created_at", "pk")
    order = due_date_order if status == TodoStatus.OPEN else ("-updated_at", "pk")
    # Select the ids first, so that only this page is joined to meetings and speakers.
    page_ids = todos.filter(status=status).order_by(*order).values("pk")[offset : offset + limit]
    return list(select_todo_rows(Todo.objects.filter(pk__in=page_ids).order_by(*order)))


def count_todos_by_status(todos: QuerySet[Todo]) -> dict[str, int]:
    return dict.fromkeys(TodoStatus.values, 0) | dict(todos.values_list("status").annotate(Count("pk")))


def get_todo(access: Access, todo_id: str) -> dict[str, Any]:
    todo: dict[str, Any] | None = select_todo_rows(filter_visible_todos(access).filter(pk=todo_id)).first()
    if todo is None:
        raise ServiceError("not_found", "No such to-do.")
    return todo


def count_all_meetings(access: Access) -> int:
    """Count the visible meetings, including those in the trash."""
    return Meeting.objects.visible_to(access, trashed=True).count()


def filter_credit_entries(access: Access) -> QuerySet[CreditEntry]:
    return CreditEntry.objects.filter(member_id=access.actor_id).order_by("-created_at", "-pk")


def get_jobs_by_reference(access: Access, references: Collection[str]) -> dict[str, Job]:
    """Return the jobs that the ledger `references` name. Purged jobs and those of deleted meetings are absent."""
    jobs = Job.objects.filter(
        pk__in=[reference.partition(":")[2] for reference in references],
        meeting__in=Meeting.objects.visible_to(access, trashed=True),
    )
    return {job.reference: job for job in jobs.select_related("meeting")}
