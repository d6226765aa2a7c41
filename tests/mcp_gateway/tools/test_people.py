"""People, speakers, and the links between them."""

from functools import partial

import pytest

from accounts.access import Level
from apikeys.selectors import authenticate_key
from meetings.models import Meeting
from meetings.people.models import Appearance, Person
from meetings.people.services import PersonFields, delete_person, save_person
from meetings.services.deletion import trash_meeting
from tests.support.concurrency import run_concurrently
from tests.support.library import add_key, add_meeting, run_jobs

ANA = {"name": "Ana Ruiz", "email": "ana@example.com", "company": "Fernway", "notes": "Likes tea.", "tags": ["VIP"]}


def import_people(assistant, *people):
    return assistant.call("import_people", people=list(people))["people"]


def list_person_names(assistant, **arguments):
    return [person["name"] for page in assistant.iter_pages("list_people", **arguments) for person in page["people"]]


def list_speakers(assistant, meeting):
    return assistant.call("get_speakers", meeting_id=meeting.pk)["speakers"]


def name_speaker(assistant, meeting, label, **arguments):
    return assistant.try_call("set_speaker_name", meeting_id=meeting.pk, speaker_label=label, **arguments)


def test_person_is_linked_to_same_named_speakers_of_earlier_and_later_meetings(appender, owner, meeting):
    (ana,) = import_people(appender, ANA | {"name": " ana  RUIZ"})
    later = add_meeting(owner, "Later")
    assert list_speakers(appender, meeting)[0] == {
        "label": "Ana Ruiz",
        "name": "Ana Ruiz",
        "person_id": ana["id"],
        "talk_ms": 8000,
    }
    profile = appender.call("get_person", person_id=ana["id"])
    assert profile["person"] == ANA | {"id": ana["id"], "name": "ana RUIZ", "title": None, "phone": None}
    assert {(row["id"], row["talk_ms"]) for row in profile["meetings"]} == {(meeting.pk, 8000), (later.pk, 8000)}


def test_two_people_with_one_name_are_linked_to_a_speaker_only_by_id(appender, meeting):
    rows = import_people(appender, ANA, ANA | {"email": "ruiz@example.org"}, {"name": "Ana Ruiz", "phone": "1"})
    assert [row["outcome"] for row in rows] == ["created", "created", "ambiguous"]
    assert list_speakers(appender, meeting)[0]["person_id"] is None
    assert name_speaker(appender, meeting, "Ana Ruiz", person_id=rows[1]["id"])["speaker"]["person_id"] == rows[1]["id"]


def test_import_fills_empty_fields_at_append_level_and_overwrites_at_write_level(appender, writer, meeting):
    (ana,) = import_people(appender, ANA)
    newer = {
        "name": "Ana Ruiz-Cho",
        "email": "ANA@example.com",
        "company": "Other",
        "phone": "555",
        "tags": ["vip", "UK"],
    }
    assert import_people(appender, newer) == [ana | {"outcome": "updated", "kept": ["name", "company"]}]
    assert Person.objects.values_list("company", "phone", "tags").get() == ("Fernway", "555", ["VIP", "UK"])
    assert [row["outcome"] for row in import_people(writer, newer, newer)] == ["updated", "unchanged"]
    assert Person.objects.values_list("company", "notes").get() == ("Other", "Likes tea.")
    assert list_speakers(writer, meeting)[0]["name"] == "Ana Ruiz-Cho"


@pytest.mark.parametrize(
    ("people", "field"),
    [([ANA] * 201, "people"), ([ANA, {"name": " "}], "people.1.name"), ([ANA | {"email": "ana"}], "people.0.email")],
)
def test_invalid_import_names_the_entry_and_saves_nothing(appender, people, field):
    assert appender.get_error("import_people", people=people)["field"] == field
    assert not Person.objects.exists()


def test_people_are_paginated_by_name_and_searched_literally_ignoring_case(appender):
    guest_names = [f"Guest {index:03}" for index in range(120)]
    import_people(appender, *({"name": guest} for guest in reversed(guest_names)), ANA, {"name": "Émile 100%"})
    assert [person for person in list_person_names(appender) if person.startswith("Guest")] == guest_names
    assert list_person_names(appender, query="fernway RUIZ") == list_person_names(appender, query="vip") == ["Ana Ruiz"]
    assert list_person_names(appender, query="ÉMILE") == list_person_names(appender, query="%") == ["Émile 100%"]


def test_new_speaker_name_appears_in_transcript_export_search_and_summary(appender, meeting):
    run_jobs()
    (dara,) = import_people(appender, {"name": "Dara Lindqvist"})
    assert name_speaker(appender, meeting, "Speaker 3", name="Dara Lindqvist")["speaker"]["person_id"] == dara["id"]
    meeting_arguments = {"meeting_id": meeting.pk}
    assert (
        "Dara Lindqvist: I can send"
        in appender.call("get_transcript", **meeting_arguments, format="lines")["transcript"]
    )
    assert "Dara Lindqvist" in appender.call("export_meeting", **meeting_arguments, format="vtt")["text"]
    (hit,) = appender.call("search_meetings", query="revised forecast", speaker="Dara Lindqvist")["meetings"]
    assert hit["matches"][0]["speaker"] == "Dara Lindqvist"
    assert appender.call("list_meetings", query="Lindqvist")["total"] == 1
    run_jobs()
    details = appender.call("get_meeting", **meeting_arguments)["meeting"]
    assert (details["revision"], "Speaker 3" in details["insights"]["summary"]) == (1, False)


def test_changing_a_name_or_link_requires_write_level(appender, writer, meeting):
    _, other = import_people(appender, ANA, {"name": "Ana Silva"})
    assert "speaker" in name_speaker(appender, meeting, "Ana Ruiz", name="Ana Ruiz")
    for change in ({"name": "Anna"}, {"name": "Ana Ruiz", "person_id": other["id"]}):
        assert name_speaker(appender, meeting, "Ana Ruiz", **change)["error"]["code"] == "forbidden"
    assert name_speaker(writer, meeting, "Ana Ruiz", name="Anna")["speaker"]["person_id"] is None


@pytest.mark.parametrize(
    ("label", "arguments", "code"),
    [
        ("Speaker 3", {}, "invalid_arguments"),
        ("Speaker 3", {"name": "Speaker 2"}, "invalid_arguments"),
        ("Speaker 9", {"name": "Dara"}, "not_found"),
        ("Speaker 3", {"person_id": "missing"}, "not_found"),
    ],
)
def test_invalid_speaker_name_request_is_rejected(writer, meeting, label, arguments, code):
    assert name_speaker(writer, meeting, label, **arguments)["error"]["code"] == code


def test_two_labels_with_one_name_are_merged(appender, meeting):
    merged = name_speaker(appender, meeting, "speaker 3", name="Ben Cho")["speaker"]
    assert (merged["label"], merged["also_labelled"], merged["talk_ms"]) == ("Ben Cho", ["Speaker 3"], 8000)
    assert len(list_speakers(appender, meeting)) == appender.call("list_meetings")["meetings"][0]["speakerCount"] == 2


def test_scoped_key_reads_only_people_in_scope_and_cannot_import_or_link_others(connect, writer, owner):
    shared = add_meeting(owner, folder="Shared")
    add_meeting(owner, lines=[("Dara", "Hello.")])
    _, dara, _ = import_people(writer, ANA, {"name": "Dara", "phone": "555"}, {"name": "Unlinked"})
    key = add_key(owner, Level.WRITE, folders=["Shared"], can_upload=True)
    scoped_writer = connect(key)
    (ana,) = scoped_writer.call("list_people")["people"]
    assert (ana["email"], ana["notes"], ana["tags"], list_person_names(scoped_writer, query="vip")) == (
        ANA["email"],
        None,
        [],
        [],
    )
    assert scoped_writer.get_outcome("import_people", people=[ANA]) == "forbidden"
    assert name_speaker(scoped_writer, shared, "Speaker 3", name="Dara")["speaker"]["person_id"] is None
    add_meeting(owner, lines=[("Dara", "Planted.")], access=authenticate_key(key))
    assert scoped_writer.get_error("get_person", person_id=dara["id"]) == scoped_writer.get_error(
        "get_person", person_id="missing"
    )


def test_person_of_a_private_meeting_stays_hidden_when_it_is_trashed(writer, owner, access):
    private_meeting = add_meeting(owner, private=True)
    hidden = save_person(access, None, PersonFields(**ANA))
    trash_meeting(access, private_meeting.pk)
    assert list_person_names(writer) == []
    (duplicate,) = import_people(writer, {"name": "Ana Ruiz", "email": "ana@example.com"})
    assert (duplicate["outcome"], list_person_names(writer)) == ("created", ["Ana Ruiz"])
    assert Appearance.objects.get().person == hidden


def test_speaker_keeps_the_latest_name_of_a_deleted_person(reader, access, meeting):
    person = save_person(access, None, PersonFields(name="Ben Cho"))
    save_person(access, person.pk, PersonFields(name="Benjamin Cho"))
    delete_person(access, person.pk)
    assert list_speakers(reader, meeting)[1] == {
        "label": "Ben Cho",
        "name": "Benjamin Cho",
        "person_id": None,
        "talk_ms": 4000,
    }
    assert Meeting.objects.get().revision == 2


def test_merging_into_a_named_speaker_keeps_its_spelling_and_person(appender, owner):
    meeting = add_meeting(owner, lines=[("Speaker 1", "Hello."), ("Ana Ruiz", "Hello.")])
    ana, ben = import_people(appender, ANA, {"name": "Ben Cho"})
    assert (
        name_speaker(appender, meeting, "Speaker 1", name="ANA RUIZ", person_id=ben["id"])["error"]["code"]
        == "conflict"
    )
    joined = name_speaker(appender, meeting, "Speaker 1", name="ANA RUIZ")["speaker"]
    assert (joined["name"], joined["person_id"]) == ("Ana Ruiz", ana["id"])


def test_concurrent_changes_to_people_and_meetings_all_succeed(writer, owner):
    for index in range(5):
        meeting, guest = add_meeting(owner), f"Guest {index}"
        meeting_arguments = {"meeting_id": meeting.pk}
        codes = run_concurrently(
            partial(writer.get_outcome, "set_speaker_name", **meeting_arguments, speaker_label="Speaker 3", name=guest),
            partial(writer.get_outcome, "import_people", people=[{"name": guest}, ANA]),
            partial(writer.get_outcome, "organize_meeting", **meeting_arguments, folder=guest),
            partial(writer.get_outcome, "request_summary", **meeting_arguments),
        )
        assert (codes, bool(list_speakers(writer, meeting)[2]["person_id"])) == (["ok"] * 4, True)


def test_get_meeting_truncates_a_long_speaker_list(reader, owner):
    meeting = add_meeting(owner, lines=[(f"Delegate {index}", "Present.") for index in range(600)])
    details = reader.call("get_meeting", meeting_id=meeting.pk)
    assert (len(details["meeting"]["speakers"]), details["truncated"]) == (50, True)
