"""Factories for fictional meetings, keys and plans, and helpers for jobs and database snapshots."""

import itertools
from datetime import UTC, datetime

from django.apps import apps
from django.utils import timezone

from accounts.access import Access, ActorType, Level, LibraryGrant
from accounts.models import Plan
from apikeys.services import create_key
from meetings.jobs import queue
from meetings.library.exports.schemas import MeetingExport
from meetings.library.imports.parsing import ParsedMeeting
from meetings.library.imports.services import store_meeting
from meetings.models import IS_PENDING, Job
from meetings.selectors.folders import split_folder_path
from meetings.transcripts.content import Utterance

LINES = [
    ("Ana Ruiz", "The travel budget is the first thing on the list, because the forecast came in high."),
    ("Ben Cho", "I think we should cap the travel budget at twelve thousand for the spring quarter."),
    ("Ana Ruiz", "Then the pricing page has to wait until the new forecast is ready on Friday."),
    ("Speaker 3", "I can send the revised forecast and the pricing draft to everyone by Thursday."),
]
_sequence = itertools.count()


def build_turns(lines, step_ms=5000):
    return [
        Utterance(speaker, index * step_ms, (index + 1) * step_ms - 1000, text)
        for index, (speaker, text) in enumerate(lines)
    ]


def add_meeting(
    member, title="Budget review", lines=LINES, *, turns=None, folder="", recorded_at=None, access=None, **fields
):
    document = MeetingExport(
        title=title,
        recorded_at=recorded_at or datetime(2026, 9, 18, 8, tzinfo=UTC),
        transcript_type="vtt",
        # A unique fingerprint, so that meetings with the same text are not treated as duplicates.
        fingerprint=f"{next(_sequence):064x}",
        **fields,
    )
    parsed = ParsedMeeting(document, build_turns(lines) if turns is None else turns, "vtt")
    return store_meeting(access or Access.for_owner(member), parsed, split_folder_path(folder)).meeting


def build_key_access(member_id, level=Level.READ, folder_ids=frozenset(), **fields):
    return Access(member_id, ActorType.KEY, (LibraryGrant(member_id, folder_ids, level),), **fields)


def add_key(member, level=Level.READ, **options):
    """Create an API key and return its secret."""
    return create_key(member, level=level, **options)[1]


def assign_plan(member, **fields):
    member.plan = Plan.objects.create(name=f"Plan {next(_sequence)}", **fields)
    member.save()


def run_jobs():
    """Run jobs until none is pending, ignoring `due_at`."""
    for _ in range(20):
        pending = Job.objects.filter(IS_PENDING)
        if not pending.update(due_at=timezone.now()):
            return
        for job_id in list(pending.order_by("created_at").values_list("pk", flat=True)):
            queue.run_job(job_id)
    raise AssertionError("A job is still pending after 20 rounds.")


def snapshot_database():
    """Return every row by model, except activity and `last_used_at`, which read-only calls may change."""
    return {
        model._meta.label: [
            {name: value for name, value in row.items() if name != "last_used_at"}
            for row in model._default_manager.order_by("pk").values()
        ]
        for model in apps.get_models(include_auto_created=True)
        if model._meta.label != "accounts.Activity" and not model._meta.swapped
    }
