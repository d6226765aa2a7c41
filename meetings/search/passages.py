"""Splitting a meeting's text into lines, and grouping the lines into passages.

A line is roughly one sentence, and a match can start at any line. A passage is the unit that is ranked and embedded.
"""

import hashlib
import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import NamedTuple

from meetings.transcripts.stopwords import FILLER_WORDS
from meetings.transcripts.tokenization import split_segments, split_sentences

# Values of `SourceRow.source`. The keys of `selectors.TEXT_SOURCES` are the others.
TITLE, TRANSCRIPT, CHAT = "title", "transcript", "chat"
# The sources whose rows each have a speaker and a time.
DIALOGUE_SOURCES = (TRANSCRIPT, CHAT)

MAX_LINE_CHARS = 240
# A row up to this length is one line, even if it has several sentences.
SHORT_ROW_CHARS = 100
MIN_PASSAGE_CHARS, MAX_PASSAGE_CHARS = 600, 1000

_WORD_WITH_SPACE = re.compile(r"\S+\s*|\s+")


class SourceRow(NamedTuple):
    """One database row of searchable text, such as a turn, a chat message or a document."""

    source: str
    row_id: int
    text: str
    speaker: str = ""

    @property
    def section(self) -> tuple[str, int]:
        """The unit that a passage never crosses: the whole transcript, the whole chat, or any other single row."""
        return self.source, 0 if self.source in DIALOGUE_SOURCES else self.row_id


class Line(NamedTuple):
    row: SourceRow
    start: int
    end: int

    @property
    def text(self) -> str:
        return self.row.text[self.start : self.end]


def _split_chunks(text: str) -> Iterator[str]:
    """Yield the sentences of `text`, wrapping those over `MAX_LINE_CHARS` at word boundaries."""
    for sentence in split_sentences(text):
        if len(sentence) <= MAX_LINE_CHARS:
            yield sentence
            continue
        chunk = ""
        for spaced_word in _WORD_WITH_SPACE.findall(sentence):
            for word in split_segments(spaced_word) if len(spaced_word) > MAX_LINE_CHARS // 4 else (spaced_word,):
                if chunk and len(chunk) + len(word) > MAX_LINE_CHARS:
                    yield chunk
                    chunk = ""
                chunk += word
        yield chunk


def _split_lines(row: SourceRow) -> Iterator[Line]:
    if len(row.text) <= SHORT_ROW_CHARS:
        yield Line(row, 0, len(row.text))
        return
    start = 0
    for chunk in _split_chunks(row.text):
        end = start + len(chunk)
        for offset in range(start, end, MAX_LINE_CHARS):
            yield Line(row, offset, min(offset + MAX_LINE_CHARS, end))
        start = end


def _score_boundary(line: Line) -> tuple[bool, int]:
    """Score `line` as a passage's first line. The start of a long turn is best, since it often starts a topic."""
    return (True, len(line.row.text)) if line.start == 0 else (False, line.end - line.start)


def _group_lines(lines: Sequence[Line]) -> Iterator[Sequence[Line]]:
    """Yield passages. Their boundaries depend only on nearby text, so an edit changes few of them."""
    start = 0
    while start < len(lines):
        char_count, candidates = 0, []
        for index in range(start, len(lines)):
            if char_count >= MIN_PASSAGE_CHARS:
                candidates.append(index)
            char_count += lines[index].end - lines[index].start + 1
            if char_count > MAX_PASSAGE_CHARS:
                end = max(candidates, key=lambda candidate: _score_boundary(lines[candidate]))
                break
        else:
            end = len(lines)
        yield lines[start:end]
        start = end


def split_passages(rows: Iterable[SourceRow]) -> Iterator[Sequence[Line]]:
    for _, section_rows in groupby(rows, lambda row: row.section):
        yield from _group_lines([line for row in section_rows if row.text for line in _split_lines(row)])


def build_embedding_text(passage: Sequence[Line]) -> str:
    """Return the text to embed. It omits filler words, and speaker names so that a rename invalidates no vector."""
    words = " ".join(line.text for line in passage).split()
    return " ".join(word for word in words if word.rstrip(",.!?…").lower() not in FILLER_WORDS)


def hash_text(text: str) -> int:
    """Return a signed 64-bit hash of `text`. Vectors are keyed by it, so they survive edits to other passages."""
    return int.from_bytes(hashlib.blake2b(text.encode(errors="replace"), digest_size=8).digest(), signed=True)
