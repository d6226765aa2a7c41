"""Queries for meetings and their documents. Meetings are always read through the visibility filter."""

from dataclasses import dataclass
from datetime import date, datetime, time
from typing import Any, NamedTuple

from django.conf import settings
from django.db.models import Case, IntegerField, Value, When
from django.db.models.functions import Cast, Substr
from django.utils.translation import gettext_noop

from accounts.access import Access
from audinote_common.db.prepared import Prepared, int_param, prepared, text_param
from audinote_common.exceptions import ServiceError
from meetings.constants import Status
from meetings.models import IS_TRASHED, Document, Meeting, MeetingQuerySet, Tag
from meetings.selectors.folders import FolderTree
from meetings.text import fold


def build_meeting_not_found_error() -> ServiceError:
    """Build the one error for a meeting that is missing, foreign, private or outside the folder scope."""
    return ServiceError("not_found", "No such meeting. Use an id from list_meetings.", "meeting_id")


def build_meeting_url(meeting_id: str) -> str:
    return f"{settings.AUDINOTE_URL}/meetings/{meeting_id}"


@prepared
def _prepare_fields_query(access: Access, fields: tuple[str, ...], including: tuple[Status, ...]) -> Prepared:
    meetings = Meeting.objects.visible_to(access, including=including, trashed=True)
    return Prepared(meetings.filter(pk=text_param("id")).values("id", *fields, trashed=IS_TRASHED))


def read_meeting(access: Access, meeting_id: str, *fields: str, including: tuple[Status, ...] = ()) -> dict[str, Any]:
    """Return `id`, `trashed` and `fields` as a dict, which is cheaper than a model instance."""
    row = _prepare_fields_query(access, fields, including).fetch_first(id=meeting_id)
    if row is None:
        raise build_meeting_not_found_error()
    return row


@prepared
def _prepare_meeting_query(access: Access, including: tuple[Status, ...], lock: bool) -> Prepared:
    meetings = Meeting.objects.visible_to(access, including=including, trashed=True).filter(pk=text_param("id"))
    return Prepared(meetings.select_for_update(no_key=True) if lock else meetings)


def fetch_meeting(access: Access, meeting_id: str, including: tuple[Status, ...], trashed: bool, lock: bool) -> Meeting:
    """Run the query that `get_meeting` and `lock_meeting` share."""
    meetings: list[Meeting] = _prepare_meeting_query(access, including, lock).fetch_instances(id=meeting_id)
    if not meetings:
        raise build_meeting_not_found_error()
    if meetings[0].trashed_at and not trashed:
        message = gettext_noop("This meeting is in the trash. The member can restore it in Audinote.")
        raise ServiceError("conflict", message)
    return meetings[0]


def get_meeting(
    access: Access, meeting_id: str, *, including: tuple[Status, ...] = (), trashed: bool = False
) -> Meeting:
    """Return the meeting without locking it. Raise `conflict` for a trashed meeting, unless `trashed` is set."""
    return fetch_meeting(access, meeting_id, including, trashed, lock=False)


def get_day_start(day: date, access: Access) -> datetime:
    return datetime.combine(day, time.min, access.zone)


def get_day_end(day: date, access: Access) -> datetime:
    # `fold=1` selects the second 23:59 where daylight saving time ends at midnight.
    return datetime.combine(day, time.max.replace(fold=1), access.zone)


@dataclass(frozen=True)
class MeetingFilter:
    status: str | None = None
    # An inclusive range, in the member's time zone.
    first_day: date | None = None
    last_day: date | None = None
    folder_ids: frozenset[str] | None = None
    tag: str | None = None
    # For both flags, None matches either value.
    archived: bool | None = None
    trashed: bool | None = False

    def filter_meetings(self, access: Access) -> MeetingQuerySet:
        meetings = Meeting.objects.visible_to(access, trashed=self.trashed is not False)
        if self.trashed:
            meetings = meetings.filter(IS_TRASHED)
        if self.archived is not None:
            meetings = meetings.filter(archived=self.archived)
        if self.tag:
            tagged = Tag.objects.filter(owner_id=access.owner_id, key=fold(self.tag))
            meetings = meetings.filter(pk__in=tagged.values("meeting"))
        if self.status:
            meetings = meetings.filter(status=self.status)
        if self.first_day:
            meetings = meetings.filter(recorded_at__gte=get_day_start(self.first_day, access))
        if self.last_day:
            meetings = meetings.filter(recorded_at__lte=get_day_end(self.last_day, access))
        if self.folder_ids is not None:
            meetings = meetings.filter(folder_id__in=self.folder_ids)
        return meetings


def validate_date_range(first_day: date | None, last_day: date | None) -> None:
    if first_day and last_day and last_day < first_day:
        raise ServiceError("invalid_arguments", f"`to` ({last_day}) must not be before `from` ({first_day}).", "to")


def build_meeting_filter(access: Access, *, folder: str | None = None, **fields: Any) -> MeetingFilter:
    """Build a filter of `fields` and the subtree of `folder` (an id, a name or a path). Validate its date range."""
    validate_date_range(fields.get("first_day"), fields.get("last_day"))
    if not folder:
        return MeetingFilter(**fields)
    tree = FolderTree.load_visible(access)
    return MeetingFilter(folder_ids=tree.get_subtree_ids([tree.get_folder(folder).id]), **fields)


def build_document_not_found_error() -> ServiceError:
    return ServiceError("not_found", "No such document. Use an id from get_documents.", "document_id")


class DocumentInfo(NamedTuple):
    pk: int
    id: str
    name: str
    state: str
    chars: int
    truncated: bool
    has_file: bool


@prepared
def _prepare_documents_query() -> Prepared:
    documents = Document.objects.filter(meeting_id=text_param("id")).order_by("pk")
    return Prepared(documents.values_list("pk", "public_id", *DocumentInfo._fields[2:]))


def list_documents(meeting_id: str) -> list[DocumentInfo]:
    return [DocumentInfo(*row) for row in _prepare_documents_query().fetch_rows(id=meeting_id)]


@prepared
def _prepare_texts_query(chars: int) -> Prepared:
    first = int_param("first")
    documents = Document.objects.filter(meeting_id=text_param("id"), pk__gte=first, pk__lte=int_param("last"))
    start = Case(When(pk=first, then=int_param("start")), default=Value(1), output_field=IntegerField())
    return Prepared(documents.values_list("pk", Substr("text", Cast(start, IntegerField()), chars)))


def read_document_texts(meeting_id: str, entries: list[DocumentInfo], offset: int, chars: int) -> list[str]:
    """Return up to `chars` characters of each of the consecutive `entries`. The first is read from `offset`."""
    if not entries:
        return []
    first, last = entries[0].pk, entries[-1].pk
    texts = dict(_prepare_texts_query(chars).fetch_rows(id=meeting_id, first=first, last=last, start=offset + 1))
    return [texts.get(entry.pk, "") for entry in entries]
