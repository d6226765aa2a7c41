"""Read people, and the speakers of a meeting with their links to people."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

from django.db.models import OuterRef, Q, QuerySet, Sum

from accounts.access import Access, ActorType
from audinote_common.db.prepared import Prepared, build_exists_filter, prepared, text_param
from audinote_common.exceptions import ServiceError
from meetings.models import Meeting
from meetings.pagination import PagePosition, bind_position_params, order_newest_first
from meetings.people.models import Appearance, Person
from meetings.text import fold
from meetings.transcripts.models import Speaker

CONTACT_FIELDS = ("id", "name", "title", "company", "email", "phone")
# These may refer to any meeting, so reading them needs whole-library scope.
FREE_TEXT_FIELDS = ("notes", "tags")


def build_person_not_found_error() -> ServiceError:
    return ServiceError("not_found", "No such person. Use an id from list_people.", "person_id")


def filter_visible_people(access: Access) -> QuerySet[Person]:
    """Return the people who appear in a visible meeting and, for whole-library scope, those not flagged `private`."""
    return _prepare_visible_people_query(access).all()


def restrict_to_non_private(access: Access) -> Access:
    """Return `access` without its view of private content. A credential's is unchanged."""
    return replace(access, actor_type=ActorType.KEY)


@prepared
def _prepare_visible_people_query(access: Access) -> QuerySet[Person]:
    people = Person.objects.filter(owner_id=access.owner_id)
    if access.is_owner:
        return people
    whole_library = access.folder_ids is None
    appearances = Appearance.objects.filter(person=OuterRef("pk"))
    meeting = Meeting.objects.visible_to(access, trashed=whole_library).filter(pk=OuterRef("meeting"))
    appears = build_exists_filter(appearances.filter(build_exists_filter(meeting)))
    return people.filter(appears | Q(private=False) if whole_library else appears)


def _list_visible_fields(access: Access) -> tuple[str, ...]:
    return (*CONTACT_FIELDS, "name_key", *(FREE_TEXT_FIELDS if access.folder_ids is None else ()))


@prepared
def _prepare_people_page_query(access: Access, word_count: int, limit: int) -> Prepared:
    name = text_param("name_key")
    people = filter_visible_people(access).filter(Q(name_key__gt=name) | Q(pk__gt=text_param("id")), name_key__gte=name)
    for word in (text_param(f"word{index}") for index in range(word_count)):
        in_details = Q(details_key__contains=word)
        people = people.filter(in_details | Q(tags_key__contains=word) if access.folder_ids is None else in_details)
    return Prepared(people.order_by("name_key", "pk").values(*_list_visible_fields(access))[:limit])


def list_people(access: Access, query: str, limit: int, after: tuple[str, str] = ("", "")) -> list[dict[str, Any]]:
    """Return people by name. Each word of `query` must be in the name, title, company, email or a tag."""
    words = {f"word{index}": word for index, word in enumerate(fold(query).split())}
    return _prepare_people_page_query(access, len(words), limit).fetch_dicts(name_key=after[0], id=after[1], **words)


@prepared
def _prepare_person_query(access: Access) -> Prepared:
    return Prepared(filter_visible_people(access).filter(pk=text_param("id")).values(*_list_visible_fields(access)))


def get_person_row(access: Access, person_id: str) -> dict[str, Any]:
    if (person := _prepare_person_query(access).fetch_first(id=person_id)) is None:
        raise build_person_not_found_error()
    return person


@prepared
def _prepare_person_meetings_query(access: Access, limit: int, has_cursor: bool) -> Prepared:
    appearances = Appearance.objects.filter(person_id=text_param("person"))
    meetings = Meeting.objects.visible_to(access).filter(pk__in=appearances.values("meeting"))
    # A subquery, because a join would aggregate all of the person's meetings for each page.
    talk_time = appearances.filter(meeting=OuterRef("pk")).values("meeting").annotate(total=Sum("speaker__talk_ms"))
    ordered = order_newest_first(meetings, has_cursor)
    return Prepared(ordered.values("id", "title", "recorded_at", talk_ms=talk_time.values("total"))[:limit])


def list_person_meetings(
    access: Access, person_id: str, limit: int, after: PagePosition | None = None
) -> list[dict[str, Any]]:
    query = _prepare_person_meetings_query(access, limit, bool(after))
    return query.fetch_dicts(person=person_id, **bind_position_params(after))


@dataclass
class SpeakerGroup:
    """The labels in a meeting that share a name, which are displayed as one speaker."""

    name: str
    person_id: str | None = None
    talk_ms: int = 0
    labels: list[str] = field(default_factory=list)


class LabelRow(NamedTuple):
    """A `Speaker` row and the id of its linked person."""

    pk: int
    label: str
    name: str
    name_key: str
    talk_ms: int
    person_id: str | None


@prepared
def _prepare_label_rows_query() -> Prepared:
    speakers = Speaker.objects.filter(meeting_id=text_param("id")).order_by("pk")
    return Prepared(speakers.values_list(*LabelRow._fields[:-1], "appearance__person_id"))


def list_label_rows(meeting_id: str) -> list[LabelRow]:
    return list(map(LabelRow._make, _prepare_label_rows_query().fetch_rows(id=meeting_id)))


def list_speaker_groups(meeting_id: str) -> list[SpeakerGroup]:
    """Return the speakers in order of first turn. The caller has checked the meeting's visibility."""
    return group_label_rows(list_label_rows(meeting_id))


def group_label_rows(rows: list[LabelRow]) -> list[SpeakerGroup]:
    groups: dict[str, SpeakerGroup] = {}
    for _, label, name, name_key, talk_ms, person_id in rows:
        group = groups.setdefault(name_key or label, SpeakerGroup(name))
        group.labels.append(label)
        group.talk_ms += talk_ms
        group.person_id = group.person_id or person_id
    return list(groups.values())
