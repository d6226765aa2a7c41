"""Segments: immutable inverted indexes that each cover some of one member's meetings, and their files.

A segment maps each token to its postings, and holds no running text. A posting is one occurrence of a token, packed
as `line number << POSITION_BITS | position in the line`. The files are a cache: a missing or corrupt one is rebuilt.
"""

import json
import logging
import shutil
from array import array
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import cached_property
from itertools import compress, count
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from filelock import FileLock
from numpy.typing import NDArray

from accounts.ids import new_id
from meetings.search.analysis import tokenize, tokenize_speaker_name
from meetings.search.passages import CHAT, MAX_LINE_CHARS, SourceRow, build_embedding_text, hash_text, split_passages
from meetings.search.selectors import filter_indexable_meetings, get_index_directory, read_source_rows
from meetings.transcripts.stopwords import detect_languages
from meetings.transcripts.tokenization import split_words

logger = logging.getLogger(__name__)

Array = NDArray[Any]

POSITION_BITS = 8
POSITION_MASK = 2**POSITION_BITS - 1
# The tokens of a speaker's name take the positions from here on, which no token of the text reaches.
NAME_POSITION = MAX_LINE_CHARS + 1
LANGUAGE_SAMPLE_PASSAGES = 12

# Increment the number when the passages, tokens or arrays change. Every index is then rebuilt.
SEGMENT_SUFFIX = ".1.npz"
# These limit the memory that a build or a merge uses, and how much one deletion rewrites.
MAX_BUILD_TURNS = 40_000
MAX_MERGED_LINES = 500_000
MAX_SMALL_SEGMENTS = 4
# A segment joins a merge only if it is at most this many times the size of the smaller ones together.
MAX_MERGE_RATIO = 4
MAX_REPAIR_ATTEMPTS = 100

# The field names are part of the file format. `keys` is a token count.
LINE_DTYPE = np.dtype(
    [
        ("row", "i8"),  # The line is `chars` characters, from offset `start`, of the source row with this id.
        ("start", "u4"),
        ("chars", "u1"),
        ("keys", "u1"),
        ("speaker", "u2"),  # An index into `MeetingEntry.speakers`.
        ("voice", "u2"),  # The speaker's token count in the whole passage.
        ("joins", "?"),  # Whether a phrase may continue into the next line.
    ]
)
# `source` is an index into `MeetingEntry.sources`. `continues` is whether the previous passage is in the same section.
PASSAGE_DTYPE = np.dtype([("digest", "i8"), ("lines", "u2"), ("keys", "u2"), ("source", "u1"), ("continues", "?")])


class MeetingEntry(NamedTuple):
    """One indexed version of a meeting. Its lines and passages are contiguous in the segment's arrays."""

    id: str
    content_version: str
    line_count: int
    passage_count: int
    speakers: list[str]
    sources: list[str]
    languages: list[str]

    @property
    def version_key(self) -> tuple[str, str]:
        return self.id, self.content_version


@dataclass(eq=False)
class Segment:
    entries: list[MeetingEntry]
    # Sorted. The postings of `vocabulary[n]` are `postings[offsets[n] : offsets[n + 1]]`, in ascending order.
    vocabulary: list[str]
    offsets: Array
    postings: Array
    lines: Array
    passages: Array

    @cached_property
    def token_ids(self) -> dict[str, int]:
        return {token: token_id for token_id, token in enumerate(self.vocabulary)}


def join_records(arrays: Iterable[Array], dtype: np.dtype[Any]) -> Array:
    """Concatenate structured arrays as raw bytes, because numpy would copy them one field at a time."""
    return np.concatenate([np.zeros(0, np.uint8), *(records.view(np.uint8) for records in arrays)]).view(dtype)


def _invert_postings(tokens: Sequence[str], token_ids: Array, postings: Array) -> tuple[list[str], Array, Array]:
    """Return a segment's vocabulary, offsets and postings, given that `postings[n]` is of `tokens[token_ids[n]]`."""
    counts = np.bincount(token_ids, minlength=len(tokens))
    used_ids = sorted(np.flatnonzero(counts).tolist(), key=tokens.__getitem__)
    # Sort once, by the token's alphabetical rank in the high 32 bits and the posting in the low 32.
    ranks = np.zeros(len(tokens), np.uint64)
    ranks[used_ids] = np.arange(len(used_ids), dtype=np.uint64) << np.uint64(32)
    sort_keys = ranks[token_ids]
    sort_keys |= postings
    sort_keys.sort()
    return [tokens[token_id] for token_id in used_ids], np.cumsum([0, *counts[used_ids]]), sort_keys.astype(np.uint32)


def build_segment(meetings: Iterable[tuple[str, str, Iterable[SourceRow]]]) -> Segment:
    """Index `meetings`, each given as (id, content version, source rows)."""
    vocabulary: defaultdict[str, int] = defaultdict(count().__next__)
    token_ids, postings = array("I"), array("I")
    entries, passage_records = [], []
    line_records: list[tuple[int, int, int, int, int, int, bool]] = []

    def add_postings(tokens: Sequence[str], first_position: int) -> None:
        token_ids.extend(map(vocabulary.__getitem__, tokens))
        first_posting = len(line_records) << POSITION_BITS | first_position
        postings.extend(range(first_posting, first_posting + len(tokens)))

    for meeting_id, content_version, rows in meetings:
        speakers: defaultdict[str, int] = defaultdict(count().__next__)
        sources: defaultdict[str, int] = defaultdict(count().__next__)
        passages, first_line = list(split_passages(rows)), len(line_records)
        next_rows = iter([line.row for passage in passages for line in passage][1:])
        for index, passage in enumerate(passages):
            tokenized_lines = [(line, tokenize(line.text)[:MAX_LINE_CHARS]) for line in passage]
            token_counts: Counter[str] = Counter()
            for line, tokens in tokenized_lines:
                token_counts[line.row.speaker] += len(tokens)
            # A speaker's name is indexed once per passage, on their longest line.
            name_lines = {line.row.speaker: line for line in sorted(passage, key=lambda line: line.end - line.start)}
            for line, tokens in tokenized_lines:
                row, next_row = line.row, next(next_rows, None)
                add_postings(tokens, 0)
                if name_lines[row.speaker] is line:
                    add_postings(tokenize_speaker_name(row.speaker)[: POSITION_MASK - NAME_POSITION], NAME_POSITION)
                # A phrase may span two turns of one speaker, but not two chat messages.
                joins = next_row is not None and (next_row.section, next_row.speaker) == (row.section, row.speaker)
                joins &= row.source != CHAT or next_row is row
                speaker = speakers[row.speaker], token_counts[row.speaker]
                line_records.append((row.row_id, line.start, line.end - line.start, len(tokens), *speaker, joins))
            digest = hash_text(build_embedding_text(passage))
            continues = index > 0 and passages[index - 1][0].row.section == row.section
            passage_records.append((digest, len(passage), token_counts.total(), sources[row.source], continues))
        sample = " ".join(map(build_embedding_text, passages[:: len(passages) // LANGUAGE_SAMPLE_PASSAGES + 1]))
        languages = detect_languages(Counter(split_words(sample)))
        counts = len(line_records) - first_line, len(passages)
        entries.append(MeetingEntry(meeting_id, content_version, *counts, [*speakers], [*sources], languages))
    inverted = _invert_postings([*vocabulary], np.asarray(token_ids, np.uint32), np.asarray(postings, np.uint32))
    return Segment(entries, *inverted, np.array(line_records, LINE_DTYPE), np.array(passage_records, PASSAGE_DTYPE))


def merge_segments(masked_segments: Iterable[tuple[Segment, Sequence[bool]]]) -> Segment:
    """Merge the entries that each segment's mask selects. Tokens that only other entries used are dropped too."""
    vocabulary: defaultdict[str, int] = defaultdict(count().__next__)
    entries: list[MeetingEntry] = []
    token_ids, postings, lines, passages = [], [], [], []
    for segment, entry_mask in masked_segments:
        line_mask = np.repeat(entry_mask, [entry.line_count for entry in segment.entries])
        new_line_numbers = (np.cumsum(line_mask) - 1 + sum(entry.line_count for entry in entries)).astype(np.uint32)
        new_token_ids = np.array([vocabulary[token] for token in segment.vocabulary], np.uint32)
        posting_mask = line_mask[segment.postings >> POSITION_BITS]
        live = segment.postings[posting_mask]
        token_ids.append(np.repeat(new_token_ids, np.diff(segment.offsets))[posting_mask])
        postings.append(new_line_numbers[live >> POSITION_BITS] << POSITION_BITS | live & POSITION_MASK)
        lines.append(segment.lines[line_mask])
        passages.append(segment.passages[np.repeat(entry_mask, [entry.passage_count for entry in segment.entries])])
        entries += compress(segment.entries, entry_mask)
    inverted = _invert_postings([*vocabulary], np.concatenate(token_ids), np.concatenate(postings))
    return Segment(entries, *inverted, join_records(lines, LINE_DTYPE), join_records(passages, PASSAGE_DTYPE))


class CorruptSegmentError(Exception):
    """A segment file couldn't be read, and has been deleted."""


def _delete_path(path: Path) -> None:
    if path.is_dir():
        shutil.rmtree(path, ignore_errors=True)
    else:
        path.unlink(missing_ok=True)


@contextmanager
def _open_segment_file(path: Path) -> Iterator[Any]:
    try:
        # The zip reader verifies each array's CRC.
        with path.open("rb") as file, np.load(file) as archive:
            yield archive
    except MemoryError:
        raise
    except Exception as error:
        logger.warning("Index file %s is damaged (%s), and will be rebuilt", path.name, type(error).__name__)
        _delete_path(path)
        raise CorruptSegmentError from None


def _read_entries(archive: Any) -> list[MeetingEntry]:
    return [MeetingEntry(*fields) for fields in json.loads(archive["entries"].tobytes())]


def _read_segment(path: Path) -> Segment:
    with _open_segment_file(path) as archive:
        arrays = (archive[name] for name in ("offsets", "places", "lines", "passages"))
        return Segment(_read_entries(archive), json.loads(archive["vocabulary"].tobytes()), *arrays)


class SegmentDirectory:
    """One member's segment files. The caller must hold the member's file lock."""

    def __init__(self, member_id: int, loaded: Mapping[Path, Segment]) -> None:
        self.path = get_index_directory() / str(member_id)
        meetings = filter_indexable_meetings().filter(owner_id=member_id)
        self.meetings = list(meetings.values_list("pk", "content_version", "title", "turn_count"))
        self.entries_by_path: dict[Path, list[MeetingEntry]] = {}
        if not self.path.is_dir():
            _delete_path(self.path)
            self.path.mkdir(mode=0o700)
        for path in sorted(self.path.iterdir()):
            if not path.name.endswith(SEGMENT_SUFFIX):
                _delete_path(path)
            elif path in loaded:
                self.entries_by_path[path] = loaded[path].entries
            else:
                with suppress(CorruptSegmentError), _open_segment_file(path) as archive:
                    self.entries_by_path[path] = _read_entries(archive)

    def _write_segment(self, segment: Segment) -> None:
        arrays: dict[str, Any] = {"offsets": segment.offsets, "places": segment.postings}
        arrays |= {"lines": segment.lines, "passages": segment.passages}
        for name in ("entries", "vocabulary"):
            arrays[name] = np.frombuffer(json.dumps(getattr(segment, name)).encode(), np.uint8)
        temporary_path = self.path / new_id()
        with temporary_path.open("wb") as file:
            np.savez(file, **arrays)
        self.entries_by_path[temporary_path.rename(temporary_path.with_suffix(SEGMENT_SUFFIX))] = segment.entries

    def _compute_live_masks(self) -> dict[Path, list[bool]]:
        """Return, by file, whether each entry is the first copy of its meeting's current content version."""
        unseen_versions = {(pk, content_version) for pk, content_version, *_ in self.meetings}
        masks = {}
        for path, entries in self.entries_by_path.items():
            masks[path] = [entry.version_key in unseen_versions for entry in entries]
            unseen_versions -= {entry.version_key for entry in entries}
        return masks

    def _batch_unindexed_meetings(self) -> Iterator[list[tuple[str, str, str]]]:
        indexed_versions = {entry.version_key for entries in self.entries_by_path.values() for entry in entries}
        batch, batch_turn_count = [], 0
        for pk, content_version, title, turn_count in self.meetings:
            if (pk, content_version) not in indexed_versions:
                batch.append((pk, content_version, title))
                batch_turn_count += turn_count
            if batch_turn_count >= MAX_BUILD_TURNS:
                yield batch
                batch, batch_turn_count = [], 0
        if batch:
            yield batch

    def _rewrite_segments(self, paths: Sequence[Path]) -> None:
        """Replace the files at `paths` with one that holds their live entries."""
        masks = self._compute_live_masks()
        if masked_segments := [(_read_segment(path), masks[path]) for path in paths if any(masks[path])]:
            self._write_segment(merge_segments(masked_segments))
        for path in paths:
            _delete_path(path)
            del self.entries_by_path[path]

    def _merge_small_segments(self) -> None:
        sizes = {path: sum(entry.line_count for entry in entries) for path, entries in self.entries_by_path.items()}
        small_paths = sorted((path for path in sizes if sizes[path] < MAX_MERGED_LINES // 2), key=sizes.__getitem__)
        if len(small_paths) <= MAX_SMALL_SEGMENTS:
            return
        paths: list[Path] = []
        total_size = 0
        for path in small_paths:
            if len(paths) < 2 or sizes[path] <= min(MAX_MERGE_RATIO * total_size, MAX_MERGED_LINES - total_size):
                paths.append(path)
                total_size += sizes[path]
        self._rewrite_segments(paths)

    def index_new_versions(self) -> None:
        # Each content version was read before its text, so a concurrent edit only causes the meeting to be reindexed.
        for batch in self._batch_unindexed_meetings():
            meetings = ((pk, version, read_source_rows(pk, title)) for pk, version, title in batch)
            self._write_segment(build_segment(meetings))
            self._merge_small_segments()

    def purge_stale_entries(self) -> None:
        """Rewrite each file that holds a deleted meeting or an outdated content version."""
        for path, mask in self._compute_live_masks().items():
            if not all(mask):
                self._rewrite_segments([path])


def update_segments(
    member_id: int, *, purge: bool = False, build: bool = True, loaded: Mapping[Path, Segment] | None = None
) -> dict[Path, Segment]:
    """Update the member's files: `purge` removes stale entries, and `build` indexes new content versions.

    If `loaded` is given, return all the member's segments, reading only the files that it lacks.
    """
    if not (root := get_index_directory()).is_dir():
        _delete_path(root)
        root.mkdir(mode=0o700, exist_ok=True)
    with FileLock(root / f"{member_id}.lock"):
        for _ in range(MAX_REPAIR_ATTEMPTS):
            with suppress(CorruptSegmentError):
                directory = SegmentDirectory(member_id, loaded or {})
                if purge:
                    directory.purge_stale_entries()
                if build:
                    directory.index_new_versions()
                if loaded is None:
                    return {}
                return {path: loaded.get(path) or _read_segment(path) for path in directory.entries_by_path}
    raise OSError(f"The search index in {root / str(member_id)} is unreadable after {MAX_REPAIR_ATTEMPTS} rebuilds.")
