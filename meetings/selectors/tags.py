"""Tag queries. `services.changes.propagate_privacy` explains the `private` flag."""

from typing import NamedTuple

from django.db.models import Count, Exists, Min, OuterRef, Q, QuerySet

from accounts.access import Access
from audinote_common.db.prepared import Prepared, prepared, text_param
from meetings.models import Meeting, Tag, build_visibility_filter
from meetings.text import fold


class TagCount(NamedTuple):
    name: str
    meeting_count: int


def _filter_tags(access: Access, condition: Q) -> QuerySet[Tag]:
    """Return the tags that match `condition`, and the standalone tags that `access` may read."""
    tags = Tag.objects.filter(owner_id=access.owner_id)
    if access.is_owner:
        condition |= Q(meeting=None)
    elif access.folder_ids is None:
        condition |= Q(meeting=None, private=False)
    return tags.filter(condition)


def filter_visible_tags(access: Access) -> QuerySet[Tag]:
    return _filter_tags(access, Q(Exists(Meeting.objects.visible_to(access).filter(pk=OuterRef("meeting")))))


@prepared
def _prepare_counts_query(access: Access) -> Prepared:
    # Excluding the few invisible meetings is twice as fast on SQLite. It is exact because both sides have one owner.
    invisible = Meeting.objects.filter(~build_visibility_filter(access), owner_id=access.owner_id)
    tags = _filter_tags(access, ~Q(meeting=None) & ~Q(meeting__in=invisible))
    counts = tags.values("key").annotate(spelling=Min("name"), count=Count("meeting"))
    return Prepared(counts.values_list("spelling", "count"))


def list_tags(access: Access) -> list[TagCount]:
    rows = _prepare_counts_query(access).fetch_rows()
    return sorted(map(TagCount._make, rows), key=lambda tag: fold(tag.name))


@prepared
def _prepare_meeting_tags_query() -> Prepared:
    return Prepared(Tag.objects.filter(meeting_id=text_param("id")).values_list("name"))


def list_meeting_tags(meeting_id: str) -> list[str]:
    return sorted(_prepare_meeting_tags_query().fetch_column(id=meeting_id), key=fold)
