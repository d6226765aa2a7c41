"""create_draft and update_meeting."""

import uuid
from functools import partial

import pytest

from accounts.access import Level
from meetings.constants import Status
from meetings.models import Folder, Meeting
from meetings.services.purge import purge_meeting
from tests.support.concurrency import run_concurrently
from tests.support.library import add_key, add_meeting

OPERATION_ID = str(uuid.UUID(int=7))


def test_repeated_operation_id_returns_the_original_draft(writer):
    draft = writer.call("create_draft", operation_id=OPERATION_ID, title="  Kick-off \n")
    assert draft == {
        "id": Meeting.objects.get(title="Kick-off", status="draft").pk,
        "operation_id": OPERATION_ID,
    }
    Meeting.objects.update(title="Since renamed")
    assert writer.call("create_draft", operation_id=OPERATION_ID.upper(), title="Kick-off") == draft
    assert writer.get_outcome("create_draft", operation_id=OPERATION_ID, title="Other") == "idempotency_conflict"
    assert Meeting.objects.count() == 1


@pytest.mark.parametrize(("locale", "title"), [("en", "New meeting"), ("th", "การประชุมใหม่")])
def test_default_title_is_in_the_members_language(writer, owner, locale, title):
    owner.locale = locale
    owner.save()
    writer.call("create_draft", operation_id=OPERATION_ID)
    assert Meeting.objects.get().title == title


@pytest.mark.parametrize("arguments", [{"operation_id": "nope"}, {"title": " "}, {"title": "x" * 201}, {"title": 5}])
def test_invalid_draft_arguments_are_rejected(writer, arguments):
    assert writer.get_error("create_draft", **{"operation_id": OPERATION_ID} | arguments)["field"] == next(
        iter(arguments)
    )
    assert not Meeting.objects.exists()


def test_concurrent_calls_create_one_draft(writer):
    drafts = run_concurrently(*[partial(writer.call, "create_draft", operation_id=OPERATION_ID)] * 6)
    assert {draft["id"] for draft in drafts} == {Meeting.objects.get().pk}


def test_two_members_may_use_the_same_operation_id(writer, connect, outsider):
    other = connect(add_key(outsider, Level.WRITE))
    assert writer.call("create_draft", operation_id=OPERATION_ID) != other.call(
        "create_draft", operation_id=OPERATION_ID
    )


def test_retry_neither_recreates_a_deleted_draft_nor_reveals_a_private_one(writer):
    draft = writer.call("create_draft", operation_id=OPERATION_ID)
    Meeting.objects.update(private=True)
    private = writer.get_error("create_draft", operation_id=OPERATION_ID, title="A guess")
    Meeting.objects.update(status=Status.DELETING)
    purge_meeting(draft["id"])
    assert writer.get_error("create_draft", operation_id=OPERATION_ID) == private
    assert not Meeting.objects.exists()


def test_scoped_key_creates_a_draft_in_its_oldest_folder_and_is_forbidden_without_one(connect, owner):
    oldest = add_meeting(owner, folder="Zebra").folder_id
    add_meeting(owner, folder="Apple"), add_meeting(owner)
    scoped_writer = connect(add_key(owner, Level.WRITE, folders=["Apple", "Zebra"]))
    assert (
        Meeting.objects.get(pk=scoped_writer.call("create_draft", operation_id=OPERATION_ID)["id"]).folder_id == oldest
    )
    Meeting.objects.update(folder=None)
    Folder.objects.all().delete()
    assert scoped_writer.call("list_meetings")["total"] == 0
    assert scoped_writer.get_outcome("create_draft", operation_id=str(uuid.uuid4())) == "forbidden"


def build_rename_arguments(meeting, **changes):
    return {
        "meeting_id": meeting.pk,
        "expected_title": meeting.title,
        "expected_revision": 0,
        "title": "New",
    } | changes


def test_rename_changes_only_the_title_and_version_fields(writer, meeting):
    before = Meeting.objects.values().get()
    result = writer.call("update_meeting", **build_rename_arguments(meeting, title=" Spring budget "))
    assert result == {"meeting": {"id": meeting.pk, "title": "Spring budget", "revision": 1}}
    after = Meeting.objects.values().get()
    assert after.pop("content_version") != before.pop("content_version")
    assert after == before | {"title": "Spring budget", "revision": 1, "change_count": before["change_count"] + 1}


@pytest.mark.parametrize(
    ("changes", "code"),
    [
        ({"expected_title": "Other"}, "conflict"),
        ({"expected_revision": 1}, "conflict"),
        ({"expected_revision": 10**30}, "conflict"),
        ({"expected_revision": -1}, "invalid_arguments"),
        ({"expected_title": "x" * 201}, "invalid_arguments"),
        ({"title": "  "}, "invalid_arguments"),
        ({"title": "x" * 201}, "invalid_arguments"),
    ],
)
def test_rename_requires_the_current_title_and_revision_and_a_valid_title(writer, meeting, changes, code):
    assert writer.get_outcome("update_meeting", **build_rename_arguments(meeting, **changes)) == code
    assert Meeting.objects.get().title == meeting.title


def test_exactly_one_concurrent_rename_succeeds(writer, meeting):
    codes = run_concurrently(
        *[
            partial(writer.get_outcome, "update_meeting", **build_rename_arguments(meeting, title=f"T{n}"))
            for n in range(6)
        ]
    )
    assert sorted(codes) == ["conflict"] * 5 + ["ok"]
    assert Meeting.objects.values_list("title", "revision").get() == (f"T{codes.index('ok')}", 1)
