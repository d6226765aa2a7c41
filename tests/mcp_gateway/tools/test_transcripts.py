"""get_transcript and export_meeting."""

import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from accounts.access import Access
from mcp_gateway.dispatch import call_tool
from meetings.transcripts.content import Utterance
from meetings.transcripts.parsers.normalization import normalize_turns
from tests.support.clients import CLIENT_MODES
from tests.support.library import LINES, add_key, add_meeting, build_turns, run_jobs


def test_turn_has_the_documented_fields(reader, meeting):
    page = reader.call("get_transcript", meeting_id=meeting.pk)
    assert (page["start_seconds"], page["end_seconds"], page["next_cursor"]) == (0, 19, None)
    assert page["turns"][1] == {
        "speaker_label": "Ben Cho",
        "speaker_name": "Ben Cho",
        "start_ms": 5000,
        "end_ms": 9000,
        "text": LINES[1][1],
        "is_final": True,
        "timing": "source",
    }
    assert (page["turns"][3]["speaker_label"], page["turns"][3]["speaker_name"]) == ("Speaker 3", None)


@pytest.mark.parametrize("version", CLIENT_MODES)
def test_official_client_reads_every_turn_through_pagination(connect, owner, version):
    turns = build_turns([(f"Voice {index % 5}", f"Point {index} ข้อที่ {index}") for index in range(250)])
    meeting = add_meeting(owner, turns=turns)
    pages = list(connect(add_key(owner), version=version).iter_pages("get_transcript", meeting_id=meeting.pk))
    assert [len(page["turns"]) for page in pages] == [100, 100, 50]
    received = [
        (turn["speaker_label"], turn["start_ms"], turn["end_ms"], turn["text"])
        for page in pages
        for turn in page["turns"]
    ]
    assert received == [turn[:4] for turn in turns]


def test_lines_format_has_no_turn_limit_and_flags_estimated_times(reader, owner):
    turns = [Utterance("Kai" if n % 2 else "", n * 15_000, n * 15_000 + 1, "Yes.", n > 1) for n in range(450)]
    page = reader.call("get_transcript", meeting_id=add_meeting(owner, turns=turns).pk, format="lines")
    lines = page["transcript"].splitlines()
    assert (len(lines), lines[0], lines[-1]) == (450, "[00:00] Yes.", "[112:15] Kai: Yes.")
    assert page["timing"] == "estimated"
    assert "turns" not in page


def test_cursor_keeps_its_time_range(reader, meeting):
    first = reader.call("get_transcript", meeting_id=meeting.pk, from_seconds=0.5, to_seconds=10, limit=1)
    second = reader.call("get_transcript", meeting_id=meeting.pk, cursor=first["next_cursor"])
    assert [turn["start_ms"] for turn in first["turns"] + second["turns"]] == [5000, 10_000]
    assert second["next_cursor"] is None
    outcome = reader.get_outcome("get_transcript", meeting_id=meeting.pk, cursor=first["next_cursor"], from_seconds=3)
    assert outcome == "invalid_cursor"
    assert reader.call("get_transcript", meeting_id=meeting.pk, from_seconds=999)["turns"] == []


def test_cursor_is_valid_only_for_its_meeting(reader, owner, meeting):
    cursor = reader.call("get_transcript", meeting_id=meeting.pk, limit=1)["next_cursor"]
    assert reader.get_outcome("get_transcript", meeting_id=add_meeting(owner).pk, cursor=cursor) == "invalid_cursor"


@pytest.mark.parametrize(
    "arguments",
    [
        {"limit": 0},
        {"limit": 101},
        {"limit": 1.5},
        {"max_chars": 499},
        {"max_chars": 80_001},
        {"from_seconds": -1},
        {"from_seconds": 172_801},
        {"from_seconds": 9, "to_seconds": 8},
        {"format": "md"},
        {"cursor": "x" * 601},
    ],
)
def test_invalid_argument_error_names_the_field(reader, meeting, arguments):
    error = reader.get_error("get_transcript", meeting_id=meeting.pk, **arguments)
    assert (error["code"], error["field"]) == ("invalid_arguments", list(arguments)[-1])


def test_default_page_is_under_40000_characters(reader, owner):
    meeting = add_meeting(owner, lines=[("N" * 200, '"' * 200)] * 100)
    pages = list(reader.iter_pages("get_transcript", meeting_id=meeting.pk))
    assert all(len(json.dumps(page, separators=(",", ":"))) < 40_000 for page in pages)
    assert sum(len(page["turns"]) for page in pages) == 100


def test_largest_page_ends_early_at_the_byte_limit(reader, owner):
    meeting = add_meeting(owner, lines=[("Kai", "𠮷" * 800)] * 100)
    pages = list(reader.iter_pages("get_transcript", meeting_id=meeting.pk, max_chars=80_000))
    assert len(pages) == 2
    assert sum(len(page["turns"]) for page in pages) == 100


turn_texts = st.builds(
    lambda word, count: word * count, st.sampled_from(["so ", "ข้าว", "a b ", "x"]), st.integers(1, 700)
)


@settings(max_examples=40)
@given(
    utterances=st.lists(st.tuples(st.sampled_from(["", "Kai"]), st.integers(0, 3), turn_texts), min_size=1, max_size=8),
    limit=st.integers(1, 5),
    max_chars=st.integers(500, 1500),
)
def test_pagination_always_advances_and_loses_no_text(owner, utterances, limit, max_chars):
    turns = normalize_turns(Utterance(speaker, start, start + 1, text) for speaker, start, text in utterances)
    arguments = {"meeting_id": add_meeting(owner, turns=turns).pk, "limit": limit, "max_chars": max_chars}
    received, cursor = [], None
    while True:
        page = call_tool(Access.for_owner(owner), "get_transcript", arguments | {"cursor": cursor}).data
        assert 0 < len(page["turns"]) <= limit
        assert sum(len(turn["text"]) for turn in page["turns"]) <= max_chars
        received += [
            (turn["speaker_label"] or "", turn["start_ms"], char)
            for turn in page["turns"]
            for char in turn["text"]
            if char != " "
        ]
        if not (cursor := page["next_cursor"]):
            break
    assert received == [(turn.speaker, turn.start_ms, char) for turn in turns for char in turn.text if char != " "]


def test_long_turn_is_split_between_words_and_flagged_partial(reader, owner):
    meeting = add_meeting(owner, lines=[("Kai", " ".join(["pricing"] * 100))])
    turns = [page["turns"][0] for page in reader.iter_pages("get_transcript", meeting_id=meeting.pk, max_chars=500)]
    assert [turn["partial"] for turn in turns] == [True, True]
    assert " ".join(turn["text"] for turn in turns).split() == ["pricing"] * 100


@pytest.mark.parametrize("format", [None, "md", "txt", "srt", "vtt"])
def test_text_export_has_every_speaker_and_word(reader, meeting, format):
    export = reader.call("export_meeting", meeting_id=meeting.pk, format=format)
    assert export["format"] == (format or "md")
    assert all(speaker in export["text"] and text in export["text"] for speaker, text in LINES)


def test_json_export_omits_out_of_scope_ancestor_folders(connect, owner):
    meeting = add_meeting(owner, folder="Takeover/Legal")
    run_jobs()
    export = connect(add_key(owner, folders=["Legal"])).call("export_meeting", meeting_id=meeting.pk, format="json")
    assert export["data"]["folder"] == ["Legal"]
    assert [turn["text"] for turn in export["data"]["turns"]] == [text for _, text in LINES]
    assert export["data"]["summaries"][0]["engine"] == "extractive"


@pytest.mark.parametrize("lines", [[("Kai", "word " * 3000)] * 20, [("", "a")] * 27_000], ids=["long", "many"])
def test_oversized_export_error_suggests_get_transcript(reader, owner, lines):
    error = reader.get_error("export_meeting", meeting_id=add_meeting(owner, lines=lines).pk)
    assert error["code"] == "result_too_large"
    assert "get_transcript" in error["message"]
