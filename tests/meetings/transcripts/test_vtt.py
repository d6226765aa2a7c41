"""Parsing WebVTT."""

from datetime import UTC, datetime

import pytest

from meetings.transcripts.content import Utterance
from meetings.transcripts.parsers.dispatch import parse_transcript
from tests.meetings.transcripts.samples import parse_speaker_texts

GUID = "0b1c2d3e-1111-4222-8333-abcdefabcdef"


def build_vtt(*texts, header="WEBVTT"):
    cues = [f"00:00:{n:02}.000 --> 00:00:{n:02}.900\n{text}" for n, text in enumerate(texts)]
    return "\n\n".join([header, *cues]) + "\n"


def test_zoom_speaker_labels_may_have_any_form():
    names = ["kai", "Ana | infra", "Lee, Sam (She/Her)", "สมชาย", "Room 4"]
    cues = [f"{n}\r\n00:00:0{n}.000 --> 00:00:0{n}.500\r\n{name}: Plan: go" for n, name in enumerate(names, 1)]
    transcript = parse_transcript("\r\n\r\n".join(["WEBVTT", *cues]))
    assert transcript.turns == [
        Utterance(name, n * 1000, n * 1000 + 500, "Plan: go") for n, name in enumerate(names, 1)
    ]
    assert (transcript.format, transcript.title, transcript.warnings) == ("vtt", None, [])


def test_unlabelled_zoom_cue_has_no_speaker():
    sentence = "And here is what I would like to do: wait"
    assert parse_speaker_texts(build_vtt("kai: One", "Hello?", "Ana: Two", sentence, "kai: Three")) == [
        ("kai", "One"),
        ("", "Hello?"),
        ("Ana", "Two"),
        ("", sentence),
        ("kai", "Three"),
    ]


@pytest.mark.parametrize(
    "texts",
    [
        ["Note: we ship Friday"],
        ["Hello.", "Note: we ship Friday", "Thanks."],
        ["One thing: we ship Friday", "Thanks."],
        ["At 10:30 see https://example.com", "A ratio of 3:1"],
    ],
)
def test_colon_in_a_file_without_speakers_is_not_a_label(texts):
    assert parse_speaker_texts(build_vtt(*texts)) == [("", text) for text in texts]


def test_teams_voice_tags_may_span_lines_or_be_absent():
    transcript = parse_transcript(
        f"WEBVTT\n\n{GUID}/15-0\n00:00:04.000 --> 00:00:08.000\n<v Ana\nRuiz>Right,\nso: hello</v>\n\n"
        f"{GUID}/16-0\n00:00:09.000 --> 00:00:10.000\nBen: good."
    )
    assert transcript.turns == [
        Utterance("Ana Ruiz", 4000, 8000, "Right, so: hello"),
        Utterance("", 9000, 10_000, "Ben: good."),
    ]
    assert transcript.warnings == []


@pytest.mark.parametrize(
    ("timing", "expected_times"),
    [
        ("0:0:2.90 --> 0:0:12.5", (2090, 12_005)),
        ("0:10:12.90 --> 0:10:13.900", (612_090, 613_900)),
        ("00:00:02.90 --> 00:00:12.5", (2900, 12_500)),
        ("01:02.000 --> 75:00.000 align:start position:0%", (62_000, 4_500_000)),
        ("00:00:01-->00:00:04", (1000, 4000)),
        ("00:01 --> 00:04", (1000, 4000)),
        ("  00:00:01,000 –> 100:00:00,000 ", (1000, 360_000_000)),
    ],
)
def test_each_timing_format_is_parsed(timing, expected_times):
    assert parse_transcript(f"WEBVTT\n\n{timing}\nHi").turns == [Utterance("", *expected_times, "Hi")]


def test_teams_vtt_without_a_signature_and_with_extra_blank_lines_is_parsed():
    text = f"0:0:0.0 --> 0:0:2.0\n\n<v Ana>Hello.</v>\n\n{GUID}\n\n0:0:2.0 --> 0:0:3.0\n\nYes\n\n"
    transcript = parse_transcript(text)
    assert parse_speaker_texts(text) == [("Ana", "Hello."), ("", "Yes")]
    assert (transcript.format, transcript.warnings) == ("vtt", [])


@pytest.mark.parametrize("text", ["<v Ana>Ready?</v> <v.loud Ben>Yes.", "- <v Ana>Ready?\n- <v Ben>Yes."])
def test_cue_with_two_voice_tags_is_two_turns(text):
    assert parse_speaker_texts(build_vtt(text)) == [("Ana", "Ready?"), ("Ben", "Yes.")]


def test_a_cue_with_two_labels_is_two_turns():
    assert parse_speaker_texts(build_vtt("Ben: Hi.", "Ana: Ready?\nBen: Yes,\nlike so: go"))[1:] == [
        ("Ana", "Ready?"),
        ("Ben", "Yes, like so: go"),
    ]


def test_youtube_rolling_lines_are_deduplicated_and_spoken_repeats_are_kept():
    text = (
        "WEBVTT\nKind: captions\nLanguage: en\n\n"
        "00:00:00.000 --> 00:00:01.000 align:start position:0%\n \ngo<00:00:00.500><c> on</c>\n\n"
        "00:00:01.000 --> 00:00:01.010\ngo on\n \n\n"
        "00:00:01.010 --> 00:00:02.000\ngo on\ngo<00:00:01.500><c> on</c>\n\n"
        "00:00:02.000 --> 00:00:02.010\n \n \n\n"
        "00:00:05.000 --> 00:00:06.000\n \nthen\n"
    )
    transcript = parse_transcript(text)
    assert [(turn.start_ms, turn.text) for turn in transcript.turns] == [
        (0, "go on"),
        (1010, "go on"),
        (5000, "then"),
    ]
    assert transcript.warnings == []


def test_repeated_lines_outside_youtube_captions_are_kept():
    assert parse_speaker_texts(build_vtt("Yes", "Yes\nYes")) == [("", "Yes"), ("", "Yes Yes")]


@pytest.mark.parametrize(
    ("cue_text", "expected"),
    [
        ("a < 5 and b > 3 {ok}", "a < 5 and b > 3 {ok}"),
        ("a <b and c> d, <ana@example.com>", "a <b and c> d, <ana@example.com>"),
        ("R&amp;D &lt;b&gt; &#233; ?a=1&copy=2", "R&D <b> é ?a=1&copy=2"),
        ("<c.red><i>so</i></c><br><lang fr>oui</lang>", "so oui"),
        ("draft --> final", "draft --> final"),
        ("10:30 --> 11:00", "10:30 --> 11:00"),
        ("moved\n10:30 --> 11:00 tomorrow", "moved 10:30 --> 11:00 tomorrow"),
        ("since\n2024", "since 2024"),
        ("2024", "2024"),
        ("\nafter a blank line", "after a blank line"),
        ("NOTE this down", "NOTE this down"),
    ],
)
def test_cue_text_that_resembles_markup_or_timings_is_kept(cue_text, expected):
    assert parse_speaker_texts(build_vtt(cue_text, "Next", cue_text)) == [("", expected), ("", "Next"), ("", expected)]


def test_notes_styles_and_cue_names_are_not_speech():
    text = build_vtt("One\n\nNOTE check\nthis", "Two\n\ncue-3\n00:09.000 --> 00:10.000\nThree")
    text = text.replace("WEBVTT", "WEBVTT\n\nSTYLE\n::cue { color: red }")
    assert parse_speaker_texts(text) == [("", "One"), ("", "Two"), ("", "Three")]
    assert parse_transcript(text).warnings == []


@pytest.mark.parametrize(
    ("header", "title"),
    [
        ("WEBVTT - Budget review", "Budget review"),
        ("WEBVTT\nTitle: Budget review", "Budget review"),
        ("WEBVTT other\n\nNOTE Title: Budget review", "Budget review"),
        ("Budget review\n\nWEBVTT", "Budget review"),
        ("\ufeffWEBVTT FILE", None),
        ("WEBVTT\n\nNOTE Made by a tool", None),
    ],
)
def test_title_is_parsed_from_the_header(header, title):
    transcript = parse_transcript(build_vtt("Hi", header=header))
    assert (transcript.title, transcript.warnings) == (title, [])


def test_date_field_becomes_recorded_at():
    transcript = parse_transcript(build_vtt("Hi", header="WEBVTT\nDate: 2026-03-04T09:30:00Z"))
    assert transcript.recorded_at == datetime(2026, 3, 4, 9, 30, tzinfo=UTC)


def test_an_ambiguous_date_is_reported_and_not_guessed():
    transcript = parse_transcript(build_vtt("Hi", header="WEBVTT\nDate: 01/02/2026"))
    assert transcript.recorded_at is None
    assert transcript.warnings[0].startswith("Line 2: The date was left out")


def test_repaired_and_omitted_cues_warn_with_line_numbers():
    transcript = parse_transcript(
        "WEBVTT\n\nlost words\n\n"
        "00:01.000 --> 00:02.000\n\n"
        "00:04.000 --> 00:03.000\nOne\n\nNOTE aside\n\nstray\n\n"
        "more words\n00:05.000 --> 00:06.000\nTwo\n"
    )
    assert [turn.text for turn in transcript.turns] == ["One stray", "Two"]
    assert [warning.split(":")[0] for warning in transcript.warnings] == [f"Line {n}" for n in (3, 5, 7, 12, 14)]


def test_warnings_are_capped():
    warnings = parse_transcript(build_vtt("Hi", *[""] * 50)).warnings
    assert (len(warnings), warnings[-1]) == (21, "And 30 more.")
