"""The fallback parser for text and Markdown, and the checks that reject code, logs, settings and numeric data."""

import re
import unicodedata
from collections.abc import Iterable, Sequence
from itertools import islice

from meetings.transcripts.content import Transcript
from meetings.transcripts.parsers import dialogue, turn_headers
from meetings.transcripts.parsers.dialogue import DialogueLine
from meetings.transcripts.parsers.drafts import DraftTurns
from meetings.transcripts.parsers.errors import LOG_FILE_MESSAGE, ParseWarnings, build_unreadable_error
from meetings.transcripts.parsers.lines import Line, get_sample_text, is_markdown, iter_plain_lines, iter_raw_lines
from meetings.transcripts.parsers.preamble import (
    ESTIMATE_LEGEND,
    METADATA_FIELD,
    TRANSCRIPT_HEADING,
    build_transcript,
    is_date,
)
from meetings.transcripts.parsers.timestamps import find_datetime

_NON_TRANSCRIPT_SIGNATURE = re.compile(
    r"#!/|%PDF-|%!PS|\{\\rtf|<\?(?:xml|php)|<!doctype|<!--|<(?:html|svg)\b|-----BEGIN |BEGIN:V", re.I
)
_CODE_LINE = re.compile(
    r"""
      (?: import\ [\w.]+(?:\ as\ \w+)?$ | from\ [\w.]+\ import\b | (?:async\ )?(?:def|func|fn|function)\ \w+\(
        | class\ \w+[(:] | \#\ ?(?:include|define|ifn?def|endif|pragma)\b | // | /\* | \*/ | \"\"\" | @[\w.]+(?:\(|$)
        | (?:(?:const|let|var|export)\ )?[\w.$\[\]"'-]++(?::\ [\w\[\], |.]++)?\ *+[-+:?|]?=
        | (?:(?:return|raise|await|assert)\ )?[A-Za-z_][\w.]*+\(
        | </?[a-zA-Z][\w:-]*+(?:\ [\w:-]++=|/?>) | \{[%{\#] | [\])}]++[,;]?$ | ["'].*["'],$
        | (?:if|elif|else|for|while|with|try|except)\b.*:$
        | (?:SELECT|INSERT\ INTO|CREATE\ TABLE|FROM|WHERE)\b
      )
    | .*(?:[{(\[\\]|\S;)$
    """,
    re.VERBOSE,
)
_LOG_LINE = re.compile(
    r"""
      .{0,60}?(?: \b(?:INFO|DEBUG|WARN|WARNING|ERROR|TRACE|FATAL|CRITICAL|NOTICE|LOG)\b | \w\[\d+\]: | \blevel=
                | \[(?:info|debug|warn|error|notice)\] | \ kernel: )
    | .*\ HTTP/\d
    | \[\ *\d+\.\d{6}\]
    | \W?(?:[a-z-]++\ )?\d{4}[-/]\d\d[-/]\d\d[ T]\d\d:\d\d(?!\S*+\ [^:]{1,60}+:\ )
    """,
    re.VERBOSE,
)
_SETTING_LINE = re.compile(r"(?:- )?([a-z_][\w.-]*+):(?: \S*[^\s.?!])?")
# Punctuation patterns that occur in source code but not in prose, even prose about code.
_CODE_SYMBOL = re.compile(r"[a-z]_[a-z]|[a-z][({=]\S|\S[;{}]\S|\$[{(A-Za-z]|/[a-z]++/|\w:[a-z#]|\(\)")
_URL = re.compile(r"(?:https?|data|mailto):\S*+")
_NESTED_KEY = re.compile(r"^ {2,}+(?:- )?[a-z_$][\w.-]*+:(?: |$)", re.MULTILINE)
_VALIDATION_SAMPLE_LINES = 300
_VALIDATION_LINE_CHARS = 300

_FRONT_MATTER = re.compile(r"---\n(?:\w[\w -]*+:.*+\n(?:[ -] .*+\n){0,50}+){1,50}+---\n")
_MAX_PREAMBLE_LINES = 1000
_MAX_TITLE_CHARS = 120
_LAYOUT_SAMPLE_LINES = 2000


def reject_non_speech(text: str) -> None:
    """Raise `invalid_file` if `text` is code, markup, a log or a settings file."""
    sample = get_sample_text(text)
    lines = [line.text[:_VALIDATION_LINE_CHARS] for line in islice(iter_raw_lines(sample), _VALIDATION_SAMPLE_LINES)]
    # A code comment or a bullet point is prose, so it is no evidence either way.
    lines = [line for line in lines if not line.startswith(("# ", "* "))] or lines
    code_line_count = sum(bool(_CODE_LINE.match(line)) for line in lines)
    joined = _URL.sub("", "\n".join(lines))
    symbol_count = len(_CODE_SYMBOL.findall(joined))
    is_code = code_line_count > len(lines) * 3 / 10 or symbol_count > 5 + len(joined) / 80
    if is_code or _NON_TRANSCRIPT_SIGNATURE.match(sample):
        raise build_unreadable_error("The file holds code or markup, not speech.")
    if sum(bool(_LOG_LINE.match(line)) for line in lines) * 2 > len(lines):
        raise build_unreadable_error(LOG_FILE_MESSAGE)
    if _is_settings_list(lines) or _has_nested_keys(sample):
        raise build_unreadable_error("The file holds settings, not speech.")


def reject_numeric_data(texts: Iterable[str]) -> None:
    words = " ".join(text[:_VALIDATION_LINE_CHARS] for text in islice(texts, _VALIDATION_SAMPLE_LINES)).split()
    characters = "".join(words)
    letter_count = sum(unicodedata.category(character)[0] in "LM" for character in characters)
    lacks_spaces = characters.isascii() and len(characters) > max(len(words), 10) * 25
    if letter_count * 2 < len(characters) or lacks_spaces:
        raise build_unreadable_error("The file holds figures or data, not speech.")


def _has_nested_keys(text: str) -> bool:
    keys = _NESTED_KEY.findall(text)
    return len(keys) * 3 > text.count("\n") and len({key.index(key.lstrip()) for key in keys}) > 1


def _is_settings_list(lines: Sequence[str]) -> bool:
    """Return whether most `lines` are `key: value` with many distinct keys. Speaker labels would recur."""
    keys = [match[1] for line in lines if (match := _SETTING_LINE.fullmatch(line))]
    return len(keys) * 2 > len(lines) and len(set(keys)) > 3


def parse_plain_text(text: str) -> Transcript:
    reject_non_speech(text)
    warnings = ParseWarnings()
    lines = list(iter_plain_lines(text))
    notes_line_count = _count_notes_lines(text, lines)
    other_lines, drafts = parse_text_turns(lines[notes_line_count:], warnings)
    preamble = [*lines[:notes_line_count], *other_lines]
    reject_numeric_data(part for draft in drafts for part in draft.parts)
    transcript = build_transcript("md" if is_markdown(text) else "txt", preamble, drafts)
    if drafts and not transcript.recorded_at and dialogue.has_leading_timestamp(lines[len(preamble)]):
        transcript.recorded_at = find_datetime(lines[len(preamble)].text[: len("[2026-01-31 09:30:00")])
    return transcript


def parse_text_turns(lines: Sequence[Line], warnings: ParseWarnings) -> tuple[Sequence[Line], DraftTurns]:
    """Detect whether `lines` use turn headers or dialogue labels. Return the preamble and the turns."""
    sample = lines[:_LAYOUT_SAMPLE_LINES]
    if turn_headers.has_turn_headers(sample, timestamped_line_count=sum(map(dialogue.has_leading_timestamp, sample))):
        preamble, drafts = turn_headers.parse_headed_turns(lines, warnings)
        preamble_end = _count_preamble_lines(preamble, has_turns=True)
        entries = [DialogueLine(line, "", "", "", line.text) for line in preamble[preamble_end:]]
        drafts[:0] = dialogue.build_dialogue_drafts(entries, warnings)
    else:
        entries = dialogue.parse_dialogue_lines(lines)
        first_turn_index = dialogue.get_first_turn_index(entries)
        preamble_end = _count_preamble_lines(lines[:first_turn_index], has_turns=first_turn_index < len(entries))
        drafts = dialogue.build_dialogue_drafts(entries[preamble_end:], warnings)
        drafts.convert_times_of_day()
    return lines[:preamble_end], drafts


def _count_notes_lines(text: str, lines: Sequence[Line]) -> int:
    """Count the leading lines up to a `Transcript` heading, or else to the end of the YAML front matter."""
    for index, line in enumerate(lines[: min(_MAX_PREAMBLE_LINES, len(lines) - 1)]):
        if TRANSCRIPT_HEADING.fullmatch(line.text) and not line.text.islower():
            return index + 1
        if dialogue.has_leading_timestamp(line) and not line.is_heading and line.follows_blank:
            break
    front_matter = _FRONT_MATTER.match(text)
    last_line_number = front_matter[0].count("\n") if front_matter else 0
    return sum(line.number <= last_line_number for line in lines[:last_line_number])


def _count_preamble_lines(lines: Sequence[Line], *, has_turns: bool) -> int:
    """Count the leading `lines` that are metadata and not speech. `lines` precede the first time or speaker."""
    line_count = 0
    for index, line in enumerate(lines[:_MAX_PREAMBLE_LINES]):
        next_line = lines[index + 1] if index + 1 < len(lines) else None
        if not (next_line or has_turns):
            break
        is_metadata = METADATA_FIELD.match(line.text) or is_date(line.text) or line.text == ESTIMATE_LEGEND
        if is_metadata or (line.is_heading and not index):
            line_count = index + 1
        elif len(line.text) > _MAX_TITLE_CHARS or line.text.endswith(tuple(".?!…。？！,")):
            break
        elif has_turns or (not index and next_line and _is_standalone_title(line, next_line)):
            line_count = index + 1
        elif index:
            break
    return line_count


def _is_standalone_title(line: Line, next_line: Line) -> bool:
    return next_line.follows_blank and (len(next_line.text) > 2 * len(line.text) or next_line.text.endswith("."))
