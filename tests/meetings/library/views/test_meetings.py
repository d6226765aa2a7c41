"""The meeting page without a browser: time links, pagination, states, downloads and access control."""

import html
import json
import re
from email.message import Message
from urllib.parse import quote
from uuid import uuid4

import pytest
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.urls import reverse
from hypothesis import given
from hypothesis import settings as examples
from hypothesis import strategies as st

from meetings.library.selectors.transcript import TimeRange, find_span_at
from meetings.library.services.documents import attach_file
from meetings.library.templatetags.library import format_seconds, render_markdown
from meetings.library.urls import meeting_patterns
from meetings.services.deletion import trash_meeting
from meetings.services.meetings import append_notes, attach_text, create_draft, organize_meeting
from meetings.summaries.content import UnverifiedFinding
from meetings.summaries.services import save_summary
from meetings.summaries.todos import create_todo
from meetings.transcripts.constants import MAX_TIME_MS, MAX_TURN_CHARS
from meetings.transcripts.content import Utterance
from meetings.transcripts.selectors import TurnFragment
from meetings.transcripts.services import correct_transcript
from tests.support.clients import create_http_client
from tests.support.imports import build_session_headers
from tests.support.library import add_meeting, run_jobs, snapshot_database

MALFORMED_VALUES = [
    "\x00",
    "9" * 5000,
    "-1",
    "nan",
    "1e999",
    "٣",
    "²",
    "9999999999.999999",
    "0.0",
    "([*\\",
    "9999-12-31T23:59",
]
FIELDS = "revision title recorded_at folder add_tags find replace text description due_on template_id version"
FIELDS += " correction status tag language initial-recorded_at"


@pytest.fixture
def get_page(owner_client):
    return lambda meeting, suffix="": owner_client.get(f"/meetings/{getattr(meeting, 'pk', meeting)}{suffix}").text


def list_turn_texts(page, css_class=""):
    matches = re.findall(rf'class="turn [^"]*{css_class}".*?<p dir="auto">(.*?)</p>', page)
    return [html.unescape(text) for text in matches]


def find_load_more_query(page, direction):
    link = re.search(rf'class="load-more {direction}".*?hx-get="[^?]*(.*?)"', page)
    return link and html.unescape(link[1])


def build_urls(access, meeting):
    kwargs = {
        "meeting_id": meeting.pk,
        "document_id": attach_file(access, meeting.pk, "agenda.md", b"Travel first.").public_id,
        "todo_id": create_todo(access, "Book rooms", meeting_id=meeting.pk)[0].pk,
        "format": "json",
    }
    return {
        pattern.name: reverse(pattern.name, kwargs={name: kwargs[name] for name in pattern.pattern.converters})
        for pattern in meeting_patterns
    }


def test_time_parameter_highlights_the_expected_turns(get_page, owner):
    turns = [
        Utterance("Ana", 2000, 10_700, "opening"),
        Utterance("Ben", 4000, 4500, "aside"),
        Utterance("Ben", 10_800, 10_900, "yes"),
        Utterance("Cho", 10_950, 12_000, "cited"),
        Utterance("Ana", 75_000, 80_000, "closing"),
    ]
    meeting = add_meeting(owner, turns=turns)
    expected = {
        "0": ["opening"],
        "7": ["opening"],
        "10": ["yes", "cited"],
        "10.95": ["cited"],
        "30": ["closing"],
        "1:17": ["closing"],
        "999999999999": ["closing"],
        "soon": [],
    }
    assert {t: list_turn_texts(get_page(meeting, f"?t={t}"), "highlighted") for t in expected} == expected


def test_search_link_into_a_long_turn_highlights_the_passage(get_page, owner, reader):
    texts = [f"Point {number} concerns the usual arrangements for the week." for number in range(200)]
    texts[140] = "The zeppelin hangar lease runs out in March."
    meeting = add_meeting(owner, turns=[Utterance("Ana", 0, 700_000, " ".join(texts))])
    (match, *_) = reader.call("search_meetings", query="zeppelin hangar")["meetings"][0]["matches"]
    (highlighted,) = list_turn_texts(get_page(meeting, "?" + match["url"].partition("?")[2]), "highlighted")
    sentence = re.search("<mark>(.*)</mark>", highlighted)[1].strip()
    assert sentence in texts
    assert match["text"].removeprefix("Ana: ").startswith(sentence)


@examples(max_examples=60)
@given(st.text("ab .?กข😀", min_size=301, max_size=900), st.integers(1, 59_999), st.sampled_from([0, 999]))
def test_span_is_never_empty_for_a_time_inside_a_long_turn(text, ms, range_ms):
    start, end = find_span_at(TurnFragment(0, "", 0, 60_000, text, False), TimeRange(ms, ms + range_ms))
    assert 0 <= start < end <= len(text)


@given(st.integers(0, MAX_TIME_MS))
def test_formatted_seconds_parse_back_to_the_same_millisecond(ms):
    assert TimeRange.parse(format_seconds(ms)) == (ms, ms)


@pytest.mark.parametrize("direction", ["earlier", "later"])
def test_pagination_neither_skips_nor_repeats_a_turn(get_page, owner, direction):
    # Many turns have the same start_ms, and some have the maximum length.
    texts = [f"turn {n} " + "x" * (MAX_TURN_CHARS - 10 if n % 100 > 94 else 1) for n in range(450)]
    meeting = add_meeting(owner, turns=[Utterance("Ana", n // 130 * 1000, 4000, text) for n, text in enumerate(texts)])
    page = get_page(meeting, "?t=9" if direction == "earlier" else "")
    seen = list_turn_texts(page)
    while query := find_load_more_query(page, direction):
        page = get_page(meeting, f"/turns{query}")
        assert not find_load_more_query(page, "later" if direction == "earlier" else "earlier")
        seen = list_turn_texts(page) + seen if direction == "earlier" else seen + list_turn_texts(page)
    assert seen == texts


def test_query_count_does_not_grow_with_the_meeting(get_page, owner, access, meeting):
    lines = [(f"Guest {n % 40}x", f"Remark number {n} is made.") for n in range(3000)]
    large = add_meeting(owner, lines=lines, folder="A/B/C")
    findings = [UnverifiedFinding(f"Item {n}", f"Remark number {n} is made") for n in range(20)]
    save_summary(access, large.pk, 0, "Long.", ["a"], dict.fromkeys(["decisions", "action_items"], findings))
    organize_meeting(access, large.pk, add_tags=list("abcdef"))
    append_notes(access, large.pk, "Notes")
    for n in range(5):
        attach_text(large, f"Paper {n}", "text")

    def count_queries(meeting, t):
        with CaptureQueriesContext(connection) as queries:
            page = get_page(meeting, f"?t={t}")
        return len(queries), page

    count_queries(meeting, 5)
    (small_count, _), (large_count, page) = count_queries(meeting, 5), count_queries(large, 10_000)
    assert small_count == large_count <= 20
    assert list_turn_texts(page, "highlighted") == ["Remark number 2000 is made."]
    assert len(list_turn_texts(page)) == 130
    assert page.count("<path d=") == 6
    assert "35 others" in page


def test_timeline_has_a_track_for_each_speaker(get_page, owner):
    turns = [Utterance("Ana", 0, 60_000, "a"), Utterance("Ben", 60_000, 80_000, "b"), Utterance("", 0, 100_000, "c")]
    page = get_page(add_meeting(owner, turns=turns))
    assert re.findall(r'(\d+)%</span>\s*<svg.*?d="(.*?)"', page) == [("75", "M0.0 0h600.0"), ("25", "M600.0 0h200.0")]


def test_find_ignores_case_in_any_script_and_escapes_regex_syntax(get_page, owner):
    meeting = add_meeting(owner, lines=[("Ana", "Бюджет (draft) is ready"), ("Ben", "งบประมาณผ่านแล้ว")])
    matches = {
        text: list_turn_texts(get_page(meeting, f"?find={quote(text)}")) for text in ("бюджет (D", "ประมาณ", ".*")
    }
    assert matches == {
        "бюджет (D": ["<mark>Бюджет (d</mark>raft) is ready"],
        "ประมาณ": ["งบ<mark>ประมาณ</mark>ผ่านแล้ว"],
        ".*": [],
    }


def test_built_in_summary_has_a_notice_and_timestamp_links(get_page, meeting):
    assert "A summary is being written" in get_page(meeting)
    run_jobs()
    page = get_page(meeting)
    assert 'href="?t=00:15"' in page
    assert "picked without a model" in page
    assert "Extractive summary" not in page


def test_draft_offers_an_upload_and_a_trashed_meeting_is_read_only(get_page, access, meeting):
    assert "Add a transcript or recording" in get_page(create_draft(access, uuid4(), "Next week"))
    trash_meeting(access, meeting.pk)
    page = get_page(meeting)
    assert "is in the trash" in page
    assert "data-dialog" not in page
    assert len(list_turn_texts(page)) == 4


def test_markdown_has_no_html_image_or_script_link():
    rendered = render_markdown("# A\n<b>x</b> ![p](https://example.com/p.png) [j](javascript:alert(1)) **ok**")
    assert set(re.findall(r"<(\w+)", rendered)) == {"h3", "p", "a", "strong"}
    assert re.findall('href="(.*?)"', rendered) == ["https://example.com/p.png"]


def get_filename(response):
    header = Message()
    header["Content-Disposition"] = response.headers["Content-Disposition"]
    assert header.get_content_disposition() == "attachment"
    return header.get_filename()


@pytest.mark.parametrize("title", ["ประชุมงบประมาณ", "Обзор бюджета"])
def test_exports_keep_their_name_and_encoding(client, owner, title):
    client.force_login(owner)
    meeting = add_meeting(owner, f"{title} 1/2", [("Ana", title)])
    for format in ("md", "txt", "srt", "vtt", "json"):
        response = client.get(f"/meetings/{meeting.pk}/export.{format}")
        assert "filename*=utf-8''" in response["Content-Disposition"]
        assert get_filename(response) == f"{title} 1_2.{format}"
        assert response["Content-Type"].endswith("; charset=utf-8")
        assert title.encode() in response.content
    assert json.loads(response.content)["turns"][0]["text"] == title
    assert client.get(f"/meetings/{meeting.pk}/export.html").status_code == 404


def test_document_is_always_served_as_an_attachment(server, owner, access, meeting):
    data = "<!doctype html><script>alert('ก')</script>".encode()
    documents = {
        "วาระ.html": attach_file(access, meeting.pk, "วาระ.html", data),
        "v1.2 final draft of the plan": attach_file(access, meeting.pk, "v1.2 final draft of the plan", data),
        "pasted.svg.txt": attach_text(meeting, "pasted.svg", data.decode()),
    }
    for name, document in documents.items():
        url = f"{server}/meetings/{meeting.pk}/documents/{document.public_id}/download"
        with create_http_client() as http:
            response = http.get(url, headers=build_session_headers(owner))
        assert (get_filename(response), response.content) == (name, data)
        assert response.headers["Content-Type"] in ("application/octet-stream", "text/plain; charset=utf-8")
        assert response.headers["X-Content-Type-Options"] == "nosniff"
        assert "sandbox" in response.headers["Content-Security-Policy"]


def test_another_member_cannot_read_or_change_the_meeting(client, outsider, access, meeting):
    correct_transcript(access, meeting.pk, 0, "travel", "trip")
    urls = build_urls(access, meeting).values()
    assert all(client.get(url).status_code in (302, 405) for url in urls)
    client.force_login(outsider)
    client.get("/account/")
    data = dict.fromkeys(FIELDS.split(), "1") | {"status": "done", "correction": meeting.corrections.get().pk}

    def snapshot_library():
        return {label: rows for label, rows in snapshot_database().items() if "session" not in label}

    before = snapshot_library()
    for url in urls:
        statuses = client.get(url).status_code, client.post(url, data).status_code
        assert statuses in [(404, 404), (404, 405), (405, 302)], url
    assert snapshot_library() == before


def test_malformed_input_returns_the_expected_status(client, owner, access, meeting):
    client.force_login(owner)
    urls = {
        name: url for name, url in build_urls(access, meeting).items() if not re.search("trash|delete|remove$", url)
    }
    get_only = "turns timeline summary_progress transcription_progress versions export document document_file"
    default_statuses = dict.fromkeys(urls, 302) | {"meeting": 405} | {f"meeting_{n}": 405 for n in get_only.split()}
    for value in MALFORMED_VALUES:
        for name in ("t", "from", "before", "find"):
            assert client.get(f"/meetings/{meeting.pk}/turns", {name: value}).status_code == 200
    # A form that rejects the value is rendered again. Other forms, and all buttons, redirect.
    for value, forms_with_errors in {
        "\x00": "details corrections todos attach content tags notes",
        "9" * 5000: "details corrections todos attach content tags",
        # The details form ignores this date, because it equals `initial-recorded_at`.
        "0001-01-01": "corrections todos attach content",
    }.items():
        statuses = {}
        for name, url in urls.items():
            meeting.refresh_from_db()
            data = dict.fromkeys(FIELDS.split(), value) | {"revision": meeting.revision, "folder": "/"}
            statuses[name] = client.post(f"{url}?page={quote(value)}", data).status_code
        assert statuses == default_statuses | {f"meeting_{name}": 200 for name in forms_with_errors.split()}
        assert client.post(f"/meetings/{meeting.pk}/tags/remove", {"tag": value}).status_code == 302
