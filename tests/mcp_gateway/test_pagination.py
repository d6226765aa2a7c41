"""Following `next_cursor` returns every row of a list once."""

from datetime import UTC, datetime

import pytest

from mcp_gateway import pagination
from meetings.models import Folder
from meetings.services import folders, tags
from meetings.summaries.models import Template
from tests.support.examples import EXAMPLE_ARGUMENTS, call_as_owner
from tests.support.library import add_meeting


def collect_names(assistant, tool, **arguments):
    pages = list(assistant.iter_pages(tool, **arguments))
    assert [page.get("truncated") for page in pages] == [True] * (len(pages) - 1) + [None]
    assert len(pages) > 1
    return [row["name"] for page in pages for row in page[tool.partition("_")[2]]]


@pytest.fixture
def folder_names(owner):
    names = [f"Folder {index:04}" for index in range(1200)]
    Folder.objects.bulk_create(Folder(owner=owner, name=name, key=name.lower()) for name in names)
    return names


def test_folder_pages_return_every_row_once(reader, folder_names):
    assert collect_names(reader, "list_folders") == folder_names


def test_cursor_survives_an_insertion_and_the_deletion_of_one_boundary_row(reader, access, folder_names):
    first = reader.call("list_folders")
    expected, cursor = folder_names[len(first["folders"])], first["next_cursor"]
    folders.save_folder(access, None, "A", None)
    folders.delete_folder(access, first["folders"][-1]["id"])
    assert reader.call("list_folders", cursor=cursor)["folders"][0]["name"] == expected
    assert reader.get_outcome("list_tags", cursor=cursor) == "invalid_cursor"
    folders.delete_folder(access, expected)
    assert reader.get_outcome("list_folders", cursor=cursor) == "invalid_cursor"


def test_speaker_pages_return_every_row_once(reader, owner):
    names = [f"Delegate {index}" for index in range(900)]
    meeting = add_meeting(owner, lines=[(name, "Present.") for name in names])
    assert collect_names(reader, "get_speakers", meeting_id=meeting.pk) == names


def test_tag_pages_return_every_row_once(reader, access):
    names = [f"{index:03}".ljust(50, "x") for index in range(520)]
    tags.create_tags(access, names)
    assert collect_names(reader, "list_tags") == names


def test_template_pages_return_every_row_once(reader, owner):
    built_in = [row["name"] for row in reader.call("list_templates")["templates"]]
    names = [f"Template {index:02}" for index in range(50)]
    # Control characters take six characters each in JSON.
    Template.objects.bulk_create(Template(owner=owner, name=name, description="\x01" * 300) for name in names)
    assert sorted(collect_names(reader, "list_templates")) == sorted(built_in + names)


@pytest.mark.parametrize(
    ("arguments", "days"), [({"date": "2026-09-02"}, [2]), ({"from": "2026-09-01", "to": "2026-09-04"}, [4, 3, 2, 1])]
)
def test_recap_pages_return_every_row_once(reader, owner, arguments, days):
    texts = {day: [f"{day} {index}".ljust(500, "x") for index in range(150 if day == 2 else 9)] for day in days}
    for day in days:
        meeting = add_meeting(owner, recorded_at=datetime(2026, 9, day, 8, tzinfo=UTC))
        decisions = [{"text": text, "quote": "cap the travel budget"} for text in texts[day]]
        call_as_owner(owner, "save_summary", **EXAMPLE_ARGUMENTS["save_summary"](meeting) | {"decisions": decisions})
    pages = list(reader.iter_pages("get_recap", **arguments))
    recaps = [recap for page in pages for recap in page.get("recaps") or [page["recap"]]]
    assert [row["text"] for recap in recaps for row in recap["decisions"]] == [
        text for day in days for text in texts[day]
    ]
    assert sum(len(recap["highlights"]) for recap in recaps) == len(days)
    assert all(map(pagination.is_within_page_limit, pages))
