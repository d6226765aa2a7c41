"""The write services of summaries and people enforce their own level, whichever tool or view calls them."""

from dataclasses import replace

import pytest

from accounts.access import ActorType, Level
from audinote_common.exceptions import ServiceError
from meetings.people.services import PersonFields, delete_person, import_people, save_person, set_speaker_name
from meetings.summaries import todos, transfer
from meetings.summaries.services import (
    create_template,
    delete_template,
    request_summary,
    restore_summary_version,
    save_summary,
    set_summary_preference,
    update_template,
)
from tests.support.library import snapshot_database
from tests.support.summaries import write_summary

PERSON = PersonFields(name="Ana Ruiz")
ENTRIES = transfer.LibrarySummaryEntries(summary_preference={"automatic": True})

# The service, its level, whether it is for the owner only, and its arguments. Names in capitals stand for ids.
SERVICES = [
    (save_summary, Level.APPEND, False, ("MEETING", 1, "Text", (), {})),
    (request_summary, Level.WRITE, False, ("MEETING",)),
    (restore_summary_version, Level.WRITE, True, ("MEETING", "SUMMARY", 1)),
    (create_template, Level.WRITE, True, ("Name", "", "Instructions")),
    (update_template, Level.WRITE, True, ("TEMPLATE", "Name", "", "Instructions")),
    (delete_template, Level.WRITE, True, ("TEMPLATE",)),
    (lambda access: set_summary_preference(access, automatic=True), Level.WRITE, True, ()),
    (transfer.restore_library_entries, Level.WRITE, True, (ENTRIES,)),
    (todos.create_todo, Level.APPEND, False, ("Book the room",)),
    (lambda access, pk: todos.create_todo(access, "Book the room", meeting_id=pk), Level.APPEND, False, ("MEETING",)),
    (lambda access, pk: todos.update_todo(access, pk, status="done"), Level.WRITE, False, ("TODO",)),
    (todos.delete_todo, Level.WRITE, True, ("TODO",)),
    (import_people, Level.APPEND, False, ([PERSON],)),
    (save_person, Level.WRITE, True, (None, PERSON)),
    (delete_person, Level.WRITE, True, ("PERSON",)),
    (set_speaker_name, Level.APPEND, False, ("MEETING", "Speaker 3", "Dana Wu")),
]


def test_write_services_reject_a_lower_level_and_owner_services_reject_keys(access, meeting):
    write_summary(access, meeting)
    ids = {
        "MEETING": meeting.pk,
        "SUMMARY": meeting.summaries.get().pk,
        "TEMPLATE": create_template(access, "Board", "", "Be brief.").pk,
        "TODO": todos.create_todo(access, "Water the plants")[0].pk,
        "PERSON": save_person(access, None, PERSON).pk,
    }
    before = snapshot_database()
    for service, level, owner_only, arguments in SERVICES:
        values = [ids.get(value, value) if isinstance(value, str) else value for value in arguments]
        actors = [(replace(access, grants=(access.grant._replace(level=Level(level - 1)),)), "insufficient_scope")]
        if owner_only:
            actors.append((replace(access, actor_type=ActorType.KEY), "forbidden"))
        for actor, expected_code in actors:
            with pytest.raises(ServiceError) as caught:
                service(actor, *values)
            assert caught.value.code == expected_code, service
    assert snapshot_database() == before
