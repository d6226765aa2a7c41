"""Tools for a meeting's speakers and the member's contacts."""

from collections.abc import Mapping
from operator import itemgetter
from typing import Annotated, Any, NotRequired, TypedDict, cast

from pydantic import Field

from accounts.access import Access, Level
from mcp_gateway import schemas
from mcp_gateway.pagination import PageInfo, fit_page, paginate_rows
from mcp_gateway.registry import register_tool
from mcp_gateway.schemas import Id, ToolArguments, add_trash_flag, format_local_datetime
from meetings.pagination import CursorCodec
from meetings.people import selectors as people_selectors
from meetings.people import services as people_services
from meetings.people.selectors import SpeakerGroup, get_person_row, list_person_meetings, list_speaker_groups
from meetings.people.services import PersonFields
from meetings.selectors.meetings import build_meeting_url, read_meeting

PAGE_SIZE = 50


class SpeakerRow(TypedDict):
    label: str
    name: str | None
    person_id: str | None
    talk_ms: int
    # Other labels that were given the same name.
    also_labelled: NotRequired[list[str]]


def serialize_speaker(speaker: SpeakerGroup) -> SpeakerRow:
    label, *other_labels = speaker.labels
    row = SpeakerRow(label=label, name=speaker.name or None, person_id=speaker.person_id, talk_ms=speaker.talk_ms)
    return {**row, "also_labelled": other_labels} if other_labels else row


class SpeakerList(schemas.TrashFlag, PageInfo):
    speakers: list[SpeakerRow]


@register_tool(title="Get speakers", returns_content=True)
def get_speakers(access: Access, args: schemas.MeetingCursorArguments) -> SpeakerList:
    """Who spoke in a meeting, for how long, and which person each is."""
    meeting = read_meeting(access, args.meeting_id)
    rows = [serialize_speaker(speaker) for speaker in list_speaker_groups(meeting["id"])]
    cursors = CursorCodec(access, "get_speakers", meeting["id"])

    def build_result(items: list[SpeakerRow], page: PageInfo) -> SpeakerList:
        return add_trash_flag(cast(SpeakerList, {"speakers": items, **page}), meeting)

    return paginate_rows(build_result, rows, itemgetter("label"), cursors, args.cursor)


class SetSpeakerNameArguments(schemas.MeetingArguments):
    speaker_label: Id
    name: schemas.Title | None = None
    person_id: Id | None = None


class SetSpeakerNameResult(TypedDict):
    speaker: SpeakerRow


@register_tool(title="Name a speaker", level=Level.APPEND, idempotent=True)
def set_speaker_name(access: Access, args: SetSpeakerNameArguments) -> SetSpeakerNameResult:
    """Name a label from get_speakers, and link the one person of that name, or `person_id`. Changing an
    existing name or link needs write access."""
    speaker = people_services.set_speaker_name(access, args.meeting_id, args.speaker_label, args.name, args.person_id)
    return SetSpeakerNameResult(speaker=serialize_speaker(speaker))


class PersonRow(TypedDict):
    id: str
    name: str
    title: str | None
    company: str | None
    email: str | None
    phone: str | None
    notes: str | None
    tags: list[str]


def _serialize_person(person: Mapping[str, Any]) -> PersonRow:
    return PersonRow(
        id=person["id"],
        name=person["name"],
        title=person["title"] or None,
        company=person["company"] or None,
        email=person["email"] or None,
        phone=person["phone"] or None,
        notes=person.get("notes") or None,
        tags=person.get("tags", []),
    )


class ListPeopleArguments(ToolArguments):
    query: Annotated[str, Field(max_length=200)] | None = None
    # Longer than other cursors, because it contains a person's name.
    cursor: Annotated[str, Field(max_length=4000)] | None = None


class PersonList(TypedDict):
    people: list[PersonRow]
    next_cursor: str | None


@register_tool(title="List people", returns_content=True)
def list_people(access: Access, args: ListPeopleArguments) -> PersonList:
    """The member's contacts; `query` matches name, title, company, email and tags. For a speaker who is not a
    contact, use list_meetings or search_meetings."""
    cursors = CursorCodec(access, "list_people", args.query or "")
    name_key, person_id = cursors.decode(args.cursor) if args.cursor else ("", "")
    people = people_selectors.list_people(access, args.query or "", PAGE_SIZE + 1, (name_key, person_id))
    rows = [_serialize_person(person) for person in people]

    def build_page(count: int) -> PersonList:
        last = people[count - 1] if count < len(people) else None
        return {"people": rows[:count], "next_cursor": cursors.encode(last["name_key"], last["id"]) if last else None}

    return fit_page(build_page, min(PAGE_SIZE, len(rows)))


class GetPersonArguments(ToolArguments):
    person_id: Id
    cursor: schemas.Cursor | None = None


class PersonMeeting(TypedDict):
    id: str
    title: str
    url: str
    recorded_at: str
    talk_ms: int


class PersonProfile(TypedDict):
    person: PersonRow
    meetings: list[PersonMeeting]
    next_cursor: str | None


@register_tool(title="Get a person", returns_content=True, get_meeting_ids=schemas.list_result_meeting_ids)
def get_person(access: Access, args: GetPersonArguments) -> PersonProfile:
    """A contact, and the meetings they spoke in, newest first. For what they said, give their name as
    `speaker` to search_meetings."""
    person = get_person_row(access, args.person_id)
    cursors = CursorCodec(access, "get_person", person["id"])
    meetings = list_person_meetings(access, person["id"], PAGE_SIZE + 1, cursors.decode_position(args.cursor))
    rows = [
        PersonMeeting(
            id=meeting["id"],
            title=meeting["title"],
            url=build_meeting_url(meeting["id"]),
            recorded_at=format_local_datetime(meeting["recorded_at"], access.zone),
            talk_ms=meeting["talk_ms"],
        )
        for meeting in meetings
    ]

    def build_page(count: int) -> PersonProfile:
        next_cursor = cursors.encode_next_page(meetings, count)
        return PersonProfile(person=_serialize_person(person), meetings=rows[:count], next_cursor=next_cursor)

    return fit_page(build_page, min(PAGE_SIZE, len(rows)))


class PersonArguments(ToolArguments, PersonFields):
    pass


class ImportPeopleArguments(ToolArguments):
    people: Annotated[list[PersonArguments], Field(min_length=1, max_length=200)]


class ImportedPerson(TypedDict):
    id: str | None
    name: str
    outcome: str
    kept: NotRequired[list[str]]


class ImportPeopleResult(TypedDict):
    people: list[ImportedPerson]


@register_tool(title="Import people", level=Level.APPEND, idempotent=True)
def import_people(access: Access, args: ImportPeopleArguments) -> ImportPeopleResult:
    """Add contacts, or fill them in, matched by email and then name. Only write access overwrites a field;
    `kept` lists those left alone. For `ambiguous`, give an email."""
    rows: list[ImportedPerson] = []
    for person_id, name, outcome, kept_fields in people_services.import_people(access, args.people):
        row = ImportedPerson(id=person_id, name=name, outcome=outcome)
        rows.append({**row, "kept": kept_fields} if kept_fields else row)
    return ImportPeopleResult(people=rows)
