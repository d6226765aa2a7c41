"""Storing a chat, and reading and searching it through the official MCP client."""

from datetime import UTC, datetime, time
from uuid import uuid4

import pytest

from audinote_common.exceptions import ServiceError
from meetings.models import Meeting
from meetings.services.meetings import attach_text, create_draft
from meetings.transcripts.models import ChatMessage
from meetings.transcripts.parsers import chat
from meetings.transcripts.services import dump_chat, restore_chat
from tests.support.chat import add_chat, format_cloud_chat
from tests.support.examples import EXAMPLE_ARGUMENTS, call_as_owner
from tests.support.library import add_meeting, run_jobs


def format_local_chat(*rows):
    return "".join(f"{clock} From Ana to Everyone:\n\t{text}\n" for clock, text in rows)


def list_messages(meeting):
    return [(row.start_ms // 1000, row.text) for row in meeting.chat_messages.all()]


def list_matches(client, query, **arguments):
    meetings = client.call("search_meetings", query=query, **arguments)["meetings"]
    return [match for meeting in meetings for match in meeting["matches"]]


def test_attaching_again_adds_only_missing_messages_and_keeps_their_numbers(meeting):
    assert add_chat(meeting, format_cloud_chat([(20, "Ana", "+1"), (20, "Ana", "+1")]))
    complete = format_cloud_chat([(5, "Ana", "+1"), (20, "Ana", "+1"), (20, "Ana", "+1"), (90, "Ana", "+1")])
    assert add_chat(meeting, complete)
    revision = Meeting.objects.get().revision
    assert not add_chat(meeting, complete)
    assert Meeting.objects.get().revision == revision
    assert [(row.start_ms, row.number) for row in meeting.chat_messages.all()] == [
        (5000, 3), (20_000, 1), (20_000, 2), (90_000, 4)
    ]  # fmt: skip


def test_the_message_limit_covers_all_of_a_meetings_files(meeting, monkeypatch):
    monkeypatch.setattr(chat, "MAX_MESSAGES", 4)
    add_chat(meeting)
    with pytest.raises(ServiceError, match="limit of 4 messages"):
        add_chat(meeting, format_cloud_chat([(1, "Ana", "One more")]))
    assert meeting.chat_messages.count() == 4


@pytest.mark.parametrize(
    ("start", "expected_seconds"),
    [
        (time(23, 58), [60, 180]),
        (datetime(2026, 5, 14, 16, 58, tzinfo=UTC), [60, 180]),  # The member is in Bangkok.
        (time(0, 0, 30), [0, 30]),
        (None, [0, 120]),
        (time(6), [0, 120]),  # Too far from the messages to be the call's start.
    ],
)
def test_a_local_chat_is_timed_from_the_start_or_else_from_its_first_message(meeting, start, expected_seconds):
    text = format_local_chat(("23:59:00", "Hello"), ("00:01:00", "Bye"))
    add_chat(meeting, text, start)
    assert [seconds for seconds, _ in list_messages(meeting)] == expected_seconds
    assert all(row.estimated for row in meeting.chat_messages.all())
    assert not add_chat(meeting, text)


def test_a_second_local_chat_is_aligned_with_the_stored_messages(owner, meeting):
    shared = "The kiosk opens on Monday"
    add_chat(meeting, format_cloud_chat([(30, "Ana", "Hello"), (60, "Ana", shared)]))
    add_chat(meeting, format_local_chat(("14:10:30", "Hello"), ("14:11:00", shared), ("14:12:00", "Bye")), time(14))
    assert list_messages(meeting) == [(30, "Hello"), (60, shared), (120, "Bye")]

    other = add_meeting(owner)
    add_chat(other, format_local_chat(("14:00:00", "+1")))
    add_chat(other, format_local_chat(("14:05:00", "+1")))
    assert list_messages(other) == [(0, "+1"), (300, "+1")]


def test_a_dump_restores_the_same_messages(owner, meeting):
    add_chat(meeting)
    add_chat(meeting, format_local_chat(("14:00:00", "Hello")))
    records, other = dump_chat(meeting.pk), add_meeting(owner)
    restore_chat(other.pk, records)
    assert len(records) == 5
    assert dump_chat(other.pk) == records


def test_get_documents_returns_the_chat_and_the_speakers_are_unchanged(reader, meeting):
    before = reader.call("get_meeting", meeting_id=meeting.pk)["meeting"]
    assert reader.get_outcome("get_documents", meeting_id=meeting.pk, document_id="chat") == "not_found"
    add_chat(meeting)
    after = reader.call("get_meeting", meeting_id=meeting.pk)["meeting"]
    assert after == before | {"revision": before["revision"] + 1, "documents": [{"id": "chat", "name": "Chat"}]}
    (document,) = reader.call("get_documents", meeting_id=meeting.pk, document_id="chat")["documents"]
    assert document["text"] == (
        "[00:03] Dana Wu: The kiosk branch is rebased\n"
        "[00:07] Speaker 3: The zeppelin hangar should be built on top of the kiosk branch\n"
        "[00:07] Speaker 3: hangar:\n\t  - doors: <b>2</b>\n"
        '[01:40] Dana Wu (replying to Speaker 3, "The zeppelin hanga..."): Agreed\n'
    )


@pytest.mark.parametrize("file_chars", [5, 30_000, 45_000])
def test_get_documents_pages_through_files_then_whole_messages(reader, meeting, file_chars):
    attach_text(meeting, "Agenda", "a" * file_chars)
    texts = [f"Message {index} " + '"' * (8000 if index % 400 == 0 else 1) for index in range(1300)]
    add_chat(meeting, format_cloud_chat([(index // 100, "Ana", text) for index, text in enumerate(texts)]))
    documents = [
        document for page in reader.iter_pages("get_documents", meeting_id=meeting.pk) for document in page["documents"]
    ]
    assert sum(len(document["text"]) for document in documents if document["id"] != "chat") == file_chars
    lines = [line for document in documents if document["id"] == "chat" for line in document["text"].splitlines()]
    assert [line.split("Ana: ")[1] for line in lines] == texts


def test_a_chat_match_has_its_author_time_and_link(reader, meeting):
    assert list_matches(reader, "zeppelin") == []  # The index exists before the chat does.
    add_chat(meeting)
    match = list_matches(reader, "zeppelin hangar on top of the kiosk branch")[0]
    assert match.pop("url").endswith(f"/meetings/{meeting.pk}?t=7&chat=2")
    assert match == {
        "text": "The zeppelin hangar should be built on top of the kiosk branch\n"
        "Speaker 3: hangar:   - doors: <b>2</b>\nDana Wu: Agreed",
        "start_ms": 7000,
        "end_ms": 100_000,
        "timing": "source",
        "speaker": "Speaker 3",
        "source": "chat",
    }
    assert list_matches(reader, '"kiosk branch hangar"') == []
    assert reader.call("list_meetings", query="zeppelin")["total"] == 1


def test_the_speaker_filter_covers_chat_and_follows_a_renamed_speaker(reader, writer, meeting):
    add_chat(meeting)
    assert [match["text"] for match in list_matches(reader, "kiosk", speaker="dana")] == [
        "The kiosk branch is rebased\nDana Wu: Agreed"
    ]
    assert list_matches(reader, "kiosk", speaker="Ana Ruiz") == []
    writer.call("set_speaker_name", meeting_id=meeting.pk, speaker_label="Speaker 3", name="Kai Berg")
    assert [match["speaker"] for match in list_matches(reader, "zeppelin", speaker="Kai Berg")] == ["Kai Berg"]
    assert "[00:07] Kai Berg: hangar" in reader.call("get_documents", meeting_id=meeting.pk)["documents"][0]["text"]


def test_a_meeting_with_only_a_chat_is_searchable(reader, access):
    draft = Meeting.objects.get(pk=create_draft(access, uuid4(), "Hangar"))
    add_chat(draft, format_local_chat(("14:00:00", "The zeppelin\n\tis late")))
    (found,) = reader.call("search_meetings", query="zeppelin")["meetings"]
    assert (found["excerpt"], found["matches"][0]["timing"]) == ("The zeppelin is late", "estimated")
    details = reader.call("get_meeting", meeting_id=draft.pk)["meeting"]
    assert (details["has_transcript"], details["speakers"]) == (False, [])
    assert reader.call("get_documents", meeting_id=draft.pk)["documents"][0]["text"].startswith("[~00:00] Ana: The")


def test_a_private_meetings_chat_is_hidden(reader, meeting):
    add_chat(meeting)
    Meeting.objects.update(private=True)
    assert list_matches(reader, "zeppelin") == []
    assert reader.get_outcome("get_documents", meeting_id=meeting.pk, document_id="chat") == "not_found"


def test_the_chat_is_deleted_with_its_meeting(reader, owner, meeting):
    add_chat(meeting)
    assert list_matches(reader, "zeppelin")
    meeting.refresh_from_db()
    call_as_owner(owner, "delete_meeting", **EXAMPLE_ARGUMENTS["delete_meeting"](meeting))
    run_jobs()
    assert not ChatMessage.objects.exists()
    assert list_matches(reader, "zeppelin") == []
