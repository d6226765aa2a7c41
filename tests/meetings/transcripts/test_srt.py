"""Parsing SRT."""

import pytest

from meetings.transcripts.content import Utterance
from meetings.transcripts.parsers.dispatch import parse_transcript
from tests.meetings.transcripts.samples import parse_speaker_texts


def build_srt(*texts):
    return "".join(
        f"{number}\n00:00:{number:02},000 --> 00:00:{number:02},900\n{text}\n\n" for number, text in enumerate(texts, 1)
    )


def test_unlabelled_otter_cues_inherit_the_previous_speaker():
    text = build_srt(
        "Ana Ruiz: We could", "try this: wait", "a week.", "Ben: Fine", "by me.", "Ana Ruiz: Good", "then."
    )
    assert [speaker for speaker, _ in parse_speaker_texts(text)] == ["Ana Ruiz"] * 3 + ["Ben"] * 2 + ["Ana Ruiz"] * 2
    assert parse_speaker_texts(text)[1] == ("Ana Ruiz", "try this: wait")


def test_note_label_is_not_a_speaker():
    assert parse_speaker_texts(build_srt("Note: we ship Friday", "Good.")) == [
        ("", "Note: we ship Friday"),
        ("", "Good."),
    ]


def test_styling_tags_are_removed_and_other_symbols_are_kept():
    text = build_srt('{\\an8}<font color="red"><b>Ana:</b> R&amp;D</font>', "田中：a < 5 and b > 3 {ok}")
    assert parse_speaker_texts(text) == [("Ana", "R&D"), ("田中", "a < 5 and b > 3 {ok}")]


@pytest.mark.parametrize(
    "transform",
    [
        str,
        str.rstrip,
        lambda text: text.replace("\n", "\r"),
        lambda text: text.replace("\n", "\r\r\n"),
        lambda text: text.replace("\n", " \n"),
        lambda text: text.replace("\n", "\n\n"),
        lambda text: text.replace("\n\n", "\n"),
        lambda text: text.replace(",", "."),
    ],
)
def test_cue_numbers_are_distinguished_from_spoken_numbers(transform):
    text = transform(build_srt("since\n2024", "", "a --> b", "7", "until\n2024"))
    assert [speech for _, speech in parse_speaker_texts(text)] == ["since 2024", "a --> b", "7", "until 2024"]
    assert parse_transcript(text).format == "srt"


@pytest.mark.parametrize(
    ("timing", "expected_times"),
    [
        ("00:00:0x,000 --> 00:00:02,900", (1900, 2900)),
        ("00:00:02,000 --> 00:61:00,000", (2000, 2000)),
        ("00:00:02,000 -->", (2000, 2000)),
    ],
)
def test_invalid_timing_keeps_the_text_and_warns_with_the_line_number(timing, expected_times):
    transcript = parse_transcript(build_srt("One", "Two", "Three").replace("00:00:02,000 --> 00:00:02,900", timing))
    assert transcript.turns[1] == Utterance("", *expected_times, "Two", estimated=True)
    assert transcript.warnings == ["Line 6: The timing is broken. The words were kept, with an estimated time."]


def test_text_on_the_timing_line_is_speech():
    assert parse_speaker_texts("1\n00:00:01,000 --> 00:00:02,000 X1:4 X2:9 Hello\nthere") == [("", "Hello there")]


def test_line_above_the_first_cue_is_the_title():
    transcript = parse_transcript("Budget review\n\n" + build_srt("Hi"))
    assert (transcript.title, transcript.warnings) == ("Budget review", [])


@pytest.mark.parametrize(("preamble", "line_number"), [("", 1), ("1\n", 2), ("\nBudget\n\n1\n", 5)])
def test_warning_line_numbers_include_the_preamble(preamble, line_number):
    (warning,) = parse_transcript(f"{preamble}00:00:0x,000 --> 00:00:02,000\nHello.").warnings
    assert warning.startswith(f"Line {line_number}: The timing is broken.")
