"""A member's in-memory index: the loaded segments, the passages' vectors, and the scope of one search.

Meetings, passages and lines are each numbered from 0 across all segments. A mask is a boolean array indexed by those
numbers, and items `offsets[n]` to `offsets[n + 1]` belong to parent number `n`.
"""

import threading
import time
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from functools import cached_property
from itertools import batched
from pathlib import Path

import numpy as np

from meetings.search.analysis import Term, TokenPattern, normalize_word, stem_word, strip_flags
from meetings.search.indexing import segments
from meetings.search.indexing.segments import NAME_POSITION, POSITION_BITS, POSITION_MASK, Array, MeetingEntry, Segment
from meetings.search.models import Embedded, Vector
from meetings.search.passages import TITLE
from meetings.search.selectors import TEXT_SOURCES
from meetings.transcripts.tokenization import split_words

# About 1 GB, for all members together.
MAX_CACHED_LINES = 6_000_000
MAX_IDLE_SECONDS = 900
VECTOR_BATCH_MEETINGS = 50
# The size of the float32 that starts a quantized vector.
SCALE_BYTES = 4
EMPTY_ARRAY = np.zeros(0, np.int64)


def quantize_vector(vector: Array) -> bytes:
    """Return a float32 scale followed by one int8 per dimension: a quarter of the size, with the same ranking."""
    scale = np.abs(vector).max() / 127
    return b"".join([np.array(scale, "<f4").tobytes(), np.rint(vector / scale).astype(np.int8).tobytes()])


def _pack_sign_bits(vectors: Array) -> Array:
    """Return the signs of `vectors` as 64-bit words, with one column per vector."""
    bits = np.packbits(vectors > 0, axis=1)
    return np.pad(bits, ((0, 0), (0, -bits.shape[1] % 8))).view(np.uint64).T


class PassageVectors:
    """The quantized embeddings of an index's passages, loaded from the database as the embedding job stores them."""

    def __init__(
        self, entries: Sequence[MeetingEntry], offsets: Array, digests: Array, previous: PassageVectors | None
    ) -> None:
        self._entries, self._passage_offsets, self._digests = entries, offsets, digests
        self._lock = threading.Lock()
        self._reset_vectors(previous.model_digest if previous else 0)
        if previous and previous.dimensions:
            self._copy_vectors(previous)

    def _reset_vectors(self, model_digest: int) -> None:
        self.model_digest = model_digest
        # By meeting: whether it has been loaded at least once, and whether its embedding had finished by then.
        self._is_loaded, self.is_complete = np.zeros((2, len(self._entries)), bool)
        self.passage_has_vector = np.zeros(len(self._digests), bool)
        self._allocate_arrays(0)

    def _allocate_arrays(self, dimensions: int) -> None:
        self._scales = np.zeros(len(self._digests), np.float32)
        self._values = np.zeros((len(self._digests), dimensions), np.int8)
        self._sign_bits = np.zeros((-(-dimensions // 64), len(self._digests)), np.uint64)
        self.dimensions = dimensions

    def _copy_vectors(self, previous: PassageVectors) -> None:
        self._allocate_arrays(previous.dimensions)
        # Copied first, because another thread may still be loading vectors into `previous`.
        was_complete = previous.is_complete.copy()
        loaded = {previous._entries[n].version_key: n for n in previous._is_loaded.nonzero()[0].tolist()}
        old_numbers = np.array([loaded.get(entry.version_key, -1) for entry in self._entries], np.int64)
        reused = np.flatnonzero(old_numbers >= 0)
        self._is_loaded[reused], self.is_complete[reused] = True, was_complete[old_numbers[reused]]
        # Meetings that are consecutive in both indexes are copied as one slice.
        for run in np.split(reused, np.flatnonzero((np.diff(reused) != 1) | (np.diff(old_numbers[reused]) != 1)) + 1):
            if len(run):
                new = slice(*self._passage_offsets[[run[0], run[-1] + 1]])
                old = slice(*previous._passage_offsets[[old_numbers[run[0]], old_numbers[run[-1]] + 1]])
                self._scales[new], self._values[new] = previous._scales[old], previous._values[old]
                self._sign_bits[:, new] = previous._sign_bits[:, old]
                self.passage_has_vector[new] = previous.passage_has_vector[old]

    def _load_batch(self, meetings: Sequence[int]) -> None:
        vectors = Vector.objects.filter(meeting_id__in=[self._entries[meeting].id for meeting in meetings])
        blobs_by_key = dict(vectors.values_list("key", "data"))
        passages = np.concatenate([np.arange(*self._passage_offsets[meeting : meeting + 2]) for meeting in meetings])
        blobs = [blobs_by_key.get(key, b"") for key in (self._digests[passages] ^ self.model_digest).tolist()]
        passages = passages[[len(blob) > 0 for blob in blobs]]
        if len(passages):
            rows = np.frombuffer(b"".join(blobs), np.int8).reshape(len(passages), -1)
            scales, values = rows[:, :SCALE_BYTES], rows[:, SCALE_BYTES:]
            if not self.dimensions:
                self._allocate_arrays(values.shape[1])
            self._scales[passages] = scales.copy().view("<f4")[:, 0]
            self._values[passages], self._sign_bits[:, passages] = values, _pack_sign_bits(values)
            self.passage_has_vector[passages] = True

    def load_new_vectors(self, member_id: int, model_digest: int, meetings: Array) -> None:
        if model_digest == self.model_digest and self.is_complete[meetings].all():
            return
        with self._lock:
            if model_digest != self.model_digest:
                self._reset_vectors(model_digest)
            incomplete = meetings[~self.is_complete[meetings]].tolist()
            markers = Embedded.objects.filter(meeting__owner_id=member_id, model=model_digest)
            if len(incomplete) <= VECTOR_BATCH_MEETINGS:
                markers = markers.filter(pk__in=[self._entries[meeting].id for meeting in incomplete])
            embedded_versions = set(markers.values_list("pk", "content_version"))
            completed = {meeting for meeting in incomplete if self._entries[meeting].version_key in embedded_versions}
            # An incomplete meeting is loaded once too: after an edit, its unchanged passages still have vectors.
            to_load = [meeting for meeting in incomplete if meeting in completed or not self._is_loaded[meeting]]
            for batch in batched(to_load, VECTOR_BATCH_MEETINGS, strict=False):
                self._load_batch(batch)
            self._is_loaded[to_load] = self.is_complete[list(completed)] = True

    def compute_cosines(self, query: Array, passages: Array) -> Array:
        cosines: Array = np.vecdot(self._values[passages].astype(np.float32), query) * self._scales[passages]
        return cosines

    def compute_hamming_distances(self, query: Array) -> Array:
        """Count each passage's signs that differ from `query`'s. This estimates the angle ten times as fast."""
        distances = np.zeros(len(self._digests), np.uint16)
        for passage_bits, query_bits in zip(self._sign_bits, _pack_sign_bits(query[None])[:, 0], strict=True):
            distances += np.bitwise_count(passage_bits ^ query_bits)
        return distances


def _compute_offsets(sizes: Sequence[int] | Array) -> Array:
    return np.concatenate([[0], np.cumsum(sizes, dtype=np.int64)])


class SearchIndex:
    def __init__(self, segments_by_path: dict[Path, Segment], previous: SearchIndex | None = None) -> None:
        self.segments_by_path = segments_by_path
        self.last_used = time.monotonic()
        loaded = list(segments_by_path.values())
        self.entries = [entry for segment in loaded for entry in segment.entries]
        self.meeting_numbers = {entry.version_key: number for number, entry in enumerate(self.entries)}
        self.lines = segments.join_records((segment.lines for segment in loaded), segments.LINE_DTYPE)
        self.passages = segments.join_records((segment.passages for segment in loaded), segments.PASSAGE_DTYPE)
        self.passage_offsets = _compute_offsets([entry.passage_count for entry in self.entries])
        self.line_offsets = _compute_offsets(self.passages["lines"])
        self.meeting_by_passage = np.repeat(np.arange(len(self.entries)), np.diff(self.passage_offsets))
        self.passage_by_line = np.repeat(np.arange(len(self.passages), dtype=np.int32), self.passages["lines"])
        # Lengths are token counts.
        self.passage_lengths = self.passages["keys"].astype(np.float32)
        self.meeting_lengths = np.bincount(self.meeting_by_passage, self.passage_lengths, len(self.entries))
        # Passage masks.
        self.continues_section = self.passages["continues"].copy()
        self.is_title = self._build_source_mask({TITLE})
        self.is_label = self._build_source_mask({name for name, source in TEXT_SOURCES.items() if source.is_label})
        self.meeting_masks_by_language = {
            language: np.array([language in entry.languages for entry in self.entries])
            for language in {language for entry in self.entries for language in entry.languages}
        }
        self._segment_by_meeting = np.repeat(np.arange(len(loaded)), [len(segment.entries) for segment in loaded])
        self._segments: list[tuple[Segment, int]] = []
        first_lines = _compute_offsets([len(segment.lines) for segment in loaded]).tolist()
        for segment, first_line in zip(loaded, first_lines, strict=False):
            # A view, so that the lines are in memory only once.
            segment.lines = self.lines[first_line : first_line + len(segment.lines)]
            self._segments.append((segment, first_line << POSITION_BITS))
        self.vectors: PassageVectors = PassageVectors(
            self.entries, self.passage_offsets, self.passages["digest"], previous.vectors if previous else None
        )

    def _build_source_mask(self, source_names: set[str]) -> Array:
        mask = np.array([name in source_names for entry in self.entries for name in entry.sources], bool)
        source_offsets = _compute_offsets([len(entry.sources) for entry in self.entries])
        return np.asarray(mask[source_offsets[self.meeting_by_passage] + self.passages["source"]])

    def list_meeting_ids(self, meetings: Array) -> list[str]:
        return [self.entries[meeting].id for meeting in meetings.tolist()]

    def get_source_name(self, passage: int) -> str:
        return str(self.entries[self.meeting_by_passage[passage]].sources[self.passages["source"][passage]])

    def list_segments(self, meetings: Array) -> list[tuple[Segment, int]]:
        """Return the segments that hold `meetings`, each with the base that makes its postings index-wide."""
        return [self._segments[number] for number in np.bincount(self._segment_by_meeting[meetings]).nonzero()[0]]

    def get_passages(self, postings: Array) -> Array:
        return self.passage_by_line.take(postings >> POSITION_BITS)

    def advance_postings(self, postings: Array) -> Array:
        """Return the posting of the token after each of `postings`, or -1 where a phrase can't continue."""
        lines, positions = postings >> POSITION_BITS, postings & POSITION_MASK
        in_same_line = (positions + 1 < self.lines["keys"][lines]) | (positions >= NAME_POSITION)
        next_line_starts = np.where(self.lines["joins"][lines], (lines + 1) << POSITION_BITS, -1)
        return np.where(in_same_line, postings + 1, next_line_starts)


def _find_prefix_range(vocabulary: list[str], prefix: str) -> range:
    return range(bisect_left(vocabulary, prefix), bisect_left(vocabulary, prefix + "\U0010ffff"))


def _split_name(name: str) -> frozenset[str]:
    return frozenset(map(normalize_word, split_words(name)))


class SearchScope:
    """The part of an index that one search may read: the visible, filtered meetings, or one speaker's lines in them.

    All ranking statistics are computed over the scope, so other meetings affect no score, order or count.
    """

    def __init__(self, index: SearchIndex, meetings: Array, speaker: str | None) -> None:
        self.index, self.meetings = index, meetings
        self.meeting_mask = np.zeros(len(index.entries), bool)
        self.meeting_mask[meetings] = True
        self.passage_mask = self.meeting_mask[index.meeting_by_passage]
        self._segments = index.list_segments(meetings)
        # None unless the scope is restricted to a speaker.
        self.line_mask: Array | None = None
        if speaker is not None:
            self._restrict_to_speaker(speaker)
        masks = index.meeting_masks_by_language
        self.languages = frozenset({"en", *(language for language, mask in masks.items() if mask[meetings].any())})

    def _restrict_to_speaker(self, speaker: str) -> None:
        index, requested_words = self.index, _split_name(speaker)
        names = {name for meeting in self.meetings for name in index.entries[meeting].speakers if name}
        words_by_name = {name: _split_name(name) for name in names}
        # Prefer a full-name match. Without one, accept every name that contains the requested words.
        exact_names = {name for name in names if words_by_name[name] == requested_words}
        longer_names = {name for name in names if requested_words and requested_words < words_by_name[name]}
        matching_names = exact_names or longer_names
        self.line_mask = np.zeros(len(index.lines), bool)
        for meeting in self.meetings:
            speaker_mask = np.array([name in matching_names for name in index.entries[meeting].speakers], bool)
            self.meeting_mask[meeting] = speaker_mask.any()
            if self.meeting_mask[meeting]:
                lines = slice(*index.line_offsets[index.passage_offsets[meeting : meeting + 2]])
                self.line_mask[lines] = speaker_mask[index.lines["speaker"][lines]]
        self.meetings = self.meetings[self.meeting_mask[self.meetings]]
        self.passage_mask = self.speaker_shares > 0

    @cached_property
    def speaker_shares(self) -> Array:
        """The fraction of each passage's tokens that are in `line_mask`."""
        index, lines = self.index, np.flatnonzero(self.line_mask if self.line_mask is not None else [])
        token_counts = np.bincount(index.passage_by_line[lines], index.lines["keys"][lines], len(index.passages))
        return np.asarray(token_counts / np.maximum(index.passage_lengths, 1))

    def _match_pattern(self, pattern: TokenPattern) -> Iterator[Array]:
        """Yield each segment's sorted postings of the tokens that `pattern` matches."""
        stems = {language: stem_word(pattern.word, language) for language in self.languages} if pattern.word else {}
        for segment, base in self._segments:
            token_ids = {segment.token_ids[token] for token in segment.token_ids.keys() & pattern.tokens}
            for language, stem in stems.items():
                # A stem's last letter may differ from the word's, as in "battery" and "batteri".
                stem_prefix = stem[:-1] if len(stem) > 3 else stem.ljust(2, "\0")
                for token_id in _find_prefix_range(segment.vocabulary, stem_prefix):
                    if stem_word(strip_flags(segment.vocabulary[token_id]), language) == stem:
                        token_ids.add(token_id)
            id_ranges = [range(token_id, token_id + 1) for token_id in token_ids]
            if pattern.prefix:
                prefix_range = _find_prefix_range(segment.vocabulary, pattern.prefix)
                id_ranges = [prefix_range, *(ids for ids in id_ranges if ids.start not in prefix_range)]
            if id_ranges:
                lists = [segment.postings[segment.offsets[ids.start] : segment.offsets[ids.stop]] for ids in id_ranges]
                yield np.sort(np.concatenate(lists)).astype(np.int64) + base

    def _match_phrase(self, patterns: Sequence[TokenPattern]) -> Array:
        """Return the sorted postings at which `patterns` match consecutive tokens, including some out of scope."""
        starts = ends = EMPTY_ARRAY
        for number, pattern in enumerate(patterns):
            postings = np.concatenate([EMPTY_ARRAY, *self._match_pattern(pattern)])
            if number == 0 or not len(postings):
                starts = ends = postings
            else:
                ends = self.index.advance_postings(ends)
                matches = postings.take(np.searchsorted(postings, ends), mode="clip") == ends
                starts, ends = starts[matches], ends[matches]
            if not len(starts):
                break
        return starts

    def find_postings(self, patterns: Sequence[TokenPattern]) -> Array:
        """Return the sorted postings in this scope at which `patterns` match consecutive tokens."""
        postings = self._match_phrase(patterns)
        if self.line_mask is None:
            return postings.compress(self.passage_mask.take(self.index.get_passages(postings)))
        return postings.compress(self.line_mask.take(postings >> POSITION_BITS))

    def find_meetings_with_terms(self, terms: Sequence[Term]) -> Array:
        """Return the meetings that contain all of `terms`, or no meetings if `terms` is empty."""
        index, meetings = self.index, self.meetings if terms else EMPTY_ARRAY
        for term in terms:
            has_term = np.zeros(len(index.entries), bool)
            has_term[index.meeting_by_passage.take(index.get_passages(self._match_phrase(term.patterns)))] = True
            meetings = meetings[has_term[meetings]]
        return meetings


_index_cache: dict[int, SearchIndex] = {}
_index_locks: defaultdict[int, threading.Lock] = defaultdict(threading.Lock)


def _find_cached_index(member_id: int, versions: Sequence[tuple[str, str]]) -> tuple[SearchIndex, Array] | None:
    """Return the cached index and the meeting numbers of `versions`, or None unless it has them all."""
    with suppress(KeyError):
        index = _index_cache[member_id]
        index.last_used = time.monotonic()
        return index, np.fromiter(map(index.meeting_numbers.__getitem__, versions), np.int64, len(versions))
    return None


def load_scope(member_id: int, versions: Sequence[tuple[str, str]], speaker: str | None) -> SearchScope | None:
    """Return the scope of `versions`, (meeting id, content version) pairs, or None if one is already outdated."""
    if not (cached := _find_cached_index(member_id, versions)):
        with _index_locks[member_id]:
            if not (cached := _find_cached_index(member_id, versions)):
                previous = _index_cache.get(member_id)
                loaded = segments.update_segments(member_id, loaded=previous.segments_by_path if previous else {})
                _index_cache[member_id] = SearchIndex(loaded, previous)
                cached = _find_cached_index(member_id, versions)
        evict_indexes()
    return cached and SearchScope(*cached, speaker)


def evict_indexes() -> None:
    """Drop the idle indexes from the cache, and the least recently used ones beyond `MAX_CACHED_LINES`."""
    remaining_lines = MAX_CACHED_LINES
    for member_id, index in sorted(_index_cache.copy().items(), key=lambda item: -item[1].last_used):
        if remaining_lines < 0 or time.monotonic() - index.last_used > MAX_IDLE_SECONDS:
            _index_cache.pop(member_id, None)
        remaining_lines -= len(index.lines)
