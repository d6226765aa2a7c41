"""The meeting list without a browser: filters, pagination, folders, tags, bulk actions, the trash and imports."""

import html
import io
import re
import zipfile
from datetime import UTC, datetime, timedelta

import pytest
from django.core.files.uploadedfile import SimpleUploadedFile
from django.db import connection
from django.test import Client
from django.test.utils import CaptureQueriesContext
from hypothesis import given
from hypothesis import strategies as st

from meetings.constants import Status
from meetings.library import urls
from meetings.library.imports.discovery import SAMPLE_PATH
from meetings.library.selectors import meeting_list
from meetings.library.services import bulk_actions
from meetings.models import Meeting
from meetings.selectors.folders import FolderTree
from meetings.selectors.tags import list_meeting_tags, list_tags
from meetings.services.deletion import trash_meeting
from meetings.services.meetings import organize_meeting
from meetings.signals import meeting_purge_started
from tests.support.library import add_key, add_meeting, run_jobs, snapshot_database

BULK_ACTION_URL, UPLOAD_URL = "/library/change", "/upload/meetings"


def create_client(member):
    client = Client(headers={"host": "localhost"})
    client.force_login(member)
    return client


def list_meeting_ids(response):
    return re.findall(r'type="checkbox" name="meeting" value="(\w+)"', response.text)


def find_next_url(response):
    link = re.search(r'id="next-page".*?href="([^"]+)"', response.text)
    return link and html.unescape(link[1])


def post_bulk_action(client, operation, *meetings, **fields):
    return client.post(
        BULK_ACTION_URL,
        {"operation": operation, "meeting": [meeting.pk for meeting in meetings], **fields},
        follow=True,
    )


def list_folder_paths(access):
    tree = FolderTree.load_visible(access)
    return ["/".join(tree.get_path(node.id)) for node, _ in tree.walk()]


def test_filters_select_meetings_and_a_query_includes_archived_ones(owner_client, owner, access):
    late = add_meeting(owner, folder="Clients/Acme", recorded_at=datetime(2026, 9, 18, 20, tzinfo=UTC))
    other = add_meeting(owner, "Hiring", [("Dao", "We need two engineers.")])
    archived, trashed = add_meeting(owner, folder="Clients"), add_meeting(owner)
    organize_meeting(access, other.pk, add_tags=["R&D / 2026"])
    organize_meeting(access, archived.pk, archived=True)
    trash_meeting(access, trashed.pk)
    for path, params, expected in [
        ("/", {}, [late, other]),
        ("/", {"folder": "Clients"}, [late]),
        ("/", {"tag": "r&d / 2026"}, [other]),
        ("/", {"since": "2026-09-19"}, [late]),
        ("/", {"until": "2026-09-18"}, [other]),
        ("/", {"speaker": "dao"}, [other]),
        ("/", {"status": "draft"}, []),
        ("/", {"q": "forec", "sort": "newest"}, [late, archived]),
        ("/archive", {}, [archived]),
        ("/archive", {"q": "forecast"}, [archived]),
        ("/trash", {}, [trashed]),
    ]:
        assert list_meeting_ids(owner_client.get(path, params)) == [meeting.pk for meeting in expected], (path, params)
    row = owner_client.get("/", {"tag": "r&d / 2026"}).context["rows"][0]
    assert (row["tags"], row["speakers"]) == (["R&D / 2026"], ["Dao"])
    assert "1 in the archive" in owner_client.get("/", {"folder": "Clients"}).text
    sidebar = meeting_list.get_sidebar(access, FolderTree.load_visible(access))
    assert sidebar["counts"] == {"library": 2, "archive": 1, "trash": 1}
    assert re.findall(r"<small>(\d*)</small>", owner_client.get("/").text)[:3] == ["2", "1", "1"]
    assert [(folder["name"], folder["count"]) for folder in sidebar["folders"]] == [("Clients", 1), ("Acme", 1)]


@pytest.mark.parametrize("start", ["/", "/?q=forecast"])
def test_pagination_neither_skips_nor_repeats_when_a_meeting_is_added(owner_client, owner, monkeypatch, start):
    monkeypatch.setattr(meeting_list, "LIST_PAGE_SIZE", 2)
    monkeypatch.setattr(meeting_list, "SEARCH_PAGE_SIZE", 2)
    initial_ids = {add_meeting(owner).pk for _ in range(5)}
    seen_ids, url = [], start
    while url:
        response = owner_client.get(url)
        seen_ids, url = seen_ids + list_meeting_ids(response), find_next_url(response)
        if len(seen_ids) == 2:
            add_meeting(owner, recorded_at=datetime(2026, 10, 1, tzinfo=UTC))
    assert initial_ids <= set(seen_ids)
    assert len(seen_ids) == len(set(seen_ids))


def test_search_reports_truncated_results(owner_client, owner, monkeypatch):
    monkeypatch.setattr(meeting_list, "SEARCH_PAGE_SIZE", 1)
    monkeypatch.setattr(meeting_list, "MAX_SEARCH_RESULTS", 1)
    add_meeting(owner), add_meeting(owner)
    response = owner_client.get("/?q=forecast")
    assert (find_next_url(response), "There are more" in response.text) == (None, True)


@given(st.text("ab c", max_size=60), st.sets(st.integers(0, 60)), st.integers(1, 40))
def test_split_highlights_returns_a_prefix_with_whole_highlights(text, offsets, limit):
    edges = sorted(offset for offset in offsets if offset <= len(text))
    spans = list(zip(edges[::2], edges[1::2], strict=False))
    runs = meeting_list.split_highlights(text, spans, limit)
    joined, highlighted = "".join(run for run, _ in runs), [run for run, is_match in runs if is_match]
    assert joined == text or (joined.endswith("…") and text.startswith(joined[:-1]))
    assert highlighted == [text[start:end] for start, end in spans][: len(highlighted)]
    assert bool(highlighted) == bool(spans)


def test_query_count_does_not_grow_with_the_library(owner_client, owner, access):
    def count_queries(new_meeting_count):
        for number in range(new_meeting_count):
            active, archived, trashed = (add_meeting(owner, folder=f"Team {number}/Notes") for _ in range(3))
            organize_meeting(access, active.pk, add_tags=[f"tag {number}"])
            organize_meeting(access, archived.pk, archived=True)
            trash_meeting(access, trashed.pk)
        query_counts = {}
        for url in ("/", "/?q=forecast", "/archive", "/trash", UPLOAD_URL, "/folders/new"):
            owner_client.get(url)
            with CaptureQueriesContext(connection) as queries:
                owner_client.get(url)
            query_counts[url] = len(queries)
        return query_counts

    assert count_queries(1) == count_queries(6)


def test_folders_are_created_renamed_moved_and_deleted(owner_client, owner, access):
    meeting = add_meeting(owner, folder="Acme")
    clients = owner_client.post("/folders/new", {"name": "Clients"})["Location"].partition("=")[2]
    owner_client.post(f"/folders/{meeting.folder_id}", {"name": "Acme Ltd", "parent": clients, "description": "Weekly"})
    assert list_folder_paths(access) == ["Clients", "Clients/Acme Ltd"]
    duplicate = owner_client.post("/folders/new", {"name": "clients", "description": "A long thought"})
    assert "already a folder" in duplicate.text
    assert "A long thought" in duplicate.text
    assert owner_client.post(f"/folders/{clients}", {"name": "Clients", "parent": meeting.folder_id}).status_code == 200
    assert list_meeting_ids(owner_client.post(f"/folders/{meeting.folder_id}/delete", follow=True)) == [meeting.pk]
    assert list_folder_paths(access) == ["Clients"]


def test_large_folder_tree_expands_only_the_current_branch(owner, access, monkeypatch):
    monkeypatch.setattr(meeting_list, "MAX_EXPANDED_FOLDERS", 2)
    add_meeting(owner, folder="A/Hidden")
    current = add_meeting(owner, folder="B/Open").folder_id
    assert [
        f["name"] for f in meeting_list.get_sidebar(access, FolderTree.load_visible(access), current)["folders"]
    ] == ["A", "B", "Open"]


def test_tags_are_created_renamed_merged_and_deleted(owner_client, meeting, access):
    owner_client.post("/tags/edit", {"name": "Sales"})
    post_bulk_action(owner_client, "tag", meeting, tag="a/b?")
    assert list_meeting_ids(owner_client.post("/tags/edit?tag=a%2Fb%3F", {"name": "sales"}, follow=True)) == [
        meeting.pk
    ]
    assert list_tags(access) == [("sales", 1)]
    owner_client.post("/tags/delete", {"tag": "SALES"})
    assert list_tags(access) == []


def test_bulk_actions_change_only_the_selected_meetings(owner_client, owner):
    selected, unselected = [add_meeting(owner) for _ in range(2)], add_meeting(owner, folder="Board")
    before = Meeting.objects.values().get(pk=unselected.pk)
    for operation, fields, state in [
        ("move", {"target_folder": unselected.folder_id}, {"folder": unselected.folder_id}),
        ("move", {"target_folder": ""}, {"folder": None}),
        ("tag", {"tag": "Q3"}, {"tags__name": "Q3"}),
        ("untag", {"tag": "q3"}, {"tags": None}),
        ("hide", {}, {"private": True}),
        ("show", {}, {"private": False}),
        ("archive", {}, {"archived": True}),
        ("unarchive", {}, {"archived": False}),
        ("trash", {}, {"trashed_at__isnull": False}),
        ("restore", {}, {"trashed_at": None}),
    ]:
        assert "2 meetings" in post_bulk_action(owner_client, operation, *selected, **fields).text, operation
        assert Meeting.objects.exclude(pk=unselected.pk).filter(**state).count() == 2, operation
    assert Meeting.objects.values().get(pk=unselected.pk) == before


@pytest.mark.parametrize(
    ("operation", "fields"),
    [("untag", {"tag": "Q3"}), ("tag", {"tag": "Q4"}), ("move", {"target_folder": ""}), ("hide", {}), ("archive", {})],
)
def test_bulk_action_counts_only_the_changed_meetings(owner_client, owner, operation, fields):
    changed = add_meeting(owner, folder="Board", tags=["Q3"])
    unchanged = add_meeting(owner, tags=["Q4"], private=True, archived=True)
    response = post_bulk_action(owner_client, operation, changed, unchanged, **fields)
    assert re.search(r"(Tagged|off|Moved|Archived) 1 meeting\.|1 meeting is now", response.text)
    assert operation != "archive" or response.context["undo"]["ids"] == [changed.pk]
    assert "Nothing needed changing." in post_bulk_action(owner_client, operation, changed, unchanged, **fields).text


def test_stale_trash_page_does_not_delete_a_restored_meeting(owner_client, meeting, access):
    trash_meeting(access, meeting.pk)
    assert 'name="trashed"' in owner_client.get(f"/meetings/{meeting.pk}").text
    post_bulk_action(owner_client, "restore", meeting)
    assert (
        "no longer in the trash"
        in owner_client.post(f"/meetings/{meeting.pk}/delete", {"trashed": "yes"}, follow=True).text
    )
    assert Meeting.objects.get().status == Status.READY


def test_error_on_one_meeting_does_not_stop_a_bulk_action(owner_client, owner, access):
    full, other = add_meeting(owner), add_meeting(owner)
    organize_meeting(access, full.pk, add_tags=[str(number) for number in range(50)])
    text = post_bulk_action(owner_client, "tag", full, other, tag="new").text
    assert ("Tagged 1 meeting." in text, "at most 50 tags" in text, list_meeting_tags(other.pk)) == (
        True,
        True,
        ["new"],
    )


def read_hidden_fields(response, *names):
    return {name: re.search(f'name="{name}" value="([^"]*)"', response.text)[1] for name in names}


def test_select_all_covers_every_page_of_the_filtered_list(owner_client, owner, monkeypatch):
    monkeypatch.setattr(meeting_list, "LIST_PAGE_SIZE", 2)
    expected_ids, _ = {add_meeting(owner, folder="Old").pk for _ in range(3)}, add_meeting(owner)
    fields = read_hidden_fields(owner_client.get("/?folder=Old"), "select_all", "query_string", "selection_digest")
    post_bulk_action(owner_client, "trash", **fields | {"query_string": "?q=forecast"})
    post_bulk_action(owner_client, "archive", **fields)
    assert set(Meeting.objects.filter(archived=True).values_list("pk", flat=True)) == expected_ids
    assert list_meeting_ids(owner_client.get("/trash")) == []


def test_select_all_is_rejected_after_the_list_changes(owner_client, owner, access, monkeypatch):
    monkeypatch.setattr(meeting_list, "LIST_PAGE_SIZE", 2)
    meetings = [add_meeting(owner, private=True) for _ in range(3)]
    fields = read_hidden_fields(owner_client.get("/"), "select_all", "query_string", "selection_digest")
    trash_meeting(access, meetings[0].pk)
    add_meeting(owner, private=True)
    assert "The list has changed" in post_bulk_action(owner_client, "show", **fields).text
    assert not Meeting.objects.filter(private=False).exists()


def test_emptying_the_trash_deletes_only_the_meetings_that_were_confirmed(owner_client, owner, access, monkeypatch):
    monkeypatch.setattr(meeting_list, "LIST_PAGE_SIZE", 2)
    restored, trashed_later, *confirmed = (add_meeting(owner) for _ in range(5))
    for meeting in (restored, *confirmed):
        trash_meeting(access, meeting.pk)
    fields = read_hidden_fields(owner_client.get("/trash"), "meeting_ids")
    trash_meeting(access, trashed_later.pk)
    post_bulk_action(owner_client, "restore", restored)
    text = owner_client.post("/trash/empty", fields, follow=True).text
    assert ("Deleted 3 meetings" in text, "no longer in the trash" in text) == (True, True)
    assert set(Meeting.objects.all()) == {restored, trashed_later}


@pytest.mark.parametrize("path", ["/trash/empty", "/meetings/{}/delete"])
def test_a_failed_cleanup_is_not_reported_as_a_deletion(
    owner_client, meeting, access, monkeypatch, path, connect_receiver
):
    connect_receiver(meeting_purge_started, lambda **kwargs: 1 / 0)
    trash_meeting(access, meeting.pk)
    text = owner_client.post(path.format(meeting.pk), {"meeting_ids": meeting.pk}, follow=True).text
    assert ("removing its data failed" in text, "notice success" in text) == (True, False)


def test_only_trashed_meetings_that_are_not_processing_are_deleted(owner_client, owner, access, monkeypatch):
    monkeypatch.setattr(bulk_actions, "BATCH_SIZE", 1)
    active, processing, *trashed = (add_meeting(owner) for _ in range(5))
    for meeting in (processing, *trashed):
        trash_meeting(access, meeting.pk)
    Meeting.objects.filter(pk=processing.pk).update(status=Status.PROCESSING)
    Meeting.objects.filter(pk=trashed[0].pk).update(trashed_at=datetime.now(UTC) - timedelta(days=27, hours=1))
    assert "3 days left" in owner_client.get("/trash").text
    post_bulk_action(owner_client, "delete", active, trashed[0])
    assert Meeting.objects.count() == 4
    fields = read_hidden_fields(owner_client.get("/trash"), "meeting_ids")
    assert "being processed" in owner_client.post("/trash/empty", fields, follow=True).text
    assert list_meeting_ids(owner_client.get("/trash")) == [processing.pk]
    run_jobs()
    assert set(Meeting.objects.all()) == {active, processing}


def test_draft_is_created_in_the_current_folder(owner_client, owner):
    folder_id = add_meeting(owner, folder="Board").folder_id
    url = owner_client.post("/library/draft", {"folder": folder_id})["Location"]
    assert url == f"/meetings/{Meeting.objects.get(status=Status.DRAFT, folder=folder_id).pk}"


def test_row_polls_only_while_its_meeting_is_processing(owner_client, meeting):
    url = f"/library/rows/{meeting.pk}"
    assert url not in owner_client.get(url).text
    Meeting.objects.update(status=Status.PROCESSING)
    assert url in owner_client.get("/").text
    assert url in owner_client.get(url).text


def test_empty_library_offers_the_sample_then_the_assistant_hint(owner_client, owner):
    assert "Bring in your first meeting" in owner_client.get("/").text
    response = owner_client.post("/library/sample", follow=True)
    assert (len(list_meeting_ids(response)), "let an assistant" in response.text) == (1, True)
    assert "let an assistant" not in owner_client.post("/library/hint", follow=True).text
    add_key(owner)
    assert "let an assistant" not in create_client(owner).get("/").text


def test_import_without_javascript_reports_each_file(owner_client, owner, access):
    folder_id = add_meeting(owner, folder="Inbox").folder_id
    with zipfile.ZipFile(buffer := io.BytesIO(), "w") as archive:
        archive.writestr("Sales/call.txt", "Ana: Hello there.\nBen: Good morning.\nAna: Shall we start?\n")
    contents = {
        "a.vtt": SAMPLE_PATH.read_bytes(),
        "b.vtt": SAMPLE_PATH.read_bytes(),
        "c.vtt": b"",
        "d.zip": buffer.getvalue(),
    }
    files = [SimpleUploadedFile(name, data) for name, data in contents.items()]
    response = owner_client.post(
        UPLOAD_URL, {"file": files, "folder": folder_id, "private": "on", "date": "2026-03-04T09:30"}
    )
    assert re.findall(r'<li data-outcome="(\w+)"', response.text)[:4] == ["imported", "imported", "duplicate", "failed"]
    assert list_folder_paths(access) == ["Inbox", "Inbox/Sales"]
    assert Meeting.objects.filter(private=True, recorded_at=datetime(2026, 3, 4, 2, 30, tzinfo=UTC)).count() == 2


MALFORMED_VALUES = [
    "",
    "\0",
    "9" * 5000,
    "-1",
    "0001-01-01",
    "9999-12-31",
    "2569-01-01",
    "../%\r\n'\"<",
    "\u202e\U0001f600",
]
QUERY_PARAMS = ["q", "folder", "tag", "since", "until", "speaker", "status", "sort", "cursor", "page"]
FIELDS = [*QUERY_PARAMS, "parent", "name", "description", "meeting", "target_folder", "query_string", "next"]


@pytest.mark.parametrize("value", MALFORMED_VALUES, ids=range(len(MALFORMED_VALUES)))
def test_malformed_input_returns_the_expected_status(owner_client, meeting, value):
    # The form rejects NUL before the folder is looked up.
    not_found = {("/tags/edit", "tag"), *([] if value in ("", "\0") else [("/", "folder")])}
    for path in ("/", "/trash", "/tags/edit"):
        for name in QUERY_PARAMS:
            assert owner_client.get(path, {name: value}).status_code == (404 if (path, name) in not_found else 200), (
                path,
                name,
            )
    data, tag_status = dict.fromkeys(FIELDS, value), 200 if value in ("", "\0", "9" * 5000) else 302
    expected = {"/folders/new": 200, "/tags/edit": tag_status, "/tags/delete": 302, "/library/draft": 302}
    assert {path: owner_client.post(path, data).status_code for path in expected} == expected
    for fields in ({}, {"meeting": meeting.pk}, {"meeting": meeting.pk, "target_folder": ""}, {"select_all": "1"}):
        assert owner_client.post(BULK_ACTION_URL, data | {"operation": "tag"} | fields).status_code == 302
    for name in ("folder", "date", "language", "modified", "directory"):
        file = SimpleUploadedFile("a.txt", f"Ana: {name}.\nBen: Yes.".encode())
        assert owner_client.post(UPLOAD_URL, {"file": file, name: value}).status_code == 200


def test_invalid_filter_shows_an_error_and_keeps_the_query(owner_client, meeting):
    for params, message in [
        ({"since": "2569-01-01"}, "Use 2026"),
        ({"since": "2026-02-02", "until": "2026-02-01"}, "before the first"),
        ({"cursor": "stale"}, "no longer there"),
    ]:
        text = owner_client.get("/", {"q": "budget", **params}).text
        assert (message in text, 'value="budget"' in text) == (True, True)


def test_another_member_cannot_read_or_change_the_library(owner, outsider, access):
    meeting, trashed = add_meeting(owner, "Secret plan", folder="Secret folder"), add_meeting(owner, "Secret past")
    organize_meeting(access, meeting.pk, add_tags=["Secret tag"])
    trash_meeting(access, trashed.pk)
    other_client, folder = create_client(outsider), meeting.folder_id
    other_client.post("/library/sample")

    def snapshot_library():
        return {name: rows for name, rows in snapshot_database().items() if "sessions" not in name}

    before = snapshot_library()
    data = {
        "meeting": [meeting.pk, trashed.pk],
        "folder": folder,
        "parent": folder,
        "target_folder": folder,
        "tag": "Secret tag",
    }
    for pattern in urls.library_patterns:
        path = "/" + str(pattern.pattern).replace("<slug:folder_id>", folder).replace("<slug:meeting_id>", meeting.pk)
        response = other_client.get(path, {"q": ""})
        assert response.status_code in ((404, 405) if pattern.pattern.converters else (200, 405)), path
        assert "Secret" not in response.text
        assert Client(headers={"host": "localhost"}).get(path).status_code in (302, 405)
        other_client.post(path, data)
    for operation in ("move", "tag", "untag", "archive", "hide", "trash", "restore", "delete"):
        other_client.post(BULK_ACTION_URL, data | {"operation": operation})
    post_bulk_action(other_client, "move", Meeting.objects.get(owner=outsider), target_folder=folder)
    other_client.post("/folders/new", {"name": "Mine", "parent": folder})
    other_client.post(UPLOAD_URL, {"file": SimpleUploadedFile("a.txt", b"Ana: Hello."), "folder": folder})
    assert snapshot_library() == before
    assert [other_client.get(path).status_code for path in (f"/?folder={folder}", "/tags/edit?tag=Secret tag")] == [
        404,
        404,
    ]
    assert list_meeting_ids(other_client.get("/?q=Secret")) == []
