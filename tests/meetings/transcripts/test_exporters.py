"""Formatting a transcript in each export format."""

from datetime import UTC, datetime

import pytest

from meetings.transcripts.content import Transcript, Utterance
from meetings.transcripts.exporters import format_transcript
from meetings.transcripts.markdown import escape_markdown

TRANSCRIPT = Transcript(
    "vtt",
    [Utterance("Ana", 1000, 2500, "R&D: a < b"), Utterance("", 3_600_000, 3_601_000, "Yes.", estimated=True)],
    "Budget",
    datetime(2026, 3, 4, 9, 30, tzinfo=UTC),
)
EXPECTED_BY_FORMAT = {
    "md": "# Budget\n\n2026-03-04 09:30:00+00:00\n\n## Summary\n\n## Transcript\n\n"
    "Times marked ~ are estimated.\n\n`00:01` **Ana:** R&D: a \\< b\n\n`~1:00:00` Yes.\n",
    "txt": "Budget\n2026-03-04 09:30:00+00:00\n\n"
    "Times marked ~ are estimated.\n\n[00:01] Ana: R&D: a < b\n\n[~1:00:00] Yes.\n",
    "srt": "1\n00:00:01,000 --> 00:00:02,500\nAna: R&D: a < b\n\n"
    "2\n01:00:00,000 --> 01:00:01,000 time:estimated\n(no speaker): Yes.\n",
    "vtt": "WEBVTT\n\nNOTE\nTitle: Budget\nDate: 2026-03-04 09:30:00+00:00\n\n"
    "1\n00:00:01.000 --> 00:00:02.500\n<v Ana>R&amp;D: a &lt; b</v>\n\n"
    "2-estimated\n01:00:00.000 --> 01:00:01.000\nYes.\n",
}


@pytest.mark.parametrize("format", EXPECTED_BY_FORMAT)
def test_export_keeps_speakers_and_times(format):
    assert format_transcript(format, TRANSCRIPT, summary="## Summary\n") == EXPECTED_BY_FORMAT[format]


def test_ordinary_speech_needs_no_escapes_in_markdown():
    text = "Well - it's 3.5% (roughly), R&D's #1 cost_centre! Is 4 > 3?"
    assert escape_markdown(text) == text
