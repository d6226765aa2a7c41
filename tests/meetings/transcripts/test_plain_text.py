"""Parsing plain text, Markdown and tables."""

from datetime import UTC, datetime

import pytest

from meetings.transcripts.constants import MAX_TIME_MS
from meetings.transcripts.content import Transcript, Utterance
from meetings.transcripts.exporters import format_transcript
from meetings.transcripts.parsers import drafts
from meetings.transcripts.parsers.dispatch import parse_transcript
from meetings.transcripts.parsers.timestamps import parse_time_ms
from tests.meetings.transcripts.samples import FILES, parse_speaker_texts, parse_start_times


def test_dialogue_without_times_gets_increasing_estimates():
    turns = parse_transcript(
        "Ana: Shall we\nstart?\n\nHere is the thing: no.\n\nBen:\nYes.\nNote: soon.\nAna: Good."
    ).turns
    assert [(turn.speaker, turn.text, turn.estimated) for turn in turns] == [
        ("Ana", "Shall we start? Here is the thing: no.", True),
        ("Ben", "Yes. Note: soon.", True),
        ("Ana", "Good.", True),
    ]
    assert 0 == turns[0].start_ms < turns[0].end_ms == turns[1].start_ms < turns[2].start_ms < turns[2].end_ms


@pytest.mark.parametrize("line", ["Ana | infra: Hello there", "Ana:\tHello there"])
def test_dialogue_with_a_separator_on_every_line_is_not_a_table(line):
    assert parse_speaker_texts(f"{line}\n" * 5) == [(line.partition(":")[0], "Hello there")] * 5


def test_single_label_that_breaks_the_layout_is_not_a_speaker():
    assert parse_speaker_texts("Ana: I quote\nMr. Cho: wait.\n\nBen: No.\n\nAna: Yes.")[0] == (
        "Ana",
        "I quote Mr. Cho: wait.",
    )
    assert parse_speaker_texts("Exported: today\n[0:01] Ana: One\n[0:02] Ben: Two\n[0:03] Ana: Six")[0] == (
        "Ana",
        "One",
    )


def test_unmatched_asterisks_are_kept():
    assert parse_speaker_texts("**Ana:** What the h** is ***that***, b***?") == [("Ana", "What the h** is that, b***?")]


def test_date_field_with_extra_text_is_kept_as_a_document():
    transcript = parse_transcript("When: 2026-03-04, after lunch\nAna: One.\nBen: Two.")
    assert (transcript.recorded_at.day, transcript.documents) == (4, [("Notes", "When: 2026-03-04, after lunch")])


def test_estimates_do_not_exceed_max_time_ms(monkeypatch):
    monkeypatch.setattr(drafts, "MS_PER_CHAR", MAX_TIME_MS)
    assert parse_transcript("One.\nTwo.").turns[-1].end_ms == MAX_TIME_MS


def test_a_turn_ends_at_the_next_one_unless_a_long_pause_follows():
    turns = parse_transcript("[00:00] One\n[00:00] Also\n[00:03] Two\n[10:00] Three").turns
    assert [(turn.start_ms, turn.end_ms) for turn in turns] == [(0, 3000), (0, 3000), (3000, 8000), (600_000, 601_000)]


def test_invalid_time_keeps_the_text_and_warns_with_the_line_number():
    transcript = parse_transcript("[00:01] Ana: One\n[00:7x] Ben: Two\n[00:09] Ana: Six")
    assert transcript.turns[1] == Utterance("Ben", 5000, 9000, "Two", estimated=True)
    assert transcript.warnings == ["Line 2: The timing is broken. The words were kept, with an estimated time."]


def test_speaker_named_above_several_timestamps_applies_to_all_of_them():
    assert parse_speaker_texts("Ana:\n[00:01] One\n[00:05] Two\nBen:\n[00:09] Three") == [
        ("Ana", "One"),
        ("Ana", "Two"),
        ("Ben", "Three"),
    ]


def test_metadata_fields_above_the_turns_are_not_speakers():
    transcript = parse_transcript(
        "Title: Budget\nDate: 4 March 2026\nAttendees: Ana, Ben\n\nHello?\nAna: One.\nBen: Two."
    )
    assert (transcript.title, transcript.recorded_at.isoformat()) == ("Budget", "2026-03-04T00:00:00")
    assert transcript.documents == [("Notes", "Attendees: Ana, Ben")]
    assert [(turn.speaker, turn.text) for turn in transcript.turns] == [
        ("", "Hello?"),
        ("Ana", "One."),
        ("Ben", "Two."),
    ]


@pytest.mark.parametrize(
    "preamble", ["---\ntitle: Budget\nowner: ana\n---\n", "# Budget\n\n## Summary\n\nCost: agreed.\n\n## Transcript\n"]
)
def test_markdown_above_the_turns_is_not_speech(preamble):
    text = f"{preamble}\n**Ana**: It is *very* [good](https://example.com), 2 * 3 \\* 4.\n\n**Ben:** cost_centre_two"
    assert parse_speaker_texts(text) == [("Ana", "It is very good, 2 * 3 * 4."), ("Ben", "cost_centre_two")]
    assert (parse_transcript(text).title, len(parse_transcript(text).documents)) == ("Budget", 1)


def test_summary_in_a_markdown_export_is_parsed_as_a_document():
    summary = "## Transcript\n\n`00:09` **Ben:** Not speech."
    meeting = Transcript("md", [Utterance("Ana", 1000, 2000, "Hi")], "Budget", datetime(2026, 3, 4, tzinfo=UTC))
    transcript = parse_transcript(format_transcript("md", meeting, summary=summary))
    assert (transcript.turns, transcript.documents) == (meeting.turns, [("Summary", summary)])


@pytest.mark.parametrize(
    ("text", "expected_ms"),
    [
        ("1:02", 62_000),
        ("0:01:02,5", 62_500),
        ("00;01;02;15", 62_495),
        ("62.5", 62_500),
        ("62,500", 62_500),
        ("1,062.5", 1_062_500),
        ("1.062,5", 1_062_500),
        ("1 062", 1_062_000),
        ("1h 2m 3.5s", 3_723_500),
        ("500ms", 500),
        ("12:05 AM", 300_000),
        ("3/4/2026 1:02", 3_720_000),
        ("1:99", None),
        ("soon", None),
        ("-1", None),
    ],
)
def test_parse_time_ms_accepts_each_time_format(text, expected_ms):
    assert parse_time_ms(text) == expected_ms


def test_whisper_tsv_times_are_milliseconds():
    assert parse_start_times('start\tend\ttext\n0\t2000\tOne\n2500\t4000\t"Two" he said') == [0, 2500]


@pytest.mark.parametrize(
    "times",
    [
        ("46085.4993171296", "46085.4996527778"),
        ("１．５", "３０．５"),
        ("０：０１", "０：３０"),
        ("1.15741E-05", "0.000347222"),
        ("4 Mar 2026 11:59:01", "4 Mar 2026 11:59:30"),
        ('"Mar 4, 2026, 11:59:01 AM"', '"Mar 4, 2026, 11:59:30 AM"'),
    ],
)
def test_spreadsheet_time_formats_are_parsed(times):
    first, second = parse_transcript("Time,Name,Text\n{},Ana,Shall we start?\n{},Ben,Yes.".format(*times)).turns
    assert (second.start_ms - first.start_ms, second.estimated) == (29_000, False)


def test_date_in_the_first_time_cell_becomes_recorded_at():
    assert parse_transcript("Time,Text\n4 Mar 2026 11:59,Hello.").recorded_at.isoformat() == "2026-03-04T11:59:00"


@pytest.mark.parametrize(
    "table",
    [
        "Start (s),Duration (ms),Text\n4,1500,One",
        "Start,Duration (ms),Text\n0:04,1500,One",
        "Start,End,Pause (ms),Text\n4,5.5,200,One",
        "Start (ms),Duration,Text\n4000,1500,One",
    ],
)
def test_each_column_has_its_own_unit(table):
    assert parse_transcript(table).turns == [Utterance("", 4000, 5500, "One")]


@pytest.mark.parametrize(
    ("times", "last_start_ms"),
    [
        ([","] * 250 + [f"{n * 5000},{n * 5000 + 4000}" for n in range(250, 600)], 2_995_000),
        ([f"{n * 5000},{n // 12}:{n % 12 * 5 + 4:02}" for n in range(600)], 2_995_000),
        (["0.00,", "0.08,", "0.16,", "0.24,"], 240),
    ],
)
def test_time_unit_is_inferred_from_all_rows(times, last_start_ms):
    rows = "".join(
        f"{'AB'[n % 2]}na,{cells},Welcome to the meeting about the budget.\n" for n, cells in enumerate(times)
    )
    assert parse_transcript("Speaker,Start,End,Text\n" + rows).turns[-1].start_ms == last_start_ms


def test_padded_title_row_above_an_unknown_header_is_not_a_turn():
    transcript = parse_transcript("Budget,,\n" + FILES["csv unknown header"])
    assert (transcript.title, transcript.turns) == ("Budget", parse_transcript(FILES["csv unknown header"]).turns)


def test_time_in_full_width_parentheses_is_parsed():
    assert parse_speaker_texts("田中（0:04）：始めましょう。\n佐藤（0:09）：はい。") == [
        ("田中", "始めましょう。"),
        ("佐藤", "はい。"),
    ]


def test_datetime_and_duration_columns_give_start_and_end_times():
    transcript = parse_transcript(
        "Timestamp,Duration,Name,Message\n2026-03-04T09:30:00Z,2,Ana,One\n2026-03-04T09:30:05Z,1.5,Ben,Two"
    )
    assert transcript.turns == [Utterance("Ana", 0, 2000, "One"), Utterance("Ben", 5000, 6500, "Two")]
    assert transcript.recorded_at == datetime(2026, 3, 4, 9, 30, tzinfo=UTC)


def test_table_without_time_columns_is_parsed():
    assert parse_speaker_texts('speaker,text\nAna,"One\nand two"\n,,\nBen,Yes, three') == [
        ("Ana", "One and two"),
        ("Ben", "Yes, three"),
    ]


def test_omitted_and_repaired_table_rows_warn_with_line_numbers():
    transcript = parse_transcript(
        'speaker,text,mood\nAna,"One\nmore",glad\nspeaker,text,mood\nBen,"Two,sad\nstray\nAna,,'
    )
    assert [turn.text for turn in transcript.turns] == ["One more", '"Two', "stray"]
    assert [warning.split(":")[0] for warning in transcript.warnings] == [f"Line {n}" for n in (2, 4, 5, 6, 7)]
