"""The paginated list of meetings, newest first."""

from typing import Any, NamedTuple

from django.db.models import OuterRef

from accounts.access import Access
from audinote_common.db.prepared import Prepared, bind_id_params, build_exists_filter, build_id_params, prepared
from meetings.models import IS_TRASHED, MeetingQuerySet
from meetings.pagination import PagePosition, bind_position_params, order_newest_first
from meetings.search.services import list_meeting_ids_with_terms
from meetings.selectors.meetings import MeetingFilter
from meetings.summaries.models import Summary

ROW_FIELDS = (
    *("id", "title", "status", "transcript_type", "duration_ms"),
    *("created_at", "recorded_at", "snippet", "speaker_count", "archived"),
)


class MeetingListing(NamedTuple):
    rows: list[dict[str, Any]]
    total: int


def _build_rows_query(meetings: MeetingQuerySet, limit: int, has_cursor: bool) -> Prepared:
    has_summary = build_exists_filter(Summary.objects.filter(meeting=OuterRef("pk")))
    rows = order_newest_first(meetings, has_cursor).values(*ROW_FIELDS, has_summary=has_summary, trashed=IS_TRASHED)
    return Prepared(rows[:limit])


@prepared
def _prepare_page_queries(
    access: Access, meeting_filter: MeetingFilter, limit: int, has_cursor: bool
) -> tuple[Prepared, Prepared]:
    meetings = meeting_filter.filter_meetings(access)
    return _build_rows_query(meetings, limit, has_cursor), Prepared.for_count(meetings)


@prepared
def _prepare_rows_by_id_query(access: Access, meeting_filter: MeetingFilter, id_count: int) -> Prepared:
    meetings = meeting_filter.filter_meetings(access).filter(pk__in=build_id_params(id_count))
    return _build_rows_query(meetings, id_count, has_cursor=False)


def list_meetings(
    access: Access, meeting_filter: MeetingFilter, query: str | None, limit: int, after: PagePosition | None = None
) -> MeetingListing:
    """Return up to `limit` rows that follow `after`, and the total count. A `query` restricts both by its terms."""
    if query and query.strip():
        ids, total = list_meeting_ids_with_terms(access, meeting_filter, query, after)
        ids = ids[:limit]
        rows = _prepare_rows_by_id_query(access, meeting_filter, len(ids)).fetch_dicts(**bind_id_params(ids))
        return MeetingListing(rows, total)
    page_query, count_query = _prepare_page_queries(access, meeting_filter, limit, bool(after))
    return MeetingListing(page_query.fetch_dicts(**bind_position_params(after)), count_query.fetch_count())
