"""Parsers for the cue-based formats: WebVTT, SRT, SBV and the 2022 layout of Microsoft Teams."""

import re
from collections.abc import Iterator
from dataclasses import replace

from meetings.text import normalize_line
from meetings.transcripts.content import Transcript, Utterance
from meetings.transcripts.parsers.cues import (
    HOLD_CUE_MS,
    MAX_HEADING_CHARS,
    parse_cues,
    split_at_first_timing,
    strip_vtt_comments,
)
from meetings.transcripts.parsers.errors import AMBIGUOUS_DATE_WARNING, ParseWarnings, validate_raw_turn_count
from meetings.transcripts.parsers.lines import get_sample_text, iter_raw_lines
from meetings.transcripts.parsers.markup import VOICE_TAG, unescape_entities
from meetings.transcripts.parsers.normalization import normalize_language_code
from meetings.transcripts.parsers.speakers import convert_cues_to_turns, is_capitalized_name, is_name_list
from meetings.transcripts.parsers.timestamps import find_datetime

_VTT_SIGNATURE = re.compile(r"^[^\S\n]*+\ufeff?WEBVTT(?!\w)(.*)", re.MULTILINE | re.IGNORECASE)
_HEADING_FIELD = re.compile(
    r"^[^\S\n]*+(?:NOTE[^\S\n]++)?(?P<name>title|date|recorded)[^\S\n]*+:(?P<value>.*)", re.MULTILINE | re.IGNORECASE
)
_NON_TITLE_SUFFIX = re.compile(r"file\Z|kind:|language:", re.IGNORECASE)
_VTT_SETTING = re.compile(r"(?:Kind|Language|Region):|X-TIMESTAMP-MAP")
_MAX_PARSED_HEADING_CHARS = 100_000
_MAX_CUE_NUMBER_DIGITS = 9

_WORD_TIMESTAMP = re.compile(r"<\d\d:\d\d:\d\d\.\d{3}><c[.>]")
_VTT_LANGUAGE = re.compile(r"^Language: ?(\S+)", re.MULTILINE)

_SBV_TIMESTAMP_PATTERN = r"\w{1,3}:\w\w:\w\w\.\w{2,3}"
_SBV_TIMING = re.compile(
    rf"\n[^\S\n]*+(?=\d)({_SBV_TIMESTAMP_PATTERN}),({_SBV_TIMESTAMP_PATTERN})(?=[^\S\n]*+(?:\n|\Z))"
)

_UNPADDED_TIMESTAMP = re.compile(r"\d:\d:\d")
_MIN_NAMED_CUE_SHARE = 2 / 3


def _build_transcript(format: str, heading: str, turns: list[Utterance], warnings: ParseWarnings) -> Transcript:
    """Take the title from a `Title:` field in `heading`, else from the text after WEBVTT, else from the first line."""
    if heading[_MAX_PARSED_HEADING_CHARS:].strip():
        line_number = heading.count("\n", 0, _MAX_PARSED_HEADING_CHARS) + 1
        warnings.add(line_number, "The rest of a very long heading was left out.")
    heading = heading[:_MAX_PARSED_HEADING_CHARS]
    title, date = "", None
    for line in iter_raw_lines(heading):
        if not (field := _HEADING_FIELD.match(line.text)):
            continue
        if field["name"].lower() == "title":
            title = title or field["value"]
        elif not date:
            date = find_datetime(field["value"])
            if not date:
                warnings.add(line.number, AMBIGUOUS_DATE_WARNING)

    signature = _VTT_SIGNATURE.search(heading)
    signature_suffix = signature[1].strip().lstrip("-–—: \t") if signature else ""
    if not title and not _NON_TITLE_SUFFIX.match(signature_suffix):
        title = signature_suffix
    lines_above_signature = heading.count("\n", 0, signature.start()) if signature else None

    for line in iter_raw_lines(strip_vtt_comments(heading)):
        if _VTT_SIGNATURE.match(line.text) or _HEADING_FIELD.match(line.text) or _VTT_SETTING.match(line.text):
            continue
        if not title and (lines_above_signature is None or line.number <= lines_above_signature):
            title = line.text.removeprefix("# ")
        else:
            warnings.add(line.number, "Text above the first cue was left out.")
    return Transcript(format, turns, normalize_line(unescape_entities(title)) or None, date, warnings.format_messages())


def is_vtt(text: str) -> bool:
    """Detect the signature or, since Teams may omit it, a timing with a decimal point and no SRT cue number."""
    heading, timing = split_at_first_timing(text)
    has_cue_number = heading.rstrip().rpartition("\n")[2][-_MAX_CUE_NUMBER_DIGITS:].isdigit()
    return bool(_VTT_SIGNATURE.search(heading)) or ("." in timing and not has_cue_number)


def parse_vtt(text: str) -> Transcript:
    warnings = ParseWarnings()
    heading, cues = parse_cues(text, warnings, webvtt=True)
    if _WORD_TIMESTAMP.search(text) and any(map(_is_hold_cue, cues)):
        cues = list(_deduplicate_rolling_cues(cues))
    transcript = _build_transcript("vtt", heading, convert_cues_to_turns(cues, inherit_speaker=False), warnings)
    if language := _VTT_LANGUAGE.search(heading):
        transcript.language = normalize_language_code(language[1])
    return transcript


def _is_hold_cue(cue: Utterance) -> bool:
    return cue.end_ms - cue.start_ms <= HOLD_CUE_MS


def _deduplicate_rolling_cues(cues: list[Utterance]) -> Iterator[Utterance]:
    """Remove YouTube's repeats: it shows each line as spoken, then in a hold cue, then above the next line."""
    previous_line = ""
    for cue in cues:
        first_line, _, rest = cue.text.partition("\n")
        text = rest if normalize_line(first_line) == previous_line and (rest or _is_hold_cue(cue)) else cue.text
        if text:
            previous_line = normalize_line(text.rpartition("\n")[2])
            yield cue._replace(text=text)


def is_srt(text: str) -> bool:
    return bool(split_at_first_timing(text)[1])


def parse_srt(text: str) -> Transcript:
    warnings = ParseWarnings()
    heading, cues = parse_cues(text, warnings, webvtt=False)
    return _build_transcript("srt", heading, convert_cues_to_turns(cues, inherit_speaker=True), warnings)


def is_sbv(text: str) -> bool:
    return _SBV_TIMING.search("\n" + text.lstrip()[:MAX_HEADING_CHARS]) is not None


def parse_sbv(text: str) -> Transcript:
    """Parse SubViewer, which is SRT with a comma in place of the arrow."""
    validate_raw_turn_count(sum(1 for _ in _SBV_TIMING.finditer(text)))
    srt_text = _SBV_TIMING.sub(lambda match: f"\n{match[1]} --> {match[2]}", f"\n{text}")[1:]
    return replace(parse_srt(srt_text.replace("[br]", "<br>")), format="sbv")


def is_teams_2022(text: str) -> bool:
    """Detect cues whose first line is a speaker's name. Nothing else distinguishes them from headerless WebVTT."""
    heading, timing = split_at_first_timing(text)
    sample = get_sample_text(text)
    if "." not in timing or _VTT_SIGNATURE.search(heading) or VOICE_TAG.search(sample):
        return False
    _, cues = parse_cues(sample, ParseWarnings(), webvtt=False)
    names = [name.strip() for name, _, speech in (cue.text.partition("\n") for cue in cues) if speech]
    if not names or len(names) / len(cues) < _MIN_NAMED_CUE_SHARE:
        return False
    return is_name_list(names) or (bool(_UNPADDED_TIMESTAMP.search(timing)) and all(map(is_capitalized_name, names)))


def parse_teams_2022(text: str) -> Transcript:
    warnings = ParseWarnings()
    heading, cues = parse_cues(text, warnings, webvtt=False)
    turns = []
    for cue in cues:
        first_line, _, speech = unescape_entities(cue.text).partition("\n")
        turns.append(cue._replace(speaker=first_line, text=speech) if speech else cue._replace(text=first_line))
    return _build_transcript("teams", heading, turns, warnings)
