"""Decoding files, and finding dates in their names."""

from datetime import datetime
from importlib.resources import files

import pytest

from audinote_common.exceptions import ServiceError
from meetings.transcripts.constants import MAX_FILE_BYTES
from meetings.transcripts.parsers.decoding import decode_text
from meetings.transcripts.parsers.dispatch import parse_transcript
from meetings.transcripts.parsers.timestamps import find_datetime

CUE_TEMPLATE = "1\r\n00:00:01,000 --> 00:00:02,000\r\n{}\r\n"


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp1252"])
@pytest.mark.parametrize("text", ["ok", "ñ", "café", "Zoë’s “déjà vu” – 5 € …", "ÉÉÉÉ ééé"])
def test_short_files_in_western_encodings_are_decoded(text, encoding):
    assert decode_text(CUE_TEMPLATE.format(text).encode(encoding)) == CUE_TEMPLATE.format(text)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be"])
@pytest.mark.parametrize("text", ["งบประมาณ", "予算", "Бюджет", "x\u200eé 😀"])
def test_non_latin_scripts_are_decoded(text, encoding):
    assert decode_text(("\ufeff" + CUE_TEMPLATE.format(text)).encode(encoding)) == CUE_TEMPLATE.format(text)


@pytest.mark.parametrize("data", [bytes(range(256)), bytes(100), b"PK\x03\x04\x14\x00\x06\x00word/document.xml"])
def test_binary_files_are_rejected(data):
    with pytest.raises(ServiceError, match="not text"):
        decode_text(data)


def test_file_over_the_size_limit_is_rejected():
    with pytest.raises(ServiceError, match="50 MB"):
        decode_text(bytes(MAX_FILE_BYTES + 1))


@pytest.mark.parametrize("text", ["WEBVTT\n", "WEBVTT\n\nNOTE nothing yet", CUE_TEMPLATE.format("<i></i>")])
def test_transcript_without_speech_is_rejected(text):
    with pytest.raises(ServiceError, match="no speech"):
        parse_transcript(text)


def test_bundled_sample_meeting_parses_without_warnings():
    sample = parse_transcript(decode_text((files("meetings.library") / "sample.vtt").read_bytes()))
    assert "Pricing" in sample.title
    assert all(turn.speaker for turn in sample.turns)
    assert sample.warnings == []


@pytest.mark.parametrize(
    ("name", "expected"),
    [
        ("GMT20260918-080717_Recording.transcript.vtt", "2026-09-18T08:07:17Z"),
        ("Standup-20240321_185644-Meeting Recording.vtt", "2024-03-21T18:56:44"),
        ("2024-03-21 review.srt", "2024-03-21"),
        ("2024-03-21 14.05.09 review.srt", "2024-03-21T14:05:09"),
        ("2024-03-21-14-05-09.srt", "2024-03-21T14:05:09"),
        ("Call 2024_03_21 at 2.05 PM.srt", "2024-03-21T14:05"),
        ("2024-03-21 14:05 GMT-5", "2024-03-21T14:05-05:00"),
        ("2024-03-21T14:05:09.250+05:30", "2024-03-21T14:05:09+05:30"),
        ("2024-03-21 14:05-15:00", "2024-03-21T14:05"),
        ("2024-03-21 2025 budget.vtt", "2024-03-21"),
        ("Review March 21st, 2024, 6:56PM.txt", "2024-03-21T18:56"),
        ("Review 5 Sept 2024.txt", "2024-09-05"),
        ("ประชุม 2567-02-29.vtt", "2024-02-29"),
    ],
)
def test_find_datetime_parses_dates_in_file_names(name, expected):
    assert find_datetime(name).isoformat() == datetime.fromisoformat(expected).isoformat()


@pytest.mark.parametrize("name", ["01-02-2024.vtt", "01022024.vtt", "2024-13-01.vtt", "9202403215.vtt", "Q1 2024"])
def test_find_datetime_ignores_ambiguous_and_invalid_dates(name):
    assert find_datetime(name) is None
