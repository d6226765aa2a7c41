"""Private meetings are hidden, and so are their folders, tags and people until the owner uses them elsewhere."""

import json
from dataclasses import replace
from typing import NamedTuple

import pytest
from django.db import connection
from django.db.migrations.executor import MigrationExecutor

from accounts.access import Access, Level, LibraryGrant
from accounts.services.members import create_member
from apikeys.selectors import authenticate_key
from meetings.models import Folder, Meeting, Tag
from meetings.people.models import Person
from meetings.people.services import PersonFields, save_person, set_speaker_name
from meetings.selectors.folders import FolderTree
from meetings.selectors.tags import list_tags
from meetings.services import folders, tags
from meetings.services.deletion import delete_meeting_as_owner, trash_meeting
from meetings.services.meetings import organize_meeting, set_meeting_private
from tests.meetings.test_folders import restore_export
from tests.support.library import add_key, add_meeting

PRIVATE_LINES = [("Zebra Quill", "Hello.")]


class VisibleNames(NamedTuple):
    folders: list[str]
    tags: list[str]
    people: list[str]


def list_names(assistant):
    names = {kind: [row["name"] for row in assistant.call(f"list_{kind}")[kind]] for kind in VisibleNames._fields}
    return VisibleNames(**names)


@pytest.fixture(params=["imported private", "made private"])
def private_meeting(request, owner, access):
    """A private meeting with its own folder, tag and person, beside a visible meeting."""
    add_meeting(owner, folder="Clients")
    private = request.param == "imported private"
    meeting = add_meeting(
        owner, lines=PRIVATE_LINES, folder="Clients/Zebra deal/Zebra calls", tags=["Zebra"], private=private
    )
    tags.create_tags(access, ["Zebra"])
    save_person(access, None, PersonFields(name="Zebra Quill", phone="555"))
    set_meeting_private(access, meeting.pk, True)
    return meeting


CHANGES = {
    "none": lambda access, private_meeting: None,
    "trash": lambda access, private_meeting: trash_meeting(access, private_meeting.pk),
    "move meeting": lambda access, private_meeting: organize_meeting(access, private_meeting.pk, folder="/Zebra two"),
    "remove tag": lambda access, private_meeting: organize_meeting(access, private_meeting.pk, remove_tags=["Zebra"]),
    "rename tag": lambda access, private_meeting: tags.rename_tag(access, "Zebra", "Zebra two"),
    "rename speaker": lambda access, private_meeting: set_speaker_name(
        access, private_meeting.pk, "Zebra Quill", "Other"
    ),
    "rename person": lambda access, private_meeting: save_person(
        access, Person.objects.get().pk, PersonFields(name="Ana Ruiz")
    ),
    "same-named speaker": lambda access, private_meeting: add_meeting(private_meeting.owner, lines=PRIVATE_LINES),
    "speaker given the name": lambda access, private_meeting: set_speaker_name(
        access, add_meeting(private_meeting.owner).pk, "Speaker 3", "Zebra Quill"
    ),
    "move folder": lambda access, private_meeting: folders.save_folder(
        access, folder_id="Zebra calls", name="Zebra two", parent_id=None
    ),
    "add subfolder": lambda access, private_meeting: folders.save_folder(
        access, folder_id=None, name="Zebra two", parent_id="Zebra deal"
    ),
    "delete parent": lambda access, private_meeting: folders.delete_folder(access, "Zebra deal"),
}


@pytest.mark.parametrize("change", CHANGES)
def test_no_change_or_deletion_reveals_hidden_names(connect, reader, owner, access, private_meeting, change):
    scoped_reader = connect(add_key(owner, folders=["Clients"]))
    CHANGES[change](access, private_meeting)
    assert list_names(reader) == list_names(scoped_reader) == VisibleNames(folders=["Clients"], tags=[], people=[])
    delete_meeting_as_owner(access, private_meeting.pk)
    assert list_names(reader) == list_names(scoped_reader) == VisibleNames(folders=["Clients"], tags=[], people=[])


def test_use_in_a_visible_meeting_reveals_hidden_names(reader, owner, access, private_meeting):
    other = add_meeting(owner)
    organize_meeting(access, other.pk, folder="Zebra deal", add_tags=["zebra"])
    set_speaker_name(access, other.pk, "Speaker 3", name=None, person_id=Person.objects.get().pk)
    assert list_names(reader) == VisibleNames(folders=["Clients", "Zebra deal"], tags=["Zebra"], people=["Zebra Quill"])


def test_clearing_the_private_flag_reveals_hidden_names(reader, access, private_meeting):
    set_meeting_private(access, private_meeting.pk, False)
    assert list_names(reader) == VisibleNames(
        folders=["Clients", "Zebra deal", "Zebra calls"], tags=["Zebra"], people=["Zebra Quill"]
    )


def test_speakers_form_links_a_hidden_person_only_when_chosen(client, reader, owner, private_meeting):
    meeting = add_meeting(owner, lines=PRIVATE_LINES)
    client.force_login(owner)
    url, field = f"/meetings/{meeting.pk}/speakers", f"speaker_{meeting.speakers.get().pk}"
    assert "known only from private meetings" in client.get(url).text
    fields = {"revision": 0, field: "Zebra Quill", f"initial-{field}": "Zebra Quill"}
    for choice, expected in [("-", []), (Person.objects.get().pk, ["Zebra Quill"])]:
        assert client.post(url, fields | {f"{field}_person": choice}).status_code == 302
        assert list_names(reader).people == expected


def test_manual_and_granted_folders_stay_visible(connect, reader, owner, access, private_meeting):
    folders.save_folder(access, folder_id=None, name="Inbox", parent_id=None)
    add_meeting(owner, folder="Inbox", private=True)
    assert list_names(reader).folders == ["Clients", "Inbox"]
    assert list_names(connect(add_key(owner, folders=["Zebra deal"]))).folders == ["Zebra deal"]


@pytest.mark.parametrize("scope", [None, ["Clients"]])
def test_credential_can_reuse_hidden_names_without_revealing_them(connect, owner, access, private_meeting, scope):
    hidden_id = folders.save_folder(
        access, folder_id="Zebra deal", name="Zebra deal", parent_id="Clients", description="Takeover"
    )
    meeting = add_meeting(owner, folder="Clients")
    writer = connect(add_key(owner, Level.WRITE, folders=scope))
    for reference in ("Zebra deal", hidden_id, "/Clients/Zebra deal"):
        assert writer.get_error("list_meetings", folder=reference) == writer.get_error(
            "list_meetings", folder="Missing"
        )
    organized = writer.call("organize_meeting", meeting_id=meeting.pk, folder="Clients/ZEBRA DEAL", add_tags=["ZEBRA"])
    speaker = writer.call("set_speaker_name", meeting_id=meeting.pk, speaker_label="Speaker 3", name="Zebra Quill")
    assert list_names(writer) == VisibleNames(folders=["Clients", "ZEBRA DEAL"], tags=["ZEBRA"], people=[])
    assert speaker["speaker"]["person_id"] is None
    output = json.dumps([organized, writer.call("list_folders")])
    assert hidden_id not in output
    assert "Takeover" not in output
    assert FolderTree.load_visible(access).get_path(private_meeting.folder_id) == [
        "Clients",
        "Zebra deal (2)",
        "Zebra calls",
    ]


def test_hidden_folder_does_not_affect_the_name_of_a_folder_that_moves_up(reader, owner, access):
    add_meeting(owner, folder="Old/Notes"), add_meeting(owner, folder="Notes", private=True)
    folders.delete_folder(access, "Old")
    assert list_names(reader).folders == ["Notes"]
    assert sorted(Folder.objects.values_list("name", flat=True)) == ["Notes", "Notes (2)"]


@pytest.mark.parametrize("deleted", [False, True])
def test_hidden_names_stay_hidden_in_a_restored_export(connect, owner, outsider, access, private_meeting, deleted):
    add_meeting(owner, lines=PRIVATE_LINES)
    if deleted:
        delete_meeting_as_owner(access, private_meeting.pk)
    restore_export(access, outsider)
    assert list_names(connect(add_key(outsider))) == VisibleNames(folders=["Clients"], tags=[], people=[])
    assert [
        model.objects.filter(owner=outsider, name__startswith="Zebra").exists() for model in (Folder, Tag, Person)
    ] == [True] * 3


def test_migrations_flag_existing_rows(owner, access, private_meeting):
    folders.save_folder(access, folder_id=None, name="Inbox", parent_id=None, description="New calls")
    tags.create_tags(access, ["Someday"])
    save_person(access, None, PersonFields(name="Dara"))
    key = authenticate_key(add_key(owner))
    for model in (Folder, Tag, Person):
        model.objects.update(private=False)
    Folder.objects.update(manual=False)
    loader = MigrationExecutor(connection).loader
    for app_label, name in [("meetings", "0005_private_flags"), ("people", "0003_private_flag")]:
        with connection.schema_editor() as editor:
            loader.get_migration(app_label, name).operations[-1].code(
                loader.project_state((app_label, name)).apps, editor
            )
    delete_meeting_as_owner(access, private_meeting.pk)
    assert [(node.name, node.manual) for node in FolderTree.load_visible(key).nodes.values()] == [
        ("Clients", False),
        ("Inbox", True),
    ]
    assert [tag.name for tag in list_tags(key)] == ["Someday"]
    assert dict(Person.objects.values_list("name", "private")) == {"Zebra Quill": True, "Dara": False}


def test_two_grants_see_their_union_and_no_private_meeting_of_the_other_owner(owner, outsider):
    add_meeting(owner, "own"), add_meeting(owner, "own private", private=True)
    folder_id = add_meeting(outsider, "shared", folder="Shared").folder_id
    add_meeting(outsider, "shared private", folder="Shared", private=True)
    add_meeting(outsider, "other folder", folder="Board"), add_meeting(outsider, "no folder")
    add_meeting(create_member("third@example.com"), "third library")

    def list_visible_titles(access, shared_folder_ids):
        access = replace(access, grants=(access.grant, LibraryGrant(outsider.pk, shared_folder_ids, Level.WRITE)))
        return sorted(Meeting.objects.visible_to(access).values_list("title", flat=True))

    session, key = Access.for_owner(owner), authenticate_key(add_key(owner))
    assert list_visible_titles(session, frozenset([folder_id])) == ["own", "own private", "shared"]
    assert list_visible_titles(key, frozenset([folder_id])) == ["own", "shared"]
    assert list_visible_titles(session, None) == ["no folder", "other folder", "own", "own private", "shared"]
    assert list_visible_titles(session, frozenset()) == ["own", "own private"]
