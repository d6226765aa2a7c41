"""The content of a summary as plain values, and its validation. Nothing here reads the database."""

import unicodedata
from bisect import bisect_left, bisect_right
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from itertools import accumulate, islice, takewhile
from typing import Any, NamedTuple

from audinote_common.exceptions import ServiceError
from meetings.summaries.constants import FINDING_KINDS, MAX_QUOTE_CHARS
from meetings.text import fold, normalize_line, truncate_text
from meetings.transcripts.content import Utterance
from meetings.transcripts.tokenization import split_segments

# A search stops after this many matches inside longer words. A quote such as "a" has thousands.
MAX_PARTIAL_WORD_MATCHES = 200


class Evidence(NamedTuple):
    """A quote in the transcript's wording, and the turn in which the quote begins."""

    quote: str
    start_ms: int
    # A label rather than a name, so that renaming the speaker updates the evidence.
    speaker_label: str
    estimated: bool


class Finding(NamedTuple):
    """A decision, an open question or an action item. Only the last has an assignee or a due date."""

    text: str
    evidence: Evidence
    assignee: str = ""
    due_on: date | None = None


class UnverifiedFinding(NamedTuple):
    """A finding whose `quote` has not yet been located in the transcript."""

    text: str
    quote: str
    start_ms: int | None = None
    assignee: str | None = None
    due_on: date | None = None


@dataclass
class SummaryDraft:
    text: str
    topics: list[str] = field(default_factory=list)
    findings: dict[str, list[Finding]] = field(default_factory=lambda: {kind: [] for kind in FINDING_KINDS})
    # The number of a language model's findings that were rejected.
    dropped: int = 0


def map_names_to_labels(names: Mapping[str, str]) -> dict[str, str]:
    """Map each folded speaker name and label to its label. Of speakers with one name, the first to speak wins."""
    speakers = list(names.items())[::-1]
    return {fold(label): label for label, _ in speakers} | {fold(name): label for label, name in speakers if name}


def serialize_finding(finding: Finding, labels: Mapping[str, str]) -> dict[str, Any]:
    return {
        "text": finding.text,
        **finding.evidence._asdict(),
        "assignee": finding.assignee,
        "assignee_label": labels.get(fold(finding.assignee), ""),
        "due_on": finding.due_on and finding.due_on.isoformat(),
    }


def resolve_finding_names(finding: Mapping[str, Any], names: Mapping[str, str]) -> dict[str, Any]:
    """Return a stored `finding` with the current `speaker` and `assignee`. `names` maps labels to names."""
    speaker, assignee = finding["speaker_label"], finding["assignee_label"]
    return {
        **finding,
        "speaker": names.get(speaker) or speaker,
        "assignee": names.get(assignee) or assignee or finding["assignee"],
    }


def clean_text(text: str, field: str, max_chars: int, *, min_chars: int = 1) -> str:
    """Return `text` stripped and without NULs. Raise `invalid_arguments` for `field` if its length is invalid."""
    text = text.replace("\x00", "").strip()
    if not min_chars <= len(text) <= max_chars:
        message = f"`{field}` has {len(text):,} characters, but must have {min_chars} to {max_chars:,}."
        raise ServiceError("invalid_arguments", message, field)
    return text


def clean_line(text: str, field: str, max_chars: int, *, min_chars: int = 1) -> str:
    return clean_text(normalize_line(text), field, max_chars, min_chars=min_chars)


class _NormalizationTable(dict[int, str | None]):
    """A lazy `str.translate` table. It keeps marks and symbols: Thai tones, accents, `$` and `+`."""

    def __missing__(self, code: int) -> str | None:
        character = chr(code)
        # A standalone accent is usually a mistyped apostrophe.
        plain = "" if character in "`´" else unicodedata.normalize("NFKD", character).casefold().replace("i\u0307", "i")
        self[code] = "".join(c for c in plain if unicodedata.category(c)[0] not in "PZC") or None
        return self[code]


_NORMALIZATION_TABLE = _NormalizationTable()


def normalize_quote(text: str) -> str:
    """Return `text` case-folded, without spaces, punctuation or control characters."""
    return text.translate(_NORMALIZATION_TABLE)


def _take_leading_punctuation(text: str) -> str:
    return "".join(takewhile(lambda character: not normalize_quote(character), text))


def _iter_offsets(text: str, pattern: str, start: int) -> Iterator[int]:
    for _ in range(MAX_PARTIAL_WORD_MATCHES):
        if (start := text.find(pattern, start)) < 0:
            return
        yield start
        start += 1


class QuoteIndex:
    """A transcript indexed for finding quotes, ignoring case, spacing and punctuation.

    `turns` are in time order, with speaker labels. They are normalized into one string, which offsets refer to, so a
    search is one `str.find`. Only the turns in which a match begins or ends are split into words.
    """

    def __init__(self, turns: Sequence[Utterance]) -> None:
        self._turns = turns
        normalized_texts = [normalize_quote(turn.text) for turn in turns]
        self._text = "".join(normalized_texts)
        self._turn_offsets = list(accumulate(map(len, normalized_texts), initial=0))
        self._word_bounds: dict[int, tuple[dict[int, int], dict[int, int]]] = {}

    def find(self, quote: str, near_ms: int | None = None) -> list[Evidence]:
        """Return the first two whole-word matches of `quote` or, with `near_ms`, only the match nearest that time."""
        if not (pattern := normalize_quote(quote)):
            return []
        offsets = islice(self._search_forward(pattern), 2) if near_ms is None else self._search_near(pattern, near_ms)
        return [self._build_evidence(offset, offset + len(pattern), quote.strip()) for offset in offsets]

    def _get_turn_index(self, offset: int) -> int:
        return bisect_right(self._turn_offsets, offset) - 1

    def _get_word_bounds(self, turn_index: int) -> tuple[dict[int, int], dict[int, int]]:
        """Return a turn's word starts and word ends. Each maps a normalized offset to one in the turn's own text."""
        if turn_index not in self._word_bounds:
            starts, ends = self._word_bounds[turn_index] = ({}, {})
            offset, raw_offset = self._turn_offsets[turn_index], 0
            for segment in split_segments(self._turns[turn_index].text):
                if length := len(normalize_quote(segment)):
                    starts[offset], ends[offset + length] = raw_offset, raw_offset + len(segment)
                offset, raw_offset = offset + length, raw_offset + len(segment)
        return self._word_bounds[turn_index]

    def _is_whole_words(self, start: int, length: int) -> bool:
        first, last = self._get_turn_index(start), self._get_turn_index(start + length - 1)
        return start in self._get_word_bounds(first)[0] and start + length in self._get_word_bounds(last)[1]

    def _search_forward(self, pattern: str, start: int = 0) -> Iterator[int]:
        offsets = _iter_offsets(self._text, pattern, start)
        return (offset for offset in offsets if self._is_whole_words(offset, len(pattern)))

    @cached_property
    def _reversed_text(self) -> str:
        # `str.rfind` can take quadratic time, unlike `str.find`.
        return self._text[::-1]

    def _search_backward(self, pattern: str, end: int) -> Iterator[int]:
        last = len(self._text) - len(pattern)
        mirrored = _iter_offsets(self._reversed_text, pattern[::-1], max(0, last - end + 1))
        return (last - offset for offset in mirrored if self._is_whole_words(last - offset, len(pattern)))

    def _search_near(self, pattern: str, near_ms: int) -> list[int]:
        def measure_distance(offset: int) -> tuple[bool, bool, int]:
            turn = self._turns[self._get_turn_index(offset)]
            delay_ms = turn.start_ms - near_ms
            # A time read from `[mm:ss]` is up to a second early.
            return not 0 <= delay_ms < 1000, not turn.start_ms <= near_ms <= turn.end_ms, abs(delay_ms)

        pivot = self._turn_offsets[bisect_left(self._turns, near_ms, key=lambda turn: turn.start_ms)]
        offsets = [*islice(self._search_forward(pattern, pivot), 1), *islice(self._search_backward(pattern, pivot), 1)]
        return sorted(offsets, key=measure_distance)[:1]

    def _build_evidence(self, start: int, end: int, quote: str) -> Evidence:
        first, last = self._get_turn_index(start), self._get_turn_index(end - 1)
        raw_start, raw_end = self._get_word_bounds(first)[0][start], self._get_word_bounds(last)[1][end]
        # Punctuation around `quote` is included if the transcript has it too.
        opening, closing = _take_leading_punctuation(quote), _take_leading_punctuation(quote[::-1])[::-1]
        if self._turns[first].text.endswith(opening, 0, raw_start):
            raw_start -= len(opening)
        if self._turns[last].text.startswith(closing, raw_end):
            raw_end += len(closing)
        texts = [turn.text for turn in self._turns[first : last + 1]]
        texts[-1] = texts[-1][:raw_end]
        texts[0] = texts[0][raw_start:]
        turn = self._turns[first]
        return Evidence(truncate_text(" ".join(texts), MAX_QUOTE_CHARS), turn.start_ms, turn.speaker, turn.estimated)
