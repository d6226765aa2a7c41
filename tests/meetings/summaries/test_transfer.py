"""Exporting and restoring summaries, to-dos and templates."""

from datetime import date

import pytest
from pydantic import ValidationError

from accounts.access import Access, Level
from accounts.services.members import erase_member
from audinote_common.exceptions import ServiceError
from meetings.models import Meeting
from meetings.summaries import transfer
from meetings.summaries.models import Preference, Summary, Template, Todo
from meetings.summaries.selectors import filter_searchable_summaries, filter_unanalysed_meetings, list_meeting_todos
from meetings.summaries.services import create_template, set_summary_preference
from meetings.summaries.todos import create_todo, delete_todo, update_todo
from meetings.summaries.transfer import LibrarySummaryEntries, MeetingSummaryEntries
from tests.support.library import add_meeting, build_key_access, run_jobs
from tests.support.summaries import FORECAST_TASK, PRICING_QUESTION, TRAVEL_DECISION, write_summary


@pytest.fixture
def populated_library(access, meeting):
    run_jobs()
    write_summary(access, meeting, "Old.", decisions=[TRAVEL_DECISION])
    write_summary(
        access,
        meeting,
        "ใหม่\n\n- New.",
        ["travel"],
        action_items=[FORECAST_TASK | {"due_on": date(2026, 9, 24)}, TRAVEL_DECISION, PRICING_QUESTION],
    )
    _, edited, deleted = (row["id"] for row in list_meeting_todos(meeting.pk))
    update_todo(access, edited, description="Mine now", status="done", assignee="Ben")
    delete_todo(access, deleted)
    create_todo(access, "Water the plants", due_on=date(2026, 10, 1))
    for _ in range(2):
        template = create_template(access, "Board", "", "Two\nlines")
    set_summary_preference(access, automatic=True, template_id=template.pk)


def test_meeting_round_trips_exactly_and_its_todos_still_match(populated_library, meeting, outsider):
    dumped = transfer.dump_meeting_entries(meeting.pk).model_dump_json()
    copy = add_meeting(outsider)
    transfer.restore_meeting_entries(copy, MeetingSummaryEntries.model_validate_json(dumped))
    assert transfer.dump_meeting_entries(copy.pk).model_dump_json() == dumped
    for model, excluded in [(Summary, ("searchable",)), (Todo, ("owner_id", "uncorrected"))]:
        fields = {field.attname for field in model._meta.fields} - {"id", "meeting_id", *excluded}
        original, restored = (
            list(model.objects.filter(meeting=source).order_by("created_at").values(*fields))
            for source in (meeting, copy)
        )
        assert original == restored
        assert len(original) == 3
    original, restored = filter_searchable_summaries().values_list("searchable", flat=True)
    assert original == restored == "ใหม่\n\n- New.\ntravel\nSend the revised forecast\nMine now"
    assert not filter_unanalysed_meetings(Meeting.objects.all())
    assert (
        write_summary(
            Access.for_owner(outsider), copy, action_items=[FORECAST_TASK, TRAVEL_DECISION, PRICING_QUESTION]
        ).todos_added
        == 0
    )


def test_library_restore_is_idempotent_and_requires_the_owner(populated_library, access, outsider):
    dumped = transfer.dump_library_entries(access).model_dump_json()
    entries = LibrarySummaryEntries.model_validate_json(dumped)
    with pytest.raises(ServiceError, match="owner"):
        transfer.restore_library_entries(build_key_access(outsider.pk, Level.WRITE, folder_ids=None), entries)
    for target in (Access.for_owner(outsider), Access.for_owner(outsider), access):
        transfer.restore_library_entries(target, entries)
        assert transfer.dump_library_entries(target).model_dump_json() == dumped
    assert (len(entries.templates), len(entries.todos), entries.summary_preference.template) == (2, 1, "1")


def test_erasing_a_member_deletes_summaries_todos_and_templates(populated_library, owner):
    erase_member(owner)
    assert not any(model.objects.exists() for model in (Summary, Todo, Template, Preference))


@pytest.mark.parametrize(
    "change",
    [
        {"surprise": 1},
        {"text": "\x00"},
        {"text": "x" * 30_001},
        {"topics": ["a"] * 31},
        {"decisions": [{"text": "No quote"}]},
        {"decisions": [TRAVEL_DECISION | {"start_ms": 2**31}]},
        {"created_at": "0001-01-01T00:00:00Z"},
    ],
)
def test_invalid_entry_is_rejected(change):
    entry = {
        "engine": "assistant",
        "text": "Fine.",
        "decisions": [TRAVEL_DECISION],
        "created_at": "2026-09-18T08:00:00Z",
    }
    assert MeetingSummaryEntries(summaries=[entry]).summaries
    with pytest.raises(ValidationError):
        MeetingSummaryEntries(summaries=[entry | change])
