"""Parsers for Audinote's own text and Markdown exports, whose layout is fixed and needs no heuristics."""

import re

from meetings.transcripts.content import Transcript
from meetings.transcripts.parsers import json_formats
from meetings.transcripts.parsers.drafts import DraftTurns
from meetings.transcripts.parsers.errors import ParseWarnings
from meetings.transcripts.parsers.lines import iter_raw_lines
from meetings.transcripts.parsers.markup import strip_markdown, unescape_entities
from meetings.transcripts.parsers.preamble import ESTIMATE_LEGEND
from meetings.transcripts.parsers.speakers import NO_SPEAKER_LABEL, split_speaker_label
from meetings.transcripts.parsers.timestamps import find_datetime

_TIMESTAMP_PATTERN = r"~?\d{1,3}:\d\d(?::\d\d)?"
_DATE_PATTERN = r"(?P<date>\d{4}-\d\d-\d\d \d\d:\d\d:\d\d[+-]\d\d:\d\d)[^\S\n]*+\n"
_LEGEND_PATTERN = rf"\s*+(?:{re.escape(ESTIMATE_LEGEND)}\s*+)?"
_TEXT_HEADING = re.compile(
    rf"\s*+(?:(?P<title>.*+)\n\s*+)??{_DATE_PATTERN}{_LEGEND_PATTERN}(?=\[{_TIMESTAMP_PATTERN}\] )"
)
_MARKDOWN_HEADING = re.compile(rf"\s*+#(?P<title>(?: .*+)?)\n\s*+{_DATE_PATTERN}")
_TRANSCRIPT_SECTION = re.compile(rf"\n## Transcript[^\S\n]*+\n{_LEGEND_PATTERN}(?=`{_TIMESTAMP_PATTERN}` )")
_TEXT_TURN = re.compile(rf"\[({_TIMESTAMP_PATTERN})\] ")
_MARKDOWN_TURN = re.compile(rf"`({_TIMESTAMP_PATTERN})` (?:\*\*((?:\\.|[^*\\]){{1,1000}}):\*\* )?")

_JSON_FORMAT_FIELD = re.compile(r'"format"\s*+:\s*+"audinote-')


def is_audinote_text(text: str) -> bool:
    return _TEXT_HEADING.match(text) is not None


def is_audinote_markdown(text: str) -> bool:
    return _match_markdown_headings(text) is not None


def parse_audinote_text(text: str) -> Transcript:
    heading = _TEXT_HEADING.match(text)
    assert heading
    drafts = DraftTurns(ParseWarnings())
    for line in iter_raw_lines(text, heading.end()):
        speech = line.text
        if turn := _TEXT_TURN.match(speech):
            name, speech = split_speaker_label(speech[turn.end() :])
            drafts.start_turn(line.number, "" if name == NO_SPEAKER_LABEL else unescape_entities(name), turn[1])
        elif not drafts:
            drafts.start_turn(line.number)
        drafts[-1].append_text(speech)
    return drafts.to_transcript("txt", heading["title"] or "", find_datetime(heading["date"]))


def parse_audinote_markdown(text: str) -> Transcript:
    headings = _match_markdown_headings(text)
    assert headings
    heading, section = headings
    drafts = DraftTurns(ParseWarnings())
    for line in iter_raw_lines(text, section.end()):
        if turn := _MARKDOWN_TURN.match(line.text):
            drafts.start_turn(line.number, strip_markdown(turn[2] or ""), turn[1])
        elif not drafts:
            drafts.start_turn(line.number)
        drafts[-1].append_text(strip_markdown(line.text[turn.end() if turn else 0 :]))
    transcript = drafts.to_transcript("md", strip_markdown(heading["title"]), find_datetime(heading["date"]))
    if summary := text[heading.end() : section.start()].strip():
        transcript.documents.append(("Summary", summary))
    return transcript


def _match_markdown_headings(text: str) -> tuple[re.Match[str], re.Match[str]] | None:
    """Match the title and the last `## Transcript` heading. A summary may contain that heading, but a turn can't."""
    heading = _MARKDOWN_HEADING.match(text)
    section = heading and _TRANSCRIPT_SECTION.match(text, max(text.rfind("\n## Transcript"), 0))
    return (heading, section) if heading and section else None


def is_audinote_json(text: str) -> bool:
    """Return whether `text` is an Audinote JSON export, which `meetings.library` parses."""
    return json_formats.is_json(text) and _JSON_FORMAT_FIELD.search(text) is not None
