"""The folder depth limit, and query counts with many folders."""

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext

from accounts.access import Access, Level
from apikeys.selectors import authenticate_key
from audinote_common.db.prepared import Prepared
from audinote_common.exceptions import ServiceError
from meetings.constants import MAX_FOLDER_DEPTH
from meetings.library.exports.archive import stream_export_zip
from meetings.models import Folder, Meeting
from meetings.selectors.folders import FolderTree, split_folder_path
from meetings.services import folders
from meetings.services.folders import ensure_folder
from meetings.services.meetings import organize_meeting
from tests.support.library import add_key, add_meeting


def build_path(depth):
    return "/".join(f"Level {index}" for index in range(depth))


def add_subfolders(owner, parent_id, count):
    names = (f"folder {index}" for index in range(count))
    Folder.objects.bulk_create(Folder(owner=owner, parent_id=parent_id, name=name, key=name) for name in names)


def restore_export(access, member, **fields):
    file = SimpleUploadedFile("export.zip", b"".join(stream_export_zip(access)))
    client = Client()
    client.force_login(member)
    assert client.post("/upload/meetings", {"file": file, **fields}).status_code == 200


def test_export_deeper_than_max_depth_imports_completely_under_the_deepest_folder(owner, outsider, access):
    add_meeting(owner, "Deep", folder=build_path(39))
    ensure_folder(access, split_folder_path(build_path(40)))
    outsider_access, prefix = Access.for_owner(outsider), ["Prefix"] * MAX_FOLDER_DEPTH
    restore_export(access, outsider, folder=ensure_folder(outsider_access, prefix))
    tree = FolderTree.load_visible(outsider_access)
    assert tree.get_path(Meeting.objects.get(owner=outsider).folder_id) == prefix + split_folder_path(build_path(39))
    assert len(tree.nodes) == MAX_FOLDER_DEPTH + 40


def test_ancestors_outside_the_scope_count_toward_max_depth(owner, access):
    meeting = add_meeting(owner, folder=build_path(MAX_FOLDER_DEPTH - 1))
    scoped_access = authenticate_key(add_key(owner, Level.WRITE, folders=[meeting.folder_id]))
    with pytest.raises(ServiceError, match="nest at most 20") as error:
        organize_meeting(scoped_access, meeting.pk, folder="A/B")
    assert "Level" not in error.value.message
    folder_id = organize_meeting(scoped_access, meeting.pk, folder="A").folder_id
    assert len(FolderTree.load_visible(access).get_path(folder_id)) == MAX_FOLDER_DEPTH


def test_a_folder_past_max_depth_can_be_used_and_renamed_but_not_extended(owner, access):
    folder = add_meeting(owner, folder=build_path(39)).folder
    writer, meeting = authenticate_key(add_key(owner, Level.WRITE)), add_meeting(owner)
    assert organize_meeting(writer, meeting.pk, folder=folder.pk).folder_id == folder.pk
    folders.save_folder(access, folder.pk, "Renamed", folder.parent_id)
    with pytest.raises(ServiceError, match="nest at most 20"):
        organize_meeting(writer, meeting.pk, folder="Renamed/Deeper")


def test_deleting_a_folder_runs_a_fixed_number_of_queries(owner, outsider):
    query_counts = []
    for member, count in [(owner, 3), (outsider, 300)]:
        parent_id = add_meeting(member, folder="Parent").folder_id
        add_subfolders(member, None, count), add_subfolders(member, parent_id, count)
        with CaptureQueriesContext(connection) as queries:
            folders.delete_folder(Access.for_owner(member), parent_id)
        query_counts.append(len(queries))
        assert Folder.objects.filter(owner=member, parent=None).values("key").distinct().count() == 2 * count
    assert query_counts[0] == query_counts[1]


def test_folder_scoped_key_reads_no_folder_outside_its_scope(owner, monkeypatch):
    add_meeting(owner, folder="Shared/Calls"), add_subfolders(owner, None, 300)
    key, row_counts, read_rows = add_key(owner, folders=["Shared"]), [], Prepared.fetch_rows

    def record_row_count(self, **values):
        row_counts.append(len(rows := read_rows(self, **values)))
        return rows

    monkeypatch.setattr(Prepared, "fetch_rows", record_row_count)
    assert len(FolderTree.load_visible(authenticate_key(key)).nodes) == max(row_counts) == 2


def test_the_keys_page_renders_no_template_per_folder_and_escapes_names(owner, client):
    client.force_login(owner)
    add_meeting(owner, folder="<b>Board")
    template_count = len(client.get("/account/api").templates)
    add_subfolders(owner, None, 300)
    response = client.get("/account/api")
    assert (len(response.templates), response.text.count('name="folders"')) == (template_count, 301)
    assert "&lt;b&gt;Board" in response.text
