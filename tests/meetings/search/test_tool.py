"""The `search_meetings` tool: matches, filters and pagination."""

import json
from datetime import UTC, datetime, timedelta
from itertools import pairwise

import pytest

from meetings.services.meetings import append_notes, attach_text, organize_meeting
from meetings.transcripts.content import Utterance
from tests.meetings.search.support import build_filler_lines
from tests.support.library import add_meeting, run_jobs

START = datetime(2026, 1, 1, tzinfo=UTC)


def test_match_has_text_speaker_times_and_url(reader, owner, server):
    lines = [*build_filler_lines(40), ("Ben Cho", "The battery stays replaceable."), ("Ana Ruiz", "Agreed.")]
    meeting = add_meeting(owner, "Design", lines, folder="Product")
    add_meeting(owner)
    result = reader.call("search_meetings", query="What did we decide about the battery?")
    (row,) = result.pop("meetings")
    assert result == {"next_cursor": None, "searched": {"meetings": 2, "semantic": False}}
    assert row.pop("excerpt").startswith("Item 0 on the agenda")
    assert row == {
        "id": meeting.pk,
        "title": "Design",
        "url": f"{server}/meetings/{meeting.pk}",
        "recorded_at": "2026-09-18T15:00:00+07:00",
        "folder": {"id": meeting.folder_id, "name": "Product"},
        "matches": [
            {
                "text": "The battery stays replaceable.\nAna Ruiz: Agreed.",
                "start_ms": 200_000,
                "end_ms": 209_000,
                "timing": "source",
                "speaker": "Ben Cho",
                "source": "transcript",
                "url": f"{server}/meetings/{meeting.pk}?t=200",
            }
        ],
    }


def test_built_in_summary_is_the_excerpt_and_is_not_indexed(meeting, searcher):
    run_jobs()
    excerpt = searcher.search(None)["meetings"][0]["excerpt"]
    assert excerpt[:30] in searcher.call_tool("get_summary", meeting_id=meeting.pk)["summary"]
    assert "Extractive" not in excerpt
    assert searcher.search_titles("extractive") == []


def test_interpolated_and_untimed_matches_have_estimated_timing(owner, searcher):
    speech = " ".join(text for _, text in build_filler_lines(50))
    add_meeting(owner, turns=[Utterance("Ana", 0, 600_000, f"{speech} The battery is fine. {speech}")])
    add_meeting(owner, turns=[Utterance("", 7000, 9000, "The charger is late.", estimated=True)])
    (interpolated,), (untimed,) = searcher.search_matches("battery"), searcher.search_matches("charger")
    assert interpolated["text"].startswith("The battery is fine.")
    assert len(interpolated["text"]) <= 1000
    assert 295_000 < interpolated["start_ms"] < 305_000 < interpolated["end_ms"] < 400_000
    assert (interpolated["timing"], untimed["timing"], untimed["speaker"]) == ("estimated", "estimated", None)


def test_titles_notes_and_documents_give_matches_but_tags_do_not(owner, access, searcher):
    meeting = add_meeting(owner, "Zeppelin review")
    append_notes(access, meeting.pk, "Ask about the hangar.")
    attach_text(meeting, "Plan", " ".join(text for _, text in build_filler_lines(60)) + " Helium is scarce.")
    organize_meeting(access, meeting.pk, add_tags=["Airships"])
    for query, source, text in [
        ("zeppelin", "title", "Zeppelin review"),
        ("hangar", "notes", "Ask about the hangar."),
        ("helium", "document", "Helium is scarce."),
    ]:
        (match,) = searcher.search_matches(query)
        assert (match["source"], match["text"], match["start_ms"], match["timing"]) == (source, text, None, None)
        assert match["url"].endswith(meeting.pk)
    assert searcher.search_titles("airship") == searcher.list_titles("airship forecast") == ["Zeppelin review"]
    assert searcher.search_matches("airship") == []


def test_matches_are_separate_and_do_not_overlap(owner, searcher):
    add_meeting(
        owner, lines=[line for n in range(5) for line in [("Ana", f"Battery test {n}."), *build_filler_lines(45)]]
    )
    assert len(searcher.search_matches("battery")) == 2
    spans = sorted((match["start_ms"], match["end_ms"]) for match in searcher.search_matches("battery", max_matches=10))
    assert [start for start, _ in spans] == [n * 46 * 5000 for n in range(5)]
    assert all(end <= start for (_, end), (start, _) in pairwise(spans))


def test_speaker_filter_returns_only_that_speakers_lines(owner, searcher):
    lines = [("Ana Ruiz", "The battery is heavy."), ("Ben Cho", "The battery is cheap."), ("Ana Ruiz", "It leaks.")]
    add_meeting(owner, "both", lines)
    add_meeting(owner, "other", [("Ana", "The battery is blue.")])
    assert [match["text"] for match in searcher.search_matches("battery", speaker="ruiz")] == [
        "The battery is heavy. … It leaks."
    ]
    assert [match["speaker"] for match in searcher.search_matches("battery", speaker="BEN CHO")] == ["Ben Cho"]
    assert searcher.search_titles("battery", speaker="Ana") == ["other"]
    assert searcher.search_titles("cheap", speaker="Ana Ruiz") == searcher.search_titles("battery", speaker="%") == []
    assert searcher.search_titles(None, speaker="Ben") == ["both"]
    assert searcher.search("battery", speaker="Ben")["searched"]["meetings"] == 1


def test_speaker_name_in_the_query_boosts_their_passages(owner, searcher):
    mention = ("Ben", "Ana knows the pricing, and pricing is hers.")
    add_meeting(
        owner,
        lines=[
            mention,
            *build_filler_lines(45),
            *build_filler_lines(8, "Ana"),
            ("Ana", "Pricing must rise."),
            *build_filler_lines(8, "Ana"),
        ],
    )
    assert searcher.search_matches("What did Ana say about pricing?")[0]["speaker"] == "Ana"


def test_filters_apply_before_the_result_limit(owner, access, searcher, reader):
    for number in range(45):
        add_meeting(
            owner, "frequent", [("Ana", "Battery, battery, battery.")], recorded_at=START + timedelta(days=number)
        )
    late = datetime(2026, 9, 18, 16, 59, tzinfo=UTC)
    rare_meeting = add_meeting(
        owner, "rare", [*build_filler_lines(9), ("Ben", "A battery.")], folder="A/B", recorded_at=late
    )
    organize_meeting(access, rare_meeting.pk, add_tags=["Power"])
    for filters in [
        {"from": "2026-09-18", "to": "2026-09-18"},
        {"folder": "A"},
        {"tag": "power"},
        {"meeting_id": rare_meeting.pk},
    ]:
        result = searcher.search("battery", **filters)
        assert ([row["title"] for row in result["meetings"]], result["searched"]["meetings"]) == (["rare"], 1)
    assert searcher.search_titles("battery", meeting_id=rare_meeting.pk, **{"from": "2026-09-19"}) == []
    assert searcher.search_titles("battery", sort="newest", limit=2) == ["rare", "frequent"]

    pages = list(reader.iter_pages("search_meetings", query="battery", limit=13))
    assert [len(page["meetings"]) for page in pages] == [13, 13, 13, 1]
    assert [page.get("truncated") for page in pages] == [None, None, None, True]
    assert len({row["id"] for page in pages for row in page["meetings"]}) == 40
    for tool, query in [("search_meetings", None), ("list_meetings", "battery")]:
        pages = list(reader.iter_pages(tool, query=query, limit=20))
        assert len({row["id"] for page in pages for row in page["meetings"]}) == 46
    assert [page["total"] for page in pages] == [46] * 3


def test_pagination_is_stable_when_a_better_meeting_is_added(owner, reader):
    expected = {add_meeting(owner, lines=[*build_filler_lines(n), ("Ana", "A battery.")]).pk for n in range(5)}
    first = reader.call("search_meetings", query="battery", limit=2)
    expected.add(add_meeting(owner, "Battery", [("Ana", "Battery, battery.")]).pk)
    second = reader.call("search_meetings", query="battery", cursor=first["next_cursor"])
    assert sorted(row["id"] for row in first["meetings"] + second["meetings"]) == sorted(expected)
    assert reader.get_outcome("search_meetings", query="other", cursor=first["next_cursor"]) == "invalid_cursor"


def test_oversized_page_is_shortened_with_a_cursor(owner, reader):
    for _ in range(8):
        add_meeting(owner, lines=build_filler_lines(170))
    pages = list(reader.iter_pages("search_meetings", query="agenda", max_matches=10))
    assert len(pages) > 1
    assert all(len(json.dumps(page, separators=(",", ":"), ensure_ascii=False)) < 40_000 for page in pages)
    assert len({row["id"] for page in pages for row in page["meetings"]}) == 8


def test_empty_library_reports_zero_searched_meetings(searcher):
    expected = {"meetings": [], "next_cursor": None, "searched": {"meetings": 0, "semantic": False}}
    assert searcher.search("battery") == searcher.search(None) == searcher.search("battery", speaker="Ana") == expected


@pytest.mark.parametrize(
    "arguments", [{"query": "x" * 501}, {"limit": 21}, {"max_matches": 0}, {"max_matches": 11}, {"sort": "oldest"}]
)
def test_invalid_argument_error_names_the_field(reader, arguments):
    error = reader.get_error("search_meetings", **arguments)
    assert (error["code"], error["field"]) == ("invalid_arguments", *arguments)
