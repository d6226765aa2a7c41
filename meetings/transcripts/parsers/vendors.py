"""Parsers for the text and Word layouts of Google Meet, Otter, Microsoft Teams and Zoom."""

import re
from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile

from meetings.transcripts.content import Transcript
from meetings.transcripts.parsers import dialogue
from meetings.transcripts.parsers.drafts import DraftTurns
from meetings.transcripts.parsers.errors import ParseWarnings, build_unreadable_error
from meetings.transcripts.parsers.lines import Line, iter_raw_lines, list_lines_without_notices, list_sample_lines
from meetings.transcripts.parsers.plain_text import parse_text_turns, reject_non_speech, reject_numeric_data
from meetings.transcripts.parsers.preamble import TRANSCRIPT_HEADING, build_transcript, is_date
from meetings.transcripts.parsers.timestamps import TIME_PATTERN, parse_time_ms
from meetings.transcripts.parsers.turn_headers import has_turn_headers, parse_headed_turns, parse_turn_header

_MEET_ENDED_PATTERN = r"(?:Meeting|Transcription) ended after (\d{1,2}:\d\d:\d\d)"
_MEET_DISCLAIMER = "This editable transcript was computer generated"
_MEET_NOTICE = re.compile(
    rf"{_MEET_ENDED_PATTERN}\W{{0,4}}|\*?{_MEET_DISCLAIMER}.{{0,150}}"
    r"|.{0,30}People can also change the text after.{0,30}"
)
_MEET_END = re.compile(rf"^\W{{0,8}}{_MEET_ENDED_PATTERN}", re.MULTILINE)
_MEET_TITLE = re.compile(r"(.{0,300}) [-–] Transcript")
_MEET_TITLE_DATE = re.compile(r" (?:\(\d{4}-\d\d-\d\d[^()]*\)|- \d{4}/\d\d/\d\d \d\d:\d\d.*)\Z")
_GEMINI_NOTICE = re.compile(r"^\W{0,3}You should review Gemini.s notes", re.MULTILINE)
_MEET_TIMESTAMP = re.compile(r"\d\d:\d\d:\d\d")
_MEET_TAIL_CHARS = 2000
_MAX_GEMINI_NOTES_LINES = 5000

_OTTER_FOOTER = re.compile(r"(?:Transcribed|This transcript was generated) by <?https://otter\.ai/?>?")
_OTTER_HEADER = re.compile(r"\S  \d{1,2}:\d\d(?::\d\d)?\Z")
_OTTER_DOCUMENT_NAMES = {"SUMMARY KEYWORDS": "Keywords", "SPEAKERS": "Speakers"}

_TEAMS_NOTICE = re.compile(r"(?!(?:I|We|You|They|He|She|It)\b)[^:?!]{0,100}?\b(?:started|stopped) transcription")
_TEAMS_HEADER = re.compile(r"\S {3}\d{1,2}:\d\d(?::\d\d)?\Z")
_TEAMS_TITLE_SUFFIX = re.compile(r"[- ]\d{8}_\d{6}(?:UTC)?-Meeting (?:Recording|Transcript)\Z")

_ZOOM_HEADER = re.compile(rf"\[(.{{0,200}})\]\s++(?=\w++:\w++:)({TIME_PATTERN})")
# Before 01:00, a time of day is indistinguishable from an offset into the recording.
_ZOOM_TIME_OF_DAY = re.compile(r"(?:0[1-9]|1\d|2[0-3]):\d\d:\d\d \S")
_MAX_ZOOM_PREAMBLE_LINES = 10


def is_meet(text: str) -> bool:
    if _MEET_END.search(text.rstrip()[-_MEET_TAIL_CHARS:]) or ("review Gemini" in text and _GEMINI_NOTICE.search(text)):
        return True
    return any(line.text.startswith(_MEET_DISCLAIMER) for line in list_sample_lines(text))


def parse_meet(text: str) -> Transcript:
    """Parse a Meet transcript. Gemini's notes, if they precede it, become a document."""
    warnings = ParseWarnings()
    lines = list_lines_without_notices(text, _MEET_NOTICE.fullmatch, warnings)
    start_index = _get_meet_transcript_index(lines)
    if not start_index and _GEMINI_NOTICE.search(text):
        raise build_unreadable_error(
            "The file holds Gemini's notes but no transcript. Download it with its Transcript tab."
        )
    # Use the raw text, because the invitees' email addresses are in Markdown links.
    notes = "\n".join(text.split("\n", lines[start_index].number - 1)[:-1]).strip() if start_index else ""
    documents = [("Gemini notes" if "Gemini" in notes else "Notes", notes)] if notes else []
    lines = lines[start_index:]
    title_end = next((index + 1 for index, line in enumerate(lines[:3]) if _MEET_TITLE.fullmatch(line.text)), 0)
    if len(lines) > title_end + 1 and lines[title_end].text == "Attendees":
        documents.append(("Attendees", lines[title_end + 1].text))
        del lines[title_end : title_end + 2]
    entries = dialogue.parse_dialogue_lines(lines[title_end:], labelled=True)
    first_turn_index = dialogue.get_first_turn_index(entries)
    drafts = dialogue.build_dialogue_drafts(entries[first_turn_index:], warnings)
    for draft in drafts:
        draft.estimated = True  # Meet's timestamps mark elapsed minutes, not the start of a turn.
    end_notice = _MEET_END.search(text.rstrip()[-_MEET_TAIL_CHARS:])
    meeting_end_ms = parse_time_ms(end_notice[1]) if end_notice else None
    transcript = build_transcript("meet", lines[: title_end + first_turn_index], drafts, meeting_end_ms)
    if title := _MEET_TITLE.fullmatch(transcript.title or ""):
        transcript.title = _MEET_TITLE_DATE.sub("", title[1]) or None
    transcript.documents += documents
    return transcript


def _get_meet_transcript_index(lines: Sequence[Line]) -> int:
    """Return the index of the transcript's title or first timestamp, including any tab name and date just above."""
    candidates = lines[:_MAX_GEMINI_NOTES_LINES]
    leading_lines = list(takewhile(lambda line: not _MEET_TIMESTAMP.fullmatch(line.text), candidates))
    title_indexes = [index for index, line in enumerate(leading_lines) if _is_meet_title(line.text)]
    index = title_indexes[0] if title_indexes else 0
    if notice_indexes := [index for index, line in enumerate(leading_lines) if _GEMINI_NOTICE.match(line.text)]:
        fallback_index = len(leading_lines) if len(leading_lines) < len(lines) else 0
        # The notes may link to the transcript by its title.
        index = next((index for index in title_indexes if index > notice_indexes[-1]), fallback_index)
    while index and (is_date(lines[index - 1].text) or _is_meet_title(lines[index - 1].text)):
        index -= 1
    return index


def _is_meet_title(text: str) -> bool:
    return bool(_MEET_TITLE.fullmatch(text) or TRANSCRIPT_HEADING.fullmatch(text))


def is_otter(text: str) -> bool:
    lines = list_sample_lines(text)
    if _OTTER_FOOTER.search(text.rstrip()[-200:]) or any(line.text == "SUMMARY KEYWORDS" for line in lines):
        return True
    return sum(bool(_OTTER_HEADER.search(line.text[-20:])) for line in lines) > 1 and has_turn_headers(lines)


def parse_otter(text: str) -> Transcript:
    warnings = ParseWarnings()
    lines = list_lines_without_notices(text, _OTTER_FOOTER.fullmatch, warnings)
    documents = _extract_otter_documents(lines)
    # An export may leave out the speakers, the times or both.
    preamble, drafts = parse_text_turns(lines, warnings)
    transcript = build_transcript("otter", preamble, drafts)
    transcript.documents += documents
    return transcript


def _extract_otter_documents(lines: list[Line]) -> list[tuple[str, str]]:
    """Remove the keyword and speaker lists from `lines`, and return them as `(name, text)` documents."""
    documents = []
    for heading, name in _OTTER_DOCUMENT_NAMES.items():
        index = next((index for index, line in enumerate(lines[:-1][:20]) if line.text == heading), None)
        if index is not None and not parse_turn_header(lines[index + 1].text):
            documents.append((name, lines[index + 1].text))
            del lines[index : index + 2]
    return documents


def is_teams(text: str) -> bool:
    lines = list_sample_lines(text)
    has_teams_marker = any(_is_teams_notice(line.text) or _TEAMS_HEADER.search(line.text[-20:]) for line in lines)
    return has_teams_marker and has_turn_headers([line for line in lines if not _is_teams_notice(line.text)])


def parse_teams(text: str) -> Transcript:
    warnings = ParseWarnings()
    preamble, drafts = parse_headed_turns(list_lines_without_notices(text, _is_teams_notice, warnings), warnings)
    transcript = build_transcript("teams", preamble, drafts)
    transcript.title = _TEAMS_TITLE_SUFFIX.sub("", transcript.title or "") or None
    return transcript


def _is_teams_notice(text: str) -> bool:
    return text.endswith("transcription") and _TEAMS_NOTICE.fullmatch(text) is not None


def is_zoom(text: str) -> bool:
    """Detect saved captions in which each turn has a `[Name] 12:00:00` header."""
    return any(_ZOOM_HEADER.fullmatch(line.text) for line in list_sample_lines(text)[:_MAX_ZOOM_PREAMBLE_LINES])


def parse_zoom(text: str) -> Transcript:
    warnings = ParseWarnings()
    preamble, drafts = [], DraftTurns(warnings)
    for line in iter_raw_lines(text):
        if header := _ZOOM_HEADER.fullmatch(line.text):
            drafts.start_turn(line.number, header[1], header[2])
        elif drafts:
            drafts[-1].append_text(line.text)
        else:
            preamble.append(line)
    start_time = drafts.convert_times_of_day(always=True)
    return replace(build_transcript("zoom", preamble, drafts), start_time=start_time)


def is_zoom_inline(text: str) -> bool:
    """Detect saved captions in which each line starts with a time of day."""
    lines = list_sample_lines(text)
    timed_lines = [line for line in lines if dialogue.has_leading_timestamp(line)]
    is_mostly_timed = bool(lines) and len(timed_lines) / len(lines) >= 2 / 3
    return is_mostly_timed and _ZOOM_TIME_OF_DAY.match(timed_lines[0].text) is not None


def parse_zoom_inline(text: str) -> Transcript:
    reject_non_speech(text)
    warnings = ParseWarnings()
    lines = list(iter_raw_lines(text))
    entries = dialogue.parse_dialogue_lines(lines)
    first_turn_index = dialogue.get_first_turn_index(entries)
    drafts = dialogue.build_dialogue_drafts(entries[first_turn_index:], warnings)
    reject_numeric_data(entry.text for entry in entries)
    start_time = drafts.convert_times_of_day(always=True)
    return replace(build_transcript("zoom", lines[:first_turn_index], drafts), start_time=start_time)
