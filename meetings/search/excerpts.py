"""Converting ranked passages to matches: choosing the lines to quote, then reading their text, speaker and times."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np

from meetings.search import selectors
from meetings.search.analysis import tokenize_with_offsets
from meetings.search.indexing.segments import POSITION_BITS, POSITION_MASK
from meetings.search.passages import CHAT, TITLE, TRANSCRIPT
from meetings.search.ranking import Ranking
from meetings.search.results import SearchMatch

MAX_MATCH_CHARS = 1000
MAX_MATCH_LINES = 24
# A match starts at the first line with this fraction of the best line score in its passage.
MIN_RELATIVE_LINE_SCORE = 0.6
# If no line has a query term, a match starts at the first line with this many tokens.
MIN_FIRST_LINE_TOKENS = 4
# Line scores: a quoted phrase outweighs any other terms, and a speaker's name only breaks ties.
QUOTED_PHRASE_BONUS, SPEAKER_NAME_SCORE = 1000, 0.001


class ExcerptLine(NamedTuple):
    # The text that precedes the line: a space, an ellipsis, or a new speaker's name.
    separator: str
    number: int
    row_id: int
    start: int
    end: int


class Excerpt(NamedTuple):
    meeting_id: str
    source: str
    speaker: str
    lines: list[ExcerptLine]


class MatchBuilder:
    def __init__(self, ranking: Ranking, passages: Sequence[int]) -> None:
        self._hits, self._index, self._line_mask = ranking.keywords.hits, ranking.index, ranking.scope.line_mask
        self._line_scores: defaultdict[int, float] = defaultdict(float)
        passage_mask = np.zeros(len(self._index.passages), bool)
        passage_mask[passages] = True
        for hit, weight in zip(self._hits, ranking.keywords.term_weights, strict=True):
            text_score = weight + QUOTED_PHRASE_BONUS if hit.term.is_quoted else weight
            for postings, score in ((hit.in_text, text_score), (hit.in_speaker_names, SPEAKER_NAME_SCORE)):
                if len(postings):
                    lines = postings >> POSITION_BITS
                    for line in set(lines[passage_mask.take(self._index.passage_by_line.take(lines))].tolist()):
                        self._line_scores[line] += score
        self._first_lines = [self._choose_first_line(passage) for passage in passages]
        self._excerpts = list(map(self._build_excerpt, passages, self._first_lines, strict=True))

    def _choose_first_line(self, passage: int) -> int:
        lines: Sequence[int] = range(*self._index.line_offsets[passage : passage + 2])
        if self._line_mask is not None:
            lines = [line for line in lines if self._line_mask[line]]
        scores = [self._line_scores.get(line, 0) for line in lines]
        if best_score := max(scores):
            # A chat match links to one message, so it starts at the best one.
            threshold = best_score * (1 if self._index.get_source_name(passage) == CHAT else MIN_RELATIVE_LINE_SCORE)
            return next(line for line, score in zip(lines, scores, strict=True) if score >= threshold)
        return next((line for line in lines if self._index.lines["keys"][line] >= MIN_FIRST_LINE_TOKENS), lines[0])

    def _build_excerpt(self, passage: int, first_line: int) -> Excerpt:
        index = self._index
        entry, source = index.entries[index.meeting_by_passage[passage]], index.get_source_name(passage)
        # An excerpt may extend through the next passage, but stops where another excerpt starts.
        extends = passage + 1 < len(index.passages) and index.continues_section[passage + 1]
        last_passage = passage + 1 if extends else passage
        ends = [int(index.line_offsets[last_passage + 1]), *(n for n in self._first_lines if n > first_line)]
        records = index.lines[first_line : min(ends)].tolist()
        lines: list[ExcerptLine] = []
        remaining_chars, previous_speaker = MAX_MATCH_CHARS, None
        for number, (row_id, start, char_count, _, speaker, *_) in enumerate(records, first_line):
            if self._line_mask is not None and not self._line_mask[number]:
                continue
            if not lines:
                separator = ""
            elif speaker != previous_speaker or (source == CHAT and row_id != lines[-1].row_id):
                separator = f"\n{entry.speakers[speaker] or '?'}: "
            elif lines[-1].number < number - 1:
                separator = " … "
            else:
                separator = " " if start == 0 else ""
            remaining_chars, previous_speaker = remaining_chars - len(separator) - char_count, speaker
            if remaining_chars < 0 or len(lines) == MAX_MATCH_LINES:
                break
            lines.append(ExcerptLine(separator, number, row_id, start, start + char_count))
        return Excerpt(entry.id, source, entry.speakers[index.lines["speaker"][first_line]], lines)

    def _find_matched_positions(self, lines: Sequence[ExcerptLine]) -> Mapping[int, set[int]]:
        """Return, by line number, the positions of the tokens that matched a query term."""
        positions = defaultdict(set)
        bounds = [lines[0].number << POSITION_BITS, (lines[-1].number + 1) << POSITION_BITS]
        for hit in (hit for hit in self._hits if not hit.term.is_framing):
            postings = hit.in_text[slice(*hit.in_text.searchsorted(bounds))]
            for _ in hit.term.patterns:
                for posting in postings.tolist():
                    positions[posting >> POSITION_BITS].add(posting & POSITION_MASK)
                postings = self._index.advance_postings(postings)
        return positions

    def _find_highlights(self, lines: Sequence[ExcerptLine], texts: Sequence[str]) -> list[tuple[int, int]]:
        positions, offset = self._find_matched_positions(lines), 0
        spans: list[tuple[int, int]] = []
        for line, text in zip(lines, texts, strict=True):
            offset += len(line.separator)
            for position, (_, start, end) in enumerate(tokenize_with_offsets(text) if line.number in positions else ()):
                if position in positions[line.number]:
                    extends_last_span = spans and spans[-1][1] == offset + start
                    spans.append((spans.pop()[0] if extends_last_span else offset + start, offset + end))
            offset += len(text)
        return spans

    def read_matches(self, titles: Mapping[str, str], *, highlight: bool) -> Iterator[tuple[str, SearchMatch]]:
        """Yield (meeting id, match). The text is read from the database, so a stale index can't show deleted text."""
        rows_by_source = {
            source: read_rows(
                {line.row_id for excerpt in self._excerpts if excerpt.source == source for line in excerpt.lines}
            )
            for source, read_rows in ((TRANSCRIPT, selectors.read_turns), (CHAT, selectors.read_chat_messages))
        }
        for meeting_id, source, speaker, lines in self._excerpts:
            first, last = lines[0], lines[-1]
            start_ms = end_ms = chat_number = None
            estimated = False
            if (rows := rows_by_source.get(source)) is not None:
                if any(line.row_id not in rows or rows[line.row_id].meeting_id != meeting_id for line in lines):
                    continue
                texts = [rows[line.row_id].text[line.start : line.end] for line in lines]
                start_ms = rows[first.row_id].interpolate_ms(first.start)
                end_ms = max(start_ms, rows[last.row_id].interpolate_ms(last.end))
                estimated = rows[first.row_id].estimated or (source == TRANSCRIPT and first.start > 0)
                chat_number = rows[first.row_id].chat_number
            elif source == TITLE:
                texts = [titles[meeting_id][line.start : line.end] for line in lines]
            else:
                text = selectors.read_source_text(source, meeting_id, first.row_id, first.start, last.end)
                texts = [text[line.start - first.start : line.end - first.start] for line in lines]
            text = "".join([line.separator + line_text for line, line_text in zip(lines, texts, strict=True)]).rstrip()
            highlights = self._find_highlights(lines, texts) if highlight else []
            match = SearchMatch(text, source, speaker or None, start_ms, end_ms, estimated, highlights, chat_number)
            yield meeting_id, match
