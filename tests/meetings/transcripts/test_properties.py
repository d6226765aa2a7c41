"""Property tests: exports round-trip through the parsers, and corrupted files never crash them."""

from datetime import UTC, datetime, timedelta, timezone

from hypothesis import assume, example, given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from audinote_common.exceptions import ServiceError
from meetings.text import normalize_line
from meetings.transcripts.constants import MAX_TIME_MS
from meetings.transcripts.content import Transcript, Utterance
from meetings.transcripts.exporters import format_transcript
from meetings.transcripts.markdown import escape_markdown
from meetings.transcripts.parsers.dispatch import parse_transcript, parse_transcript_file
from meetings.transcripts.parsers.normalization import normalize_turns
from tests.meetings.transcripts.samples import FILES

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)

FRAGMENTS = [
    *" \n\r\0<>&:：;-→{}\\#*_`[]()!|~+=.1aก",
    *["Ana", "Ana: ", "Note", "NOTE ", "WEBVTT", "Title: ", "(no speaker)", "- ", ">> ", "2024", "1. "],
    *["-->", " --> ", "00:00:01,000", "10:30", "00:00:01.000 --> 00:00:02.000", "\n\n"],
    *["<v Ben>", "<v ", "</v>", "<i>", "<br>", "<00:00:01.000><c>", "{\\an8}", "&amp;", "&#58;"],
    *["![a](b)", "https://example.com"],
    *["[00:01] ", "`00:01` ", "**Ana:** ", "Ana  0:04", "\n## Transcript\n", '{"', '"', ",", "\t"],
]
texts = st.lists(st.sampled_from(FRAGMENTS), max_size=6).map("".join) | st.text(max_size=8)
times = st.integers(0, MAX_TIME_MS)
turns = st.one_of(
    st.lists(st.builds(Utterance, speakers, times, times, texts, st.booleans()), min_size=1, max_size=4)
    for speakers in (st.just(""), st.just("") | texts)
).map(normalize_turns)
zones = st.sampled_from([UTC, timezone(timedelta(hours=-3, minutes=-30))])
dates = zones.map(lambda zone: datetime(2026, 3, 4, 9, 30, 15, tzinfo=zone))


@seeded
@given(turns, texts.map(normalize_line), dates)
@example([Utterance("a--", 0, 1, "<v <v Ben>")], "→ 00:00:01,000", datetime(2026, 1, 1, tzinfo=UTC))
def test_srt_and_vtt_exports_round_trip(turns, title, date):
    assume(turns)
    meeting = Transcript("vtt", turns, title or None, date)
    assert parse_transcript(format_transcript("vtt", meeting)) == meeting
    assert parse_transcript(format_transcript("srt", meeting)) == Transcript("srt", turns)


@seeded
@given(turns)
def test_normalize_turns_is_idempotent(turns):
    assert normalize_turns(turns) == turns


@seeded
@given(turns, texts.map(normalize_line), dates, st.none() | texts)
def test_text_and_markdown_exports_round_trip(turns, title, date, summary):
    assume(turns)
    for format in ("txt", "md"):
        transcript = parse_transcript_file(
            format_transcript(format, Transcript(format, turns, title, date), summary=summary).encode()
        )
        assert (transcript.format, transcript.title, transcript.recorded_at) == (format, title or None, date)
        assert [(turn.speaker, turn.start_ms, turn.text, turn.estimated) for turn in transcript.turns] == [
            (turn.speaker, turn.start_ms // 1000 * 1000, turn.text, turn.estimated) for turn in turns
        ]


@settings(seeded, max_examples=500)
@given(st.sampled_from(list(FILES)), st.lists(st.tuples(st.integers(0, 400), st.integers(0, 9), texts), max_size=6))
def test_corrupted_file_is_parsed_or_rejected_as_invalid(name, edits):
    text = FILES[name]
    for offset, length, replacement in edits:
        text = text[:offset] + replacement + text[offset + length :]
    try:
        turns = parse_transcript_file(text.encode()).turns
    except ServiceError as error:
        turns = error.code
    assert turns == "invalid_file" or normalize_turns(turns) == turns != []


@seeded
@given(texts.map(normalize_line).filter(bool), st.sampled_from(["", "# ", "- "]))
def test_escaped_markdown_renders_as_the_original_text(text, prefix):
    markdown = MarkdownIt().enable(["strikethrough", "table"])
    tokens = markdown.parse(prefix + escape_markdown(text))
    assert [token.type for token in tokens] == [token.type for token in markdown.parse(prefix + "a")]
    inline = next(token for token in tokens if token.type == "inline")
    assert [(child.type, child.content) for child in inline.children] == [("text", text)]
