"""Parsing the layouts of Zoom, Teams, Google Meet, Otter, Whisper and Fireflies."""

import json
from datetime import UTC, datetime

import pytest

from audinote_common.exceptions import ServiceError
from meetings.transcripts.content import Utterance
from meetings.transcripts.parsers.dispatch import parse_transcript, parse_transcript_file
from tests.meetings.transcripts.samples import (
    FILES,
    MEET_DISCLAIMER,
    build_word_file,
    parse_speaker_texts,
    parse_start_times,
)

GEMINI_NOTES = (
    "# 📝 Notes\n\nMar 4, 2026\n\n## Budget\n\nInvited [Ana](mailto:ana@example.com)\n\n"
    "Attachments Budget - Transcript\n\n### Summary\n\nBudget: agreed.\n\n"
    "*You should review Gemini's notes to make sure they're accurate.*"
)
GEMINI = (
    f"{GEMINI_NOTES}\n\n# 📖 Transcript\n\nMar 4, 2026\n\n## Budget \\- Transcript\n\n### 00:00:00 {{#00:00:00}}\n\n"
    "\xa0  \n**Ana:** Hello\\!  \n**Ben:** Hi.\n\n### 00:01:06\n\n**Ana:** Bye.\n\n"
    f"### Transcription ended after 00:01:10\n\n*{MEET_DISCLAIMER}*\n"
)


@pytest.mark.parametrize("template", ["[Ana] {}\nHello\n\n", "{} Hello\n"])
@pytest.mark.parametrize(
    ("times", "expected_seconds"),
    [
        (["23:59:58", "00:00:03", "00:10:00"], [0, 5, 602]),
        (["23:59:58", "00:00:01", "23:59:59", "00:00:02"], [0, 1, 3, 4]),
        (["12:59:58", "01:00:03"], [0, 5]),
        (["12:59:00", "01:00:00", "12:59:50", "01:01:00"], [0, 50, 60, 120]),
        (["01:59:58", "01:00:03"], [0, 5]),
        (["10:00:05", "10:00:03"], [0, 2]),
    ],
)
def test_zoom_times_of_day_become_offsets_from_the_earliest(template, times, expected_seconds):
    assert parse_start_times("".join(map(template.format, times))) == [second * 1000 for second in expected_seconds]


def test_invalid_zoom_time_keeps_the_text_and_warns_with_the_line_number():
    transcript = parse_transcript(FILES["zoom"].replace("12:50:04", "12:5o:04"))
    assert (transcript.turns[1].speaker, transcript.turns[1].estimated) == ("kai", True)
    assert transcript.warnings == ["Line 4: The timing is broken. The words were kept, with an estimated time."]


def test_teams_word_file_gives_title_date_and_turns_without_notices():
    transcript = parse_transcript_file(
        build_word_file(
            "Budget-20260304_093015-Meeting Recording",
            "March 4, 2026, 8:30AM",
            "1h 2m 5s",
            "\nAna started transcription",
            "\nAna   0:04\nWe meet at\n10:30\nI started transcription",
            "\nBen   1:02:03\nOr at 1:02:04",
            "\nAna stopped transcription",
        )
    )
    assert (transcript.format, transcript.title, transcript.documents) == ("teams", "Budget", [])
    assert transcript.recorded_at.isoformat() == "2026-03-04T09:30:15"
    assert [turn[:2] + turn[3:] for turn in transcript.turns] == [
        ("Ana", 4000, "We meet at 10:30 I started transcription", False),
        ("Ben", 3_723_000, "Or at 1:02:04", False),
    ]
    assert [warning.split(":")[0] for warning in transcript.warnings] == ["Line 3", "Line 5", "Line 15"]


def test_pasted_teams_text_with_initials_and_reflowed_lines_is_parsed():
    text = (
        "AAna Ruiz 0:04 Hello and\nwelcome.\n\nBen Cho 0:09 Thanks.\n\nAt 0:10 we begin.\n\n"
        "Ana Ruiz   0:15\nGood.\n\nAna Ruiz   0:20\nBye."
    )
    assert parse_speaker_texts(text)[:2] == [
        ("Ana Ruiz", "Hello and welcome."),
        ("Ben Cho", "Thanks. At 0:10 we begin."),
    ]


def test_word_file_in_the_2022_teams_layout_is_parsed():
    transcript = parse_transcript_file(
        build_word_file("0:0:2.90 --> 0:0:4.480\nAna Ruiz\nHello\nthere.", "0:0:5.0 --> 0:0:6.0\nBen\n2024")
    )
    assert transcript.turns == [Utterance("Ana Ruiz", 2090, 4480, "Hello there."), Utterance("Ben", 5000, 6000, "2024")]


def test_the_first_line_of_a_cue_is_not_always_a_name():
    text = "00:00:01.000 --> 00:00:02.000\nSo we\nbegin\n\n00:00:03.000 --> 00:00:04.000\nAnd then\nend"
    assert parse_speaker_texts(text) == [("", "So we begin"), ("", "And then end")]


def test_meet_turn_times_are_interpolated_between_timestamps():
    transcript = parse_transcript(
        "abc-defg-hij (2026-03-04 17:03 GMT+2) - Transcript\nAttendees\nAna, Ben\nTranscript\n"
        f"{MEET_DISCLAIMER}\nAna: One.\nBen: Two.\n00:05:00\n00:10:00\nStill me.\nMeeting ended after 00:10:02 👋"
    )
    assert transcript.turns == [
        Utterance("Ana", 0, 300_000, "One.", estimated=True),
        Utterance("Ben", 300_000, 600_000, "Two.", estimated=True),
        Utterance("Ben", 600_000, 602_000, "Still me.", estimated=True),
    ]
    assert (transcript.title, transcript.recorded_at) == ("abc-defg-hij", datetime(2026, 3, 4, 15, 3, tzinfo=UTC))
    assert transcript.documents == [("Attendees", "Ana, Ben")]


@pytest.mark.parametrize("as_word", [False, True])
def test_gemini_notes_are_a_document_and_not_speech(as_word):
    plain = GEMINI.translate(dict.fromkeys(map(ord, "*\\"))).replace(" {#00:00:00}", "")
    data = build_word_file(*(line.lstrip("# ") for line in plain.split("\n"))) if as_word else GEMINI.encode()
    transcript = parse_transcript_file(data)
    assert [(turn.speaker, turn.text) for turn in transcript.turns] == [
        ("Ana", "Hello!"),
        ("Ben", "Hi."),
        ("Ana", "Bye."),
    ]
    assert (transcript.format, transcript.title, transcript.recorded_at.date().isoformat()) == (
        "meet",
        "Budget",
        "2026-03-04",
    )
    [(name, notes)] = transcript.documents
    assert name == "Gemini notes"
    assert "ana@example.com" in notes
    assert "Budget: agreed." in notes


def test_gemini_notes_without_a_transcript_are_rejected():
    with pytest.raises(ServiceError, match="notes but no transcript"):
        parse_transcript(GEMINI_NOTES)


def test_meet_captions_take_the_speaker_from_a_parenthesized_line():
    cues = ["(Ana)\nReady?\n-\n(Ben)\nYes,", "(Ben)\n(laughs)\nsure.", "()\nHello?"]
    text = "".join(f"{n}\n00:00:0{n},000 --> 00:00:0{n},900\n{cue}\n\n" for n, cue in enumerate(cues, 1))
    assert parse_speaker_texts(text) == [("Ana", "Ready?"), ("Ben", "Yes,"), ("Ben", "(laughs) sure."), ("", "Hello?")]


def test_parenthesized_sound_effect_is_not_a_speaker():
    assert parse_speaker_texts("0:00:01.000,0:00:02.000\n(laughter)\nGood[br]one") == [("", "(laughter) Good one")]


def test_sbv_has_no_cue_numbers():
    assert parse_speaker_texts("0:00:01.000,0:00:02.000\n1\n\n0:00:03.000,0:00:04.000\n2\n") == [("", "1"), ("", "2")]


def test_otter_keyword_and_speaker_lists_become_documents():
    heading = "Budget\nWed, Mar 4, 2026 10:02AM • 45:12\nSUMMARY KEYWORDS\ntravel, plan\nSPEAKERS\nZoë Ruiz, kai\n\n"
    transcript = parse_transcript(heading + FILES["otter"])
    assert transcript.turns == parse_transcript(FILES["otter"]).turns
    assert (transcript.title, transcript.recorded_at.isoformat()) == ("Budget", "2026-03-04T10:02:00")
    assert transcript.documents == [("Keywords", "travel, plan"), ("Speakers", "Zoë Ruiz, kai")]


def test_otter_export_without_speakers_is_parsed():
    text = "0:00  \nOne.\n\n0:21  \nTwo.\n\nTranscribed by https://otter.ai\n"
    assert (parse_speaker_texts(text), parse_start_times(text)) == ([("", "One."), ("", "Two.")], [0, 21_000])


def test_whisperx_missing_speakers_and_times_are_taken_from_words_or_estimated():
    words = [{"word": "2024"}, {"word": "then", "start": 7.5, "end": 8, "speaker": "SPEAKER_01"}]
    segments = [
        {"start": 1, "end": 2.25, "text": " One", "speaker": "SPEAKER_00"},
        {"text": "42", "words": [{"word": "42"}]},
        {"text": "2024 then", "words": words},
        {"start": "soon", "end": float("nan"), "text": "Last"},
        {"start": 20, "end": 21, "text": ""},
    ]
    transcript = parse_transcript(json.dumps({"segments": segments, "language": "en"}))
    assert transcript.turns == [
        Utterance("SPEAKER_00", 1000, 2250, "One"),
        Utterance("", 2250, 7250, "42", estimated=True),
        Utterance("SPEAKER_01", 7500, 8000, "2024 then"),
        Utterance("", 8000, 9000, "Last", estimated=True),
    ]
    assert transcript.language == "en"
    assert [warning.split(":")[0] for warning in transcript.warnings] == ["Segment 4", "Segment 5"]


@pytest.mark.parametrize(
    "data",
    [
        [{"start": 1.5, "end": 2, "text": "Hi"}],
        {"chunks": [{"timestamp": [1.5, 2], "text": "Hi"}]},
        {"transcription": [{"timestamps": {"from": "00:00:01,500", "to": "00:00:02,000"}, "text": "Hi"}]},
    ],
)
def test_whisper_json_variants_are_parsed(data):
    assert parse_transcript(json.dumps(data)).turns == [Utterance("", 1500, 2000, "Hi")]


def test_whisper_json_without_segments_is_one_estimated_turn():
    assert parse_transcript('{"text": "Hi"}').turns == [Utterance("", 0, 1000, "Hi", estimated=True)]


def test_fireflies_title_date_and_summary_are_parsed():
    data = json.loads(FILES["fireflies"])
    summary = {"overview": "Agreed.", "keywords": ["travel", "plan"], "outline": None}
    data["data"]["transcript"] |= {"title": "Budget", "date": 1772616600000, "summary": summary}
    transcript = parse_transcript(json.dumps(data))
    assert (transcript.title, transcript.recorded_at) == ("Budget", datetime(2026, 3, 4, 9, 30, tzinfo=UTC))
    assert transcript.documents == [("Fireflies summary", "Overview\nAgreed.\n\nKeywords\ntravel\nplan")]


def test_fireflies_json_with_several_meetings_is_rejected():
    meeting = json.loads(FILES["fireflies"])["data"]["transcript"]
    with pytest.raises(ServiceError, match="several meetings"):
        parse_transcript(json.dumps({"data": {"transcripts": [meeting, meeting]}}))
