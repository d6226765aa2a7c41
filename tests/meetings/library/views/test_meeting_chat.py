"""Chat messages on the meeting's page and in the web search."""

import html
import re
from uuid import uuid4

import pytest
from playwright.sync_api import expect

from meetings.models import Meeting
from meetings.services.meetings import create_draft
from tests.support.browser import list_accessibility_violations, sign_in
from tests.support.chat import add_chat, format_cloud_chat
from tests.support.library import LINES, add_meeting


@pytest.fixture
def get_page(owner_client):
    return lambda meeting, query="": owner_client.get(f"/meetings/{meeting.pk}{query}").text


def list_texts(page, css_class=""):
    return re.findall(rf'(?s)class="turn [^"]*{css_class}[^"]*".*?<p dir="auto"[^>]*>(.*?)</p>', page)


def test_messages_are_between_the_turns_and_escaped(get_page, meeting):
    add_chat(meeting)
    assert list_texts(get_page(meeting)) == [
        LINES[0][1],
        "The kiosk branch is rebased",
        LINES[1][1],
        "The zeppelin hangar should be built on top of the kiosk branch",
        "hangar:\n  - doors: &lt;b&gt;2&lt;/b&gt;",
        LINES[2][1],
        LINES[3][1],
        "Agreed",  # After the transcript's end.
    ]
    assert list_texts(get_page(meeting, "?find=AGREED")) == ["<mark>Agreed</mark>"]


@pytest.mark.parametrize(
    ("query", "expected"),
    [
        ("?t=100&chat=4", "Agreed"),
        ("?chat=1", "The kiosk branch is rebased"),
        *((f"?t=7{invalid}", LINES[1][1]) for invalid in ("", "&chat=99", "&chat=²", "&chat=" + "9" * 30)),
    ],
)
def test_chat_parameter_highlights_a_message_and_a_time_alone_highlights_a_turn(get_page, meeting, query, expected):
    add_chat(meeting)
    assert list_texts(get_page(meeting, query), "highlighted") == [expected]


def test_paging_in_either_direction_shows_each_entry_once(get_page, owner):
    meeting = add_meeting(owner, lines=[("Ana", f"Turn {index}") for index in range(130)])
    add_chat(meeting, format_cloud_chat([(index // 120 * 400, "Ben", f"Message {index}") for index in range(360)]))

    def read_pages(query, link_class):
        while True:
            yield list_texts(page := get_page(meeting, query))
            if not (link := re.search(rf'class="load-more {link_class}" href="[^?]*([^#]*)', page)):
                return
            query = html.unescape(link[1])

    forward = [*read_pages("", "later")]
    backward = [*read_pages("?chat=360", "earlier")]
    texts = [text for page in forward for text in page]
    assert (len(texts), len(set(texts)), max(map(len, forward))) == (490, 490, 100)
    assert [text for page in reversed(backward) for text in page] == texts


def test_a_search_result_opens_at_its_message(page, owner):
    meeting = add_meeting(owner, lines=[("Ana", f"Remark number {index} is made.") for index in range(400)])
    add_chat(meeting, format_cloud_chat([(1500, "Ben", "Hello"), (1500, "Dana Wu", "zeppelin:\n  - <b>late</b>")]))
    sign_in(page, owner)
    page.goto("/?q=zeppelin")
    expect(page.locator(".passage")).to_contain_text(re.compile(r"25:00\s*Chat\s*Dana Wu: zeppelin"))
    page.locator(".passage").click()
    highlighted = page.locator(".highlighted")
    expect(highlighted).to_be_in_viewport(ratio=1)
    assert highlighted.locator("p").inner_text() == "zeppelin:\n  - <b>late</b>"
    assert list_accessibility_violations(page) == []
    page.locator(".chat .timestamp").first.click()
    expect(highlighted).to_contain_text("Hello")
    assert page.url.endswith("?t=1500&chat=1")


def test_a_meeting_with_only_a_chat_has_a_working_page(page, owner, access):
    draft = Meeting.objects.get(pk=create_draft(access, uuid4(), "Hangar"))
    add_chat(draft)
    sign_in(page, owner)
    page.goto("/")
    expect(page.get_by_text("Chat only")).to_be_visible()
    page.goto(f"/meetings/{draft.pk}?t=100&chat=4")
    expect(page.locator(".highlighted blockquote")).to_have_text("Speaker 3: The zeppelin hanga...")
    expect(page.get_by_role("link", name="Add a transcript or recording")).to_be_visible()
    assert list_accessibility_violations(page) == []
    page.get_by_placeholder("Find words").fill("doors")
    expect(page.locator(".turn")).to_have_count(1)
    page.locator(".turn .timestamp").click()
    expect(page.locator(".turn")).to_have_count(4)
    expect(page.locator(".highlighted")).to_contain_text("doors")
