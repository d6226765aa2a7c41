"""The forms and buttons that change a meeting, without JavaScript."""

import html
import re
from datetime import UTC, datetime
from io import BytesIO
from uuid import uuid4

import pytest

from accounts.access import Access
from meetings.models import Meeting, Notes
from meetings.people.selectors import list_speaker_groups
from meetings.people.services import PersonFields, save_person
from meetings.selectors.tags import list_meeting_tags
from meetings.services.folders import ensure_folder
from meetings.services.meetings import append_notes, create_draft, organize_meeting
from meetings.summaries.selectors import find_current_summary
from meetings.summaries.services import save_summary
from meetings.transcripts.selectors import get_speaker_names, list_named_turns
from tests.support.fake_model import build_error_response, serve_fake_model
from tests.support.fake_speech import (
    build_transcription_response,
    encode_wav,
    generate_tone,
    serve_fake_speech_endpoint,
)
from tests.support.imports import build_vtt
from tests.support.library import assign_plan, run_jobs


@pytest.fixture
def post(owner_client, meeting):
    return lambda suffix, **data: owner_client.post(f"/meetings/{meeting.pk}/{suffix}", data)


def parse_inputs(page):
    """Return the name and value of each `<input>` of the response `page`."""
    tags = [dict(re.findall(r'([\w-]+)="([^"]*)"', tag)) for tag in re.findall("<input [^>]*>", page.text)]
    return {tag["name"]: html.unescape(tag.get("value", "")) for tag in tags}


@pytest.fixture
def get_form_values(client, post, meeting):
    return lambda suffix: parse_inputs(client.get(f"/meetings/{meeting.pk}/{suffix}"))


def reload_meeting(meeting):
    return Meeting.objects.get(pk=getattr(meeting, "pk", meeting))


def upload_file(client, meeting_id, kind, name, data):
    file = BytesIO(data)
    file.name = name
    return client.post(f"/upload/meetings/{meeting_id}/{kind}", {"file": file}, follow=True)


def test_details_form_saves_title_date_and_folder_atomically(post, get_form_values, access, meeting):
    form, folder = get_form_values("details"), ensure_folder(access, ["Clients", "Acme"])
    assert form["recorded_at"] == "2026-09-18T15:00"
    rejected = post("details", **form | {"title": "Lost?", "recorded_at": "2569-09-19T09:30", "folder": folder})
    assert "Buddhist-era" in rejected.text
    assert (parse_inputs(rejected)["title"], reload_meeting(meeting).title) == ("Lost?", "Budget review")
    post(
        "details",
        **parse_inputs(rejected) | {"title": " New  name ", "recorded_at": "2026-09-19T09:30", "folder": folder},
    )
    stored = reload_meeting(meeting)
    assert (stored.title, stored.folder_id, stored.recorded_at) == (
        "New name",
        folder,
        datetime(2026, 9, 19, 2, 30, tzinfo=UTC),
    )


def test_renaming_keeps_a_concurrent_change_of_folder_and_date(post, get_form_values, access, meeting):
    form = get_form_values("details")
    moved = organize_meeting(access, meeting.pk, folder="Filed", recorded_at=datetime(2026, 1, 2, tzinfo=UTC))
    post("details", **form | {"title": "New", "folder": "/"})
    stored = reload_meeting(meeting)
    assert (stored.title, stored.folder_id, stored.recorded_at) == ("New", moved.folder_id, moved.recorded_at)


def test_notes_conflict_shows_both_texts_and_overwrites_neither(post, get_form_values, access, meeting):
    form = get_form_values("notes")
    append_notes(access, meeting.pk, "From the assistant")
    rejected = post("notes", **form, text="Typed at length")
    assert all(text in rejected.text for text in ("has changed", "Typed at length", "From the assistant"))
    assert Notes.objects.get().text == "From the assistant"
    post("notes", **parse_inputs(rejected), text="Both")
    assert Notes.objects.get().text == "Both"


def test_speakers_are_named_and_merged_with_a_revision_check(post, get_form_values, access, meeting):
    form = get_form_values("speakers")
    key = {speaker.label: f"speaker_{speaker.pk}" for speaker in meeting.speakers.all()}
    assert "That is a label" in post("speakers", **form | {key["Ben Cho"]: "Speaker 9"}).text
    named = form | {key["Speaker 3"]: "Dao", key["Ben Cho"]: "Ana Ruiz"}
    append_notes(access, meeting.pk, "Meanwhile")
    rejected = post("speakers", **named)
    assert get_speaker_names(meeting.pk)["Speaker 3"] == ""
    post("speakers", **parse_inputs(rejected))
    assert list(get_speaker_names(meeting.pk).values()) == ["Ana Ruiz", "Ana Ruiz", "Dao"]
    assert reload_meeting(meeting).speaker_count == 2


def test_ambiguous_speaker_name_requires_choosing_a_person(client, post, get_form_values, access, outsider, meeting):
    def list_linked_ids():
        return [voice.person_id for voice in list_speaker_groups(meeting.pk)]

    acme, initech = (
        save_person(access, None, PersonFields(name="Dao", company=company)).pk for company in ("Acme", "Initech")
    )
    foreign = save_person(Access.for_owner(outsider), None, PersonFields(name="Dao")).pk
    ben, third = (f"speaker_{meeting.speakers.get(label=label).pk}" for label in ("Ben Cho", "Speaker 3"))
    prompted = post("speakers", **get_form_values("speakers") | {third: "dao"})
    assert all(text in prompted.text for text in ("Choose which one", "Dao · Acme", "Dao · Initech"))
    assert "Choose which one" in post("speakers", **parse_inputs(prompted) | {f"{third}_person": foreign}).text
    post("speakers", **parse_inputs(prompted) | {f"{third}_person": initech})
    assert list_linked_ids() == [None, None, initech]
    assert f'value="{initech}" selected' in client.get(f"/meetings/{meeting.pk}/speakers").text

    conflicting = {ben: "Dao", f"{ben}_person": acme, f"{third}_person": initech}
    assert "must be one person" in post("speakers", **get_form_values("speakers") | conflicting).text
    assert list_linked_ids() == [None, None, initech]
    for choice, expected in ((acme, acme), ("-", None)):
        post("speakers", **get_form_values("speakers") | {f"{third}_person": choice})
        assert (list_linked_ids()[2], get_speaker_names(meeting.pk)["Speaker 3"]) == (expected, "dao")


def test_correction_is_applied_and_undone(post, meeting):
    before = list_named_turns(meeting.pk)
    assert "not in the transcript" in post("corrections", revision=0, find="trav", replace="x").text
    post("corrections", revision=0, find="travel", replace="trip")
    assert "trip budget" in list_named_turns(meeting.pk)[1].text
    post("corrections/undo", correction=meeting.corrections.get().pk)
    assert list_named_turns(meeting.pk) == before


def test_restoring_a_summary_checks_the_revision(post, get_form_values, access, meeting):
    for revision, text in enumerate(["First", "Second"]):
        save_summary(access, meeting.pk, revision, text, [], {})
    first = meeting.summaries.get(text="First").pk
    post("summaries/restore", version=first, revision=1)
    assert find_current_summary(meeting.pk, "text") == {"text": "Second"}
    post("summaries/restore", version=first, **get_form_values("summaries"))
    assert find_current_summary(meeting.pk, "text") == {"text": "First"}


def test_summary_request_uses_its_template_and_reports_failure(client, post, settings, owner, meeting):
    run_jobs()
    with serve_fake_model(settings) as model:
        post("summary", template_id="general")
        run_jobs()
        assert "Written by fake · General" in client.get(f"/meetings/{meeting.pk}").text
        model.set_responses(build_error_response(401))
        post("summary", template_id="general")
        run_jobs()
        assert "could not be written" in client.get(f"/meetings/{meeting.pk}/summary/progress").text
        assign_plan(owner, monthly_minutes=0)
        assert "min are left" in post("summary", template_id="general").text
        assert "costs a tenth" in client.get(f"/meetings/{meeting.pk}/summary").text
    settings.AUDINOTE_LLM_URL = ""
    assert "costs no minutes" in client.get(f"/meetings/{meeting.pk}/summary").text
    rejected = post("summary").text
    assert "no language model" in rejected
    assert "save_summary" not in rejected


def test_tags_todos_privacy_archive_and_trash_are_updated(post, meeting):
    post("tags", add_tags="spring, travel,")
    post("tags/remove", tag="spring")
    assert list_meeting_tags(meeting.pk) == ["travel"]
    post("todos", description="Book rooms", assignee="Ben", due_on="2026-10-01")
    assert "already has a to-do" in post("todos", description="book rooms").text
    post(f"todos/{meeting.todos.get().pk}", status="done")
    assert meeting.todos.get().status == "done"
    for value in ("yes", "no"):
        post("private", private=value)
        post("archive", archived=value)
        assert reload_meeting(meeting).private is reload_meeting(meeting).archived is (value == "yes")
    post("trash")
    assert "in the trash" in post("notes", revision=reload_meeting(meeting).revision, text="Late").text
    post("restore")
    assert reload_meeting(meeting).trashed_at is None
    assert post("delete").url == "/"
    assert not Meeting.objects.exists()


def test_document_is_attached_read_and_removed(client, post, meeting):
    assert "Attach a PDF" in upload_file(client, meeting.pk, "document", "photo.png", b"\x89PNG\r\n\x1a\n\0\0\0\r").text
    assert "agenda.md" in upload_file(client, meeting.pk, "document", "agenda.md", b"Zeppelins first.").text
    run_jobs()
    suffix = f"documents/{meeting.documents.get().public_id}"
    assert "Zeppelins first." in client.get(f"/meetings/{meeting.pk}/{suffix}").text
    post(f"{suffix}/remove")
    assert not meeting.documents.exists()


def test_draft_accepts_a_transcript_unless_it_is_a_duplicate(client, post, access):
    first, second = (create_draft(access, uuid4(), title) for title in ("Monday", "Tuesday"))
    assert "Café prices" in upload_file(client, first, "content", "call.vtt", build_vtt()).text
    assert "as “Monday”" in upload_file(client, second, "content", "call.vtt", build_vtt()).text
    assert (reload_meeting(first).title, reload_meeting(second).status) == ("Monday", "draft")


def test_failed_transcription_of_a_draft_is_retried(client, post, settings, access):
    draft = create_draft(access, uuid4(), "Monday")
    meeting_url = f"/meetings/{draft}"
    with serve_fake_speech_endpoint(settings) as endpoint:
        endpoint.set_responses(build_error_response(400), build_transcription_response((0, 1, "Heard at last.")))
        assert (
            "being transcribed" in upload_file(client, draft, "content", "call.wav", encode_wav(generate_tone(2))).text
        )
        run_jobs()
        assert "Try again" in client.get(meeting_url).text
        client.post(f"{meeting_url}/transcription/retry", {"language": "en"})
        assert "0% done" in client.get(f"{meeting_url}/transcription/progress").text
        run_jobs()
    assert client.get(f"{meeting_url}/transcription/progress")["HX-Trigger"] == '{"meeting-changed": {}}'
    assert "Heard at last." in client.get(meeting_url).text
