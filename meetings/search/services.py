"""The search entry points for tools and views.

Each search reads the ids and content versions of the visible meetings, brings the index up to date with them, and
ranks only those. Modules that need numpy are imported on first use, because most processes never search.
"""

from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from django.db.models import OuterRef, Subquery
from django.db.models.functions import Left
from django.utils.translation import gettext_noop

from accounts.access import Access
from audinote_common.db.prepared import Prepared, bind_id_params, build_id_params, prepared, text_param
from audinote_common.exceptions import ServiceError
from meetings.models import MeetingQuerySet
from meetings.pagination import PagePosition, bind_position_params, order_newest_first
from meetings.search import embeddings
from meetings.search.results import MeetingResult, SearchResults
from meetings.selectors.meetings import MeetingFilter, read_meeting
from meetings.summaries.constants import BUILT_IN_NOTICE
from meetings.summaries.models import Summary
from meetings.text import normalize_line, truncate_text

if TYPE_CHECKING:
    from meetings.search.indexing.index import SearchScope
    from meetings.search.ranking import QueryEmbedding

EXCERPT_CHARS = 200
# A search is retried if a meeting is edited while it runs.
MAX_ATTEMPTS = 4
# A cursor lists the meetings of earlier pages by id prefixes of this length.
SHORT_ID_CHARS = 7

_BUSY_MESSAGE = gettext_noop("The library is changing too fast to search. Try again shortly.")


class SearchRequest(NamedTuple):
    query: str
    meeting_filter: MeetingFilter = MeetingFilter()
    meeting_id: str | None = None
    # Restricts the search to one speaker's lines. A full name, or some of its words.
    speaker: str | None = None
    newest_first: bool = False
    max_matches: int = 2
    # Whether the last word may be incomplete, for search as you type.
    prefix: bool = False
    highlight: bool = False


def _filter_meetings(access: Access, meeting_filter: MeetingFilter, by_id: bool, has_cursor: bool) -> MeetingQuerySet:
    meetings = meeting_filter.filter_meetings(access)
    return order_newest_first(meetings.filter(pk=text_param("id")) if by_id else meetings, has_cursor)


@prepared
def _prepare_versions_query(
    access: Access, meeting_filter: MeetingFilter, by_id: bool, has_cursor: bool, limit: int | None
) -> Prepared:
    meetings = _filter_meetings(access, meeting_filter, by_id, has_cursor)
    return Prepared(meetings.values_list("pk", "content_version")[:limit])


@prepared
def _prepare_count_query(access: Access, meeting_filter: MeetingFilter, by_id: bool, has_cursor: bool) -> Prepared:
    return Prepared.for_count(_filter_meetings(access, meeting_filter, by_id, has_cursor))


@prepared
def _prepare_details_query(access: Access, meeting_filter: MeetingFilter, id_count: int) -> Prepared:
    meetings = meeting_filter.filter_meetings(access).filter(pk__in=build_id_params(id_count))
    summaries = Summary.objects.filter(meeting=OuterRef("pk")).order_by("-pk")
    summary = Subquery(summaries.values_list(Left("text", EXCERPT_CHARS * 2))[:1])
    fields = ("id", "content_version", "title", "recorded_at", "snippet", "folder_id", "folder__name")
    return Prepared(meetings.values(*fields, summary=summary))


def _read_details(access: Access, search: SearchRequest, meeting_ids: Sequence[str]) -> dict[str, dict[str, Any]]:
    query = _prepare_details_query(access, search.meeting_filter, len(meeting_ids))
    return {row["id"]: row for row in query.fetch_dicts(**bind_id_params(meeting_ids))}


def _build_result(row: dict[str, Any]) -> MeetingResult:
    text = (row["summary"] or row["snippet"]).removeprefix(BUILT_IN_NOTICE)
    excerpt = truncate_text(normalize_line(text), EXCERPT_CHARS)
    folder = row["folder_id"], row["folder__name"]
    return MeetingResult(row["id"], row["title"], row["recorded_at"], excerpt, *folder, matches=[])


def _list_visible_versions(
    access: Access, search: SearchRequest, after: PagePosition | None = None, limit: int | None = None
) -> list[tuple[str, str]]:
    """Return (id, content version) for each meeting to search, newest first."""
    query = _prepare_versions_query(access, search.meeting_filter, bool(search.meeting_id), bool(after), limit)
    versions = query.fetch_rows(id=search.meeting_id, **bind_position_params(after))
    if search.meeting_id and not versions:
        # Raises if `access` can't see the meeting. If only a filter excluded it, the result is empty.
        read_meeting(access, search.meeting_id)
    return versions


def _count_meetings(access: Access, search: SearchRequest, after: PagePosition | None = None) -> int:
    query = _prepare_count_query(access, search.meeting_filter, bool(search.meeting_id), bool(after))
    return query.fetch_count(id=search.meeting_id, **bind_position_params(after))


def _list_ids_after(access: Access, search: SearchRequest, ids: list[str], after: PagePosition | None) -> list[str]:
    if after is None:
        return ids
    older_versions = dict(_list_visible_versions(access, search, after))
    return [pk for pk in ids if pk in older_versions]


def _load_scope(access: Access, search: SearchRequest) -> SearchScope:
    from meetings.search.indexing.index import load_scope

    for _ in range(MAX_ATTEMPTS):
        if scope := load_scope(access.owner_id, _list_visible_versions(access, search), search.speaker):
            return scope
    raise ServiceError("operation_unavailable", _BUSY_MESSAGE)


def _embed_query(access: Access, scope: SearchScope, text: str) -> QueryEmbedding | None:
    """Return None if there is no model, if `scope` has no vectors, or if the model doesn't support `text`."""
    from meetings.search.ranking import QueryEmbedding

    if not embeddings.is_model_enabled():
        return None
    index = scope.index
    index.vectors.load_new_vectors(access.owner_id, embeddings.get_model_digest(), scope.meetings)
    # Titles don't count: one is too short for language detection, so it may have a vector in any meeting.
    if not (scope.passage_mask & index.vectors.passage_has_vector & ~index.is_title).any():
        return None
    if (encoder := embeddings.get_loaded_encoder()) is None or not encoder.can_embed(text):
        return None
    return QueryEmbedding(encoder.embed_text(text, "query"), encoder.baseline_cosine)


def search_meetings(
    access: Access, search: SearchRequest, limit: int = 10, excluded_short_ids: Collection[str] = ()
) -> SearchResults:
    """Return the `limit` best meetings with their matches. `excluded_short_ids` are those of earlier pages."""
    from meetings.search.analysis import parse_query
    from meetings.search.excerpts import MatchBuilder
    from meetings.search.ranking import Ranking

    for _ in range(MAX_ATTEMPTS):
        scope = _load_scope(access, search)
        query = parse_query(search.query, scope.languages, prefix=search.prefix)
        if not query.terms or not len(scope.meetings):
            return SearchResults([], len(scope.meetings), 0, semantic=False)
        embedding = _embed_query(access, scope, search.query) if query.has_subject else None
        ranking, entries = Ranking(scope, query, embedding), scope.index.entries
        relevant = ranking.list_relevant_meetings(by_score=not search.newest_first)
        if excluded_short_ids:
            relevant = [number for number in relevant if entries[number].id[:SHORT_ID_CHARS] not in excluded_short_ids]
        page = relevant[:limit]
        versions = {entries[number].id: entries[number].content_version for number in page}
        rows = _read_details(access, search, [*versions])
        if versions != {pk: row["content_version"] for pk, row in rows.items()}:
            continue
        results = {pk: _build_result(rows[pk]) for pk in versions}
        builder = MatchBuilder(ranking, ranking.list_best_passages(page, search.max_matches))
        for pk, match in builder.read_matches({pk: rows[pk]["title"] for pk in rows}, highlight=search.highlight):
            results[pk].matches.append(match)
        semantic = embedding is not None and bool(scope.index.vectors.is_complete[scope.meetings].all())
        return SearchResults([*results.values()], len(scope.meetings), len(relevant) - len(page), semantic)
    raise ServiceError("operation_unavailable", _BUSY_MESSAGE)


def list_newest_meetings(
    access: Access, search: SearchRequest, limit: int = 10, after: PagePosition | None = None
) -> SearchResults:
    """Return a page of the meetings that pass `search`'s filters, newest first. Its query is ignored."""
    if search.speaker is None:
        ids = [pk for pk, _ in _list_visible_versions(access, search, after, limit)]
        total_count = _count_meetings(access, search)
        unlisted_count = _count_meetings(access, search, after) if after else total_count
    else:
        scope = _load_scope(access, search)
        unlisted_ids = _list_ids_after(access, search, scope.index.list_meeting_ids(scope.meetings), after)
        ids, total_count, unlisted_count = unlisted_ids[:limit], len(scope.meetings), len(unlisted_ids)
    rows = _read_details(access, search, ids)
    results = [_build_result(rows[pk]) for pk in ids if pk in rows]
    return SearchResults(results, total_count, max(0, unlisted_count - limit), semantic=False)


def list_meeting_ids_with_terms(
    access: Access, meeting_filter: MeetingFilter, text: str, after: PagePosition | None = None
) -> tuple[list[str], int]:
    """Return the ids of the meetings with every term of `text`, newest first from `after`, and their total count."""
    from meetings.search.analysis import parse_query

    search = SearchRequest(text, meeting_filter)
    scope = _load_scope(access, search)
    ids = scope.index.list_meeting_ids(scope.find_meetings_with_terms(parse_query(text, scope.languages).terms))
    return _list_ids_after(access, search, ids, after), len(ids)
