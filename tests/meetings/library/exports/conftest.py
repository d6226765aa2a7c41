import pytest

from accounts.access import Access
from meetings.library.services.documents import attach_file
from meetings.models import Meeting
from meetings.people.services import set_speaker_name
from meetings.services.meetings import append_notes, organize_meeting
from meetings.summaries.selectors import list_meeting_todos
from meetings.summaries.todos import create_todo, delete_todo, update_todo
from meetings.transcripts.services import correct_transcript
from tests.support.library import run_jobs
from tests.support.summaries import FORECAST_TASK, PRICING_QUESTION, TRAVEL_DECISION, write_summary


def correct_words(access, meeting, find, replace):
    return correct_transcript(access, meeting.pk, Meeting.objects.get(pk=meeting.pk).revision, find, replace)


@pytest.fixture
def target_access(outsider):
    """Owner access to a second library."""
    return Access.for_owner(outsider)


@pytest.fixture
def edited_meeting(access, meeting):
    """A meeting with one of everything that an export holds."""
    run_jobs()
    write_summary(access, meeting, "Superseded summary.", decisions=[TRAVEL_DECISION])
    items = [FORECAST_TASK, TRAVEL_DECISION | {"text": "Misworded task"}, PRICING_QUESTION | {"text": "Abandoned task"}]
    write_summary(
        access, meeting, "The forecast is late.", ["forecast"], decisions=[TRAVEL_DECISION], action_items=items
    )
    _, edited_id, deleted_id = (row["id"] for row in list_meeting_todos(meeting.pk))
    update_todo(access, edited_id, description="Reworded task", status="done")
    delete_todo(access, deleted_id)
    create_todo(access, "Book a room", meeting_id=meeting.pk)
    correct_words(access, meeting, "forecast", "outlook")
    correct_words(access, meeting, "outlook", "projection")
    set_speaker_name(access, meeting.pk, "Speaker 3", "Kai Moana")
    append_notes(access, meeting.pk, "Ask about Lisbon.")
    attach_file(access, meeting.pk, "Agenda.txt", b"Item one.")
    organize_meeting(access, meeting.pk, folder="Work/Finance", add_tags=["budget"])
    run_jobs()
    return Meeting.objects.get(pk=meeting.pk)
