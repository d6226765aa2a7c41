"""Ranking: BM25 and embedding similarity combined into one order, and the thresholds for relevance.

Arrays are indexed by the passage and meeting numbers of `SearchIndex`.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from meetings.search.analysis import ParsedQuery, Term, build_typo_patterns
from meetings.search.indexing.index import EMPTY_ARRAY, SearchScope
from meetings.search.indexing.segments import NAME_POSITION, POSITION_BITS, POSITION_MASK, Array

# BM25's term-frequency saturation, and its length normalization for passages and for whole meetings.
BM25_K1, PASSAGE_B, MEETING_B = 1.2, 0.3, 0.9
# Term weights, relative to a topic term: a framing word such as "discuss", a speaker's name that occurs in the text,
# and two consecutive topic terms within `PROXIMITY_TOKENS` of each other.
FRAMING_WEIGHT, NAME_MENTION_WEIGHT, PROXIMITY_WEIGHT = 0.2, 0.1, 0.5
PROXIMITY_TOKENS = 5
# Added to the score of a meeting in which a speaker named in the query speaks. A saturated term adds 1.
ATTENDANCE_WEIGHT = 0.7
# Added to the passage count in the IDF for coverage, because in a small library every term would look common.
SMOOTHING_PASSAGES = 200

# Weights for ranking meetings, relative to the best passage's BM25 score.
SEMANTIC_WEIGHT, SPEAKER_WEIGHT, NEIGHBOUR_WEIGHT, WHOLE_MEETING_WEIGHT = 1.2, 0.6, 0.25, 1.6
# Weights for ranking one meeting's passages. A context is a passage and those within a radius on each side of it.
PASSAGE_SEMANTIC_WEIGHT, PASSAGE_SPEAKER_WEIGHT = 2.2, 1.5
CONTEXT_TERM_WEIGHT, CONTEXT_K1, CONTEXT_TERM_RADIUS = 1.5, 1.5, 2
CONTEXT_SEMANTIC_WEIGHT, CONTEXT_SEMANTIC_RADIUS = 1.7, 5

# With more passages than this, the exact cosine is computed only for the best candidates by Hamming distance.
MAX_EXACT_PASSAGES = 600

# The best score by chance rises with the passage count, so each `_RANGE` below is interpolated between these counts.
PASSAGE_COUNT_RANGE = (50, 10_000)
# A meeting is relevant if its best similarity, plus its coverage times the bonus, reaches the threshold,
MIN_SIMILARITY_RANGE, COVERAGE_BONUS = (0.25, 0.45), 0.15
# or if one passage has this coverage: the IDF-weighted fraction of the query's topic terms that it contains.
MIN_PASSAGE_COVERAGE = 0.7
# Without embeddings, this coverage over the whole meeting is enough. A long query needs less.
MIN_MEETING_COVERAGE_RANGE = (0.4, 0.62)
LONG_QUERY_TERMS, LONG_QUERY_FACTOR = 7, 0.65
# A lower similarity occurs by chance.
NOISE_SIMILARITY = 0.15
SHORT_PASSAGE_TOKENS = 12
# A passage with no query term is a match only with this fraction of the best similarity in its meeting.
MIN_RELATIVE_SIMILARITY = 0.6


class TermPostings(NamedTuple):
    term: Term
    in_text: Array
    in_speaker_names: Array


def _compute_idf(document_frequency: int, document_count: int) -> float:
    return float(np.log1p((document_count - document_frequency + 0.5) / (document_frequency + 0.5)))


def _count_unique(sorted_values: Array) -> tuple[Array, Array]:
    """Return the distinct values and their counts, as `np.unique` does but without sorting again."""
    is_boundary = np.ones(len(sorted_values) + 1, bool)
    np.not_equal(sorted_values[1:], sorted_values[:-1], out=is_boundary[1:-1])
    offsets = is_boundary.nonzero()[0]
    return sorted_values[offsets[:-1]], offsets[1:] - offsets[:-1]


def _find_term_postings(scope: SearchScope, term: Term) -> TermPostings:
    postings = scope.find_postings(term.patterns)
    if not len(postings):
        postings = scope.find_postings(build_typo_patterns(term))
    is_name = (postings & POSITION_MASK) >= NAME_POSITION
    return TermPostings(term, postings[~is_name], postings[is_name])


def _find_nearby_postings(first: Array, second: Array) -> Array:
    """Return the postings of the shorter array that are within `PROXIMITY_TOKENS` of one in the other."""
    if not len(first) or not len(second):
        return EMPTY_ARRAY
    if len(second) < len(first):
        first, second = second, first
    nearest = second.take(second.searchsorted(first - PROXIMITY_TOKENS), mode="clip")
    return np.asarray(first[np.abs(nearest - first) <= PROXIMITY_TOKENS])


class KeywordScores:
    """BM25 scores, normalized to a maximum of 1, and term coverage, for the passages and meetings in `scope`."""

    def __init__(self, scope: SearchScope, query: ParsedQuery) -> None:
        self.scope = scope
        self._index = index = scope.index
        self.passage_count = int(np.count_nonzero(scope.passage_mask))
        token_count = max(1.0, float(index.meeting_lengths[scope.meetings].sum()))
        self._mean_passage_length = token_count / max(1, int(np.diff(index.passage_offsets)[scope.meetings].sum()))
        relative_lengths = index.meeting_lengths * len(scope.meetings) / token_count
        self._meeting_norms = BM25_K1 * (1 - MEETING_B + MEETING_B * relative_lengths)

        # `speaker_scores` measures how much of each passage is by the speakers that the query names.
        self.passage_scores, self.speaker_scores, self.passage_coverage = np.zeros((3, len(index.passages)), np.float32)
        self.meeting_scores, self.meeting_coverage = np.zeros((2, len(index.entries)))
        # The passages with any quoted phrase (None if the query has no quotes), and the meetings with all of them.
        self.phrase_passage_mask: Array | None = None
        self.phrase_meeting_mask = scope.meeting_mask.copy()

        self.hits = [_find_term_postings(scope, term) for term in query.terms]
        subject_hits = [hit for hit in self.hits if not hit.term.is_framing]
        # In "What did Ana say about pricing?", the topic is "pricing". If there are only names, they are the topic.
        non_name_hits = [hit for hit in subject_hits if hit.term.is_quoted or not len(hit.in_speaker_names)]
        self.topic_hits = non_name_hits or subject_hits
        topic_terms = {hit.term for hit in self.topic_hits}
        self.term_weights = []
        for term, postings, _ in self.hits:
            off_topic_weight = FRAMING_WEIGHT if term.is_framing else NAME_MENTION_WEIGHT
            self.term_weights.append(self._add_bm25(postings, 1 if term in topic_terms else off_topic_weight))
        for first, second in pairwise(self.topic_hits):
            self._add_bm25(_find_nearby_postings(first.in_text, second.in_text), PROXIMITY_WEIGHT)
        self._compute_coverage()
        self._score_speakers([hit.in_speaker_names for hit in subject_hits if len(hit.in_speaker_names)])
        self.passage_scores /= max(float(self.passage_scores.max()), 1e-9)
        self.meeting_scores /= max(float(self.meeting_scores.max()), 1e-9)

    def count_term_frequencies(self, passages: Array) -> Array:
        """Return a matrix with a row for each query term and a column for each of `passages`."""
        bounds = self._index.line_offsets[np.stack([passages, passages + 1])] << POSITION_BITS
        return np.array([np.diff(hit.in_text.searchsorted(bounds), axis=0)[0] for hit in self.hits])

    def _add_bm25(self, postings: Array, weight: float) -> float:
        """Add one term to the passage and meeting scores. Return `weight` times its IDF over passages."""
        if not len(postings):
            return 0
        posting_passages = self._index.get_passages(postings)
        passages, counts = _count_unique(posting_passages)
        length_norms = self._index.passage_lengths.take(passages) * (BM25_K1 * PASSAGE_B / self._mean_passage_length)
        weighted_idf = weight * _compute_idf(len(passages), self.passage_count)
        self.passage_scores[passages] += weighted_idf * counts / (counts + length_norms + BM25_K1 * (1 - PASSAGE_B))
        meetings, counts = _count_unique(self._index.meeting_by_passage.take(posting_passages))
        idf = _compute_idf(len(meetings), len(self.scope.meetings))
        self.meeting_scores[meetings] += weight * idf * counts / (counts + self._meeting_norms.take(meetings))
        return weighted_idf

    def _compute_coverage(self) -> None:
        total_idf = 0.0
        for hit in self.topic_hits:
            passages = self._index.get_passages(np.concatenate([hit.in_text, hit.in_speaker_names]))
            meetings = self._index.meeting_by_passage.take(passages)
            idf = _compute_idf(min(len(passages), self.passage_count), self.passage_count + SMOOTHING_PASSAGES)
            # With a repeated index, numpy adds only once.
            self.passage_coverage[passages] += idf
            self.meeting_coverage[meetings] += idf
            total_idf += idf
            if hit.term.is_quoted:
                if self.phrase_passage_mask is None:
                    self.phrase_passage_mask = np.zeros(len(self._index.passages), bool)
                self.phrase_passage_mask[passages] = True
                self.phrase_meeting_mask &= np.bincount(meetings, minlength=len(self._index.entries)) > 0
        self.passage_coverage /= total_idf
        self.meeting_coverage /= total_idf

    def _score_speakers(self, name_postings: list[Array]) -> None:
        index, total_weight = self._index, 0.0
        for postings in name_postings:
            passages = index.get_passages(postings)
            shares = index.lines["voice"][postings >> POSITION_BITS] / np.maximum(index.passage_lengths[passages], 1)
            # A word that is in most speakers' names, such as a title, gets a low weight.
            weight = max(0.01, 1 - float(shares.sum()) / self.passage_count)
            np.add.at(self.speaker_scores, passages, (weight * shares).astype(np.float32))
            total_weight += weight
            meetings, _ = _count_unique(index.meeting_by_passage.take(passages))
            self.meeting_scores[meetings] += ATTENDANCE_WEIGHT * _compute_idf(len(meetings), len(self.scope.meetings))
        if total_weight:
            self.speaker_scores = np.sqrt(self.speaker_scores / np.float32(total_weight))


class QueryEmbedding(NamedTuple):
    vector: Array
    # The model's typical cosine between unrelated texts.
    baseline_cosine: float

    def normalize_cosines(self, cosines: Array) -> Array:
        """Return similarities that are comparable between models: 0 for unrelated texts, 1 for identical ones."""
        return np.asarray((cosines - np.float32(self.baseline_cosine)) / np.float32(1 - self.baseline_cosine))


class Ranking:
    def __init__(self, scope: SearchScope, query: ParsedQuery, embedding: QueryEmbedding | None) -> None:
        self.keywords, self.scope, self.index = KeywordScores(scope, query), scope, scope.index
        self._is_semantic = embedding is not None
        self._similarities = self._compute_similarities(embedding)

    def _compute_similarities(self, embedding: QueryEmbedding | None) -> Array:
        vectors, similarities = self.index.vectors, np.zeros_like(self.keywords.passage_scores)
        if embedding is None:
            return similarities
        exact_mask = self.scope.passage_mask & vectors.passage_has_vector
        if np.count_nonzero(exact_mask) > MAX_EXACT_PASSAGES:
            # The angle between two vectors is about pi times the fraction of their signs that differ.
            angles = np.arange(vectors.dimensions + 1, dtype=np.float32) * np.float32(np.pi / vectors.dimensions)
            distances = vectors.compute_hamming_distances(embedding.vector)
            estimates = embedding.normalize_cosines(np.cos(angles)).take(distances)
            # Estimates are capped, so that only an exact similarity can make a meeting relevant.
            similarities = np.minimum(estimates, NOISE_SIMILARITY) * exact_mask
            candidates, cutoff = exact_mask.nonzero()[0], -MAX_EXACT_PASSAGES // 2
            exact_mask = np.zeros_like(exact_mask)
            for scores in (estimates, estimates * np.float32(SEMANTIC_WEIGHT) + self.keywords.passage_scores):
                scores = scores.take(candidates)
                exact_mask[candidates[scores >= np.partition(scores, cutoff)[cutoff]]] = True
        passages = exact_mask.nonzero()[0]
        similarities[passages] = embedding.normalize_cosines(vectors.compute_cosines(embedding.vector, passages))
        # Very short texts, such as titles, are all somewhat similar to a short query.
        shortness = np.maximum(0, 1 - self.index.passage_lengths[passages] / SHORT_PASSAGE_TOKENS)
        similarities[passages] -= NOISE_SIMILARITY * shortness
        if self.scope.line_mask is not None:
            # A vector covers all speakers in its passage, so it counts only if the requested one said most of it.
            similarities *= self.scope.speaker_shares >= 0.5
        return similarities

    def _get_semantic_scores(self, passages: Array | slice) -> Array:
        if not self._is_semantic:
            return self._similarities[passages]
        # For a passage that has no vector, the keyword score is the substitute.
        has_vector = self.index.vectors.passage_has_vector[passages]
        return np.where(has_vector, self._similarities[passages], self.keywords.passage_scores[passages] / 2)

    def _score_with_neighbours(self) -> Array:
        own_scores = self.keywords.passage_scores + SPEAKER_WEIGHT * self.keywords.speaker_scores
        own_scores += SEMANTIC_WEIGHT * self._get_semantic_scores(slice(None))
        # A topic spans several passages, so one with relevant neighbours outranks an isolated mention.
        neighbour_weights = self.index.continues_section[1:] * np.float32(NEIGHBOUR_WEIGHT)
        scores: Array = own_scores.copy()
        scores[:-1] += own_scores[1:] * neighbour_weights
        scores[1:] += own_scores[:-1] * neighbour_weights
        return scores

    def _compute_meeting_maxima(self, passage_values: Array) -> Array:
        return np.maximum.reduceat(passage_values, self.index.passage_offsets[:-1])

    def _build_relevance_mask(self) -> Array:
        keywords = self.keywords
        if keywords.phrase_passage_mask is not None:
            return keywords.phrase_meeting_mask
        log_counts = np.log(max(1, keywords.passage_count)), np.log(PASSAGE_COUNT_RANGE)
        is_long_query = len(keywords.topic_hits) >= LONG_QUERY_TERMS
        min_coverage = np.interp(*log_counts, MIN_MEETING_COVERAGE_RANGE) * (LONG_QUERY_FACTOR if is_long_query else 1)
        keyword_mask: Array = keywords.meeting_coverage >= min_coverage
        if not self._is_semantic:
            return keyword_mask
        similarities = self._compute_meeting_maxima(self._similarities) + COVERAGE_BONUS * keywords.meeting_coverage
        mask: Array = similarities >= np.interp(*log_counts, MIN_SIMILARITY_RANGE)
        mask |= self._compute_meeting_maxima(keywords.passage_coverage) >= MIN_PASSAGE_COVERAGE
        # A meeting that contains every term is relevant even if they are in different passages.
        mask |= keywords.meeting_coverage > 0.999
        has_vectors = self._compute_meeting_maxima(self.index.vectors.passage_has_vector & ~self.index.is_title)
        return mask | (keyword_mask if is_long_query else keyword_mask & ~has_vectors)

    def list_relevant_meetings(self, *, by_score: bool) -> list[int]:
        """Return the relevant meetings, best first if `by_score`, and otherwise in the scope's order."""
        meetings = self.scope.meetings[self._build_relevance_mask()[self.scope.meetings]]
        if by_score and len(meetings) > 1:
            scores = self._compute_meeting_maxima(self._score_with_neighbours()) / (1 + 2 * NEIGHBOUR_WEIGHT)
            scores = scores + WHOLE_MEETING_WEIGHT * self.keywords.meeting_scores
            meetings = meetings[np.argsort(-scores[meetings], kind="stable")]
        return list(meetings.tolist())

    def _score_in_context(self, passages: Array) -> Array:
        """Score `passages`, which are all those of some meetings, by their own content and by their context."""
        keywords, semantic_scores = self.keywords, self._get_semantic_scores(passages)
        indexes, starts_section = np.arange(len(passages)), ~self.index.continues_section[passages]
        sections, section_offsets = np.cumsum(starts_section) - 1, np.append(starts_section.nonzero()[0], len(passages))

        def sum_contexts(values: Array, radius: int) -> tuple[Array, Array]:
            """Return the sum of `values` over each passage's context within its section, and the context's size."""
            starts = np.maximum(indexes - radius, section_offsets[sections])
            ends = np.minimum(indexes + radius + 1, section_offsets[sections + 1])
            prefix_sums = np.zeros((*values.shape[:-1], len(passages) + 1))
            np.cumsum(values, axis=-1, out=prefix_sums[..., 1:])
            return prefix_sums[..., ends] - prefix_sums[..., starts], ends - starts

        frequencies, _ = sum_contexts(keywords.count_term_frequencies(passages), CONTEXT_TERM_RADIUS)
        term_scores = np.array(keywords.term_weights) @ (frequencies / (frequencies + CONTEXT_K1))
        mean_similarities = np.divide(*sum_contexts(semantic_scores, CONTEXT_SEMANTIC_RADIUS))
        scores: Array = CONTEXT_TERM_WEIGHT * term_scores / max(term_scores.max(), 1e-9)
        scores += keywords.passage_scores[passages]
        scores += PASSAGE_SEMANTIC_WEIGHT * semantic_scores + CONTEXT_SEMANTIC_WEIGHT * mean_similarities
        scores += PASSAGE_SPEAKER_WEIGHT * keywords.speaker_scores[passages]
        return scores

    def list_best_passages(self, meetings: Sequence[int], max_count: int) -> list[int]:
        """Return up to `max_count` passages of each of `meetings`, preferring ones that aren't adjacent."""
        if not meetings:
            return []
        index, keywords = self.index, self.keywords
        ranges = [np.arange(*index.passage_offsets[meeting : meeting + 2]) for meeting in meetings]
        passages, sizes = np.concatenate(ranges), [*map(len, ranges)]
        if keywords.phrase_passage_mask is None:
            similarities = self._similarities[passages]
            best_similarities = np.repeat(np.maximum.reduceat(similarities, np.cumsum([0, *sizes[:-1]])), sizes)
            is_match = similarities > np.maximum(NOISE_SIMILARITY, best_similarities * MIN_RELATIVE_SIMILARITY)
            is_match |= keywords.passage_coverage[passages] > 0
        else:
            is_match = keywords.phrase_passage_mask[passages]
        order = np.argsort(-self._score_in_context(passages), kind="stable")
        ranked = passages[order[(is_match & ~index.is_label[passages])[order]]]
        separate: dict[int, list[int]] = {meeting: [] for meeting in meetings}
        adjacent: dict[int, list[int]] = {meeting: [] for meeting in meetings}
        for passage, meeting in zip(ranked.tolist(), index.meeting_by_passage[ranked].tolist(), strict=True):
            if len(selected := separate[meeting]) < max_count:
                is_adjacent = any(abs(passage - n) == 1 and index.continues_section[max(passage, n)] for n in selected)
                (adjacent[meeting] if is_adjacent else selected).append(passage)
        return [passage for meeting in meetings for passage in (separate[meeting] + adjacent[meeting])[:max_count]]
