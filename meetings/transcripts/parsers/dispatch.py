"""The parsers' entry points: format detection and dispatch. No module of `parsers` needs Django to be set up."""

from io import BytesIO

from audinote_common.archives import is_zip_archive
from audinote_common.exceptions import ServiceError
from meetings.transcripts.content import Transcript
from meetings.transcripts.parsers import audinote, json_formats, plain_text, subtitles, tables, vendors
from meetings.transcripts.parsers.decoding import (
    NotWordDocumentError,
    decode_text,
    extract_word_paragraphs,
    validate_transcript_size,
)
from meetings.transcripts.parsers.errors import build_unreadable_error
from meetings.transcripts.parsers.normalization import normalize_transcript_text, normalize_turns

# `(detector, parser)` pairs, most specific first. The first match wins, and plain text is the fallback.
_PARSERS = (
    (audinote.is_audinote_markdown, audinote.parse_audinote_markdown),
    (audinote.is_audinote_text, audinote.parse_audinote_text),
    (json_formats.is_json, json_formats.parse_json_transcript),
    (subtitles.is_teams_2022, subtitles.parse_teams_2022),
    (subtitles.is_vtt, subtitles.parse_vtt),
    (subtitles.is_srt, subtitles.parse_srt),
    (subtitles.is_sbv, subtitles.parse_sbv),
    (vendors.is_meet, vendors.parse_meet),
    (vendors.is_zoom, vendors.parse_zoom),
    (vendors.is_teams, vendors.parse_teams),
    (vendors.is_otter, vendors.parse_otter),
    (vendors.is_zoom_inline, vendors.parse_zoom_inline),
    (tables.is_table, tables.parse_table),
)


def parse_transcript_file(data: bytes) -> Transcript:
    """Parse a text or Word file in any supported format. Raise `invalid_file` if it is not a transcript."""
    if not is_zip_archive(data):
        return parse_transcript(decode_text(data))
    validate_transcript_size(len(data))
    try:
        text = "\n".join(extract_word_paragraphs(BytesIO(data)))
    except NotWordDocumentError as error:
        raise build_unreadable_error(error.message) from None
    validate_transcript_size(len(text))
    transcript = parse_transcript(text)
    if transcript.format in ("txt", "md", "csv"):
        transcript.format = "docx"
    return transcript


def parse_transcript(text: str) -> Transcript:
    """Parse `text`, detecting the format from the content because file extensions are unreliable."""
    text = normalize_transcript_text(text)
    if not text or text.isspace():
        raise build_unreadable_error("The file is empty.")
    transcript = next((parse for is_match, parse in _PARSERS if is_match(text)), plain_text.parse_plain_text)(text)
    transcript.turns = normalize_turns(transcript.turns)
    if not transcript.turns:
        raise ServiceError("invalid_file", "The transcript holds no speech. Export it again.")
    return transcript
