"""Create, update and delete people, name speakers, and link speakers to people.

A name matches only visible people and meetings. In a meeting that is not private it never matches a hidden person,
even for the owner: the link would reveal that person, so it takes an explicit `person_id`.
"""

from collections import Counter
from collections.abc import Collection, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple

from django.db import transaction
from django.db.models import Exists, F, OuterRef, Q, QuerySet
from django.utils.translation import gettext
from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

from accounts.access import Access, Level
from audinote_common.db.bulk import insert_instances, update_instance, update_rows
from audinote_common.db.prepared import Prepared, bind_id_params, build_id_params, prepared, text_param
from audinote_common.exceptions import ServiceError
from meetings.constants import MAX_TAG_CHARS
from meetings.models import Meeting
from meetings.people import selectors
from meetings.people.models import Appearance, Person
from meetings.people.selectors import LabelRow, SpeakerGroup, filter_visible_people
from meetings.services import purge
from meetings.services.changes import lock_library, lock_meeting, record_related_change, require_revision
from meetings.text import fold, normalize_if_string, normalize_line
from meetings.transcripts.constants import MAX_NAME_CHARS
from meetings.transcripts.content import parse_speaker_name
from meetings.transcripts.models import Speaker
from meetings.transcripts.services import record_transcript_change

MAX_PERSON_TAGS = 50
MAX_PERSON_NOTES_CHARS = 5_000
_KEY_FIELDS = ("name_key", "email_key", "details_key", "tags_key")
_SINGLE_LINE = BeforeValidator(normalize_if_string)
_Tag = Annotated[str, Field(max_length=MAX_TAG_CHARS), _SINGLE_LINE]


class PersonFields(BaseModel):
    """A person's validated fields, shared by tools, forms and exports."""

    model_config = ConfigDict(extra="forbid")

    name: Annotated[str, Field(min_length=1, max_length=MAX_NAME_CHARS), _SINGLE_LINE]
    title: Annotated[str, Field(max_length=MAX_NAME_CHARS), _SINGLE_LINE] | None = None
    company: Annotated[str, Field(max_length=MAX_NAME_CHARS), _SINGLE_LINE] | None = None
    email: Annotated[str, Field(max_length=254, pattern=r"^$|^[^@ ]+@[^@ ]+$"), _SINGLE_LINE] | None = None
    phone: Annotated[str, Field(max_length=50), _SINGLE_LINE] | None = None
    notes: Annotated[str, Field(max_length=MAX_PERSON_NOTES_CHARS)] | None = None
    tags: Annotated[list[_Tag], Field(max_length=MAX_PERSON_TAGS)] | None = None

    def to_model_values(self) -> dict[str, Any]:
        values = {name: getattr(self, name) or "" for name in PersonFields.model_fields}
        return values | {"notes": values["notes"].replace("\x00", "").strip(), "tags": _merge_tags([], self.tags or [])}


class PersonImportResult(NamedTuple):
    person_id: str | None
    name: str
    outcome: Literal["created", "updated", "unchanged", "ambiguous"]
    # The names of the fields that differed but were not overwritten.
    kept: list[str]


def _merge_tags(tags: list[str], new_tags: list[str]) -> list[str]:
    by_key: dict[str, str] = {}
    for tag in filter(None, [*tags, *new_tags]):
        by_key.setdefault(fold(tag), tag)
    return list(by_key.values())


def set_person_fields(person: Person, values: Mapping[str, Any]) -> Person:
    """Assign `values` to `person` and recompute its search keys, without saving."""
    vars(person).update(values)
    person.name_key, person.email_key = fold(person.name), fold(person.email)
    person.details_key = fold(" ".join((person.name, person.title, person.company, person.email)))
    person.tags_key = fold(" ".join(person.tags))
    return person


def _match_people(people: list[Person], values: Mapping[str, Any]) -> list[Person]:
    """Return the `people` that `values` may describe: by email, else by name unless the emails differ."""
    name, email = fold(values["name"]), fold(values["email"])
    if email and (same_email := [person for person in people if person.email_key == email]):
        return same_email
    return [person for person in people if person.name_key == name and not (email and person.email_key)]


def _diff_person(person: Person, values: dict[str, Any], can_overwrite: bool) -> tuple[dict[str, Any], list[str]]:
    """Return the field values to change, and the names of the differing fields that stay unchanged."""
    changes, skipped = {}, []
    if (tags := _merge_tags(person.tags, values.pop("tags"))) != person.tags:
        if len(tags) <= MAX_PERSON_TAGS:
            changes["tags"] = tags
        else:
            skipped.append("tags")
    for name, value in values.items():
        old_value = getattr(person, name)
        if not value or value == old_value or (name in ("name", "email") and fold(value) == fold(old_value)):
            continue
        if can_overwrite or not old_value:
            changes[name] = value
        else:
            skipped.append(name)
    return changes, skipped


def _rename_linked_speakers(access: Access, person: Person, old_key: str) -> None:
    """Give the name of `person` to their linked speakers whose folded name is `old_key`."""
    appearances = person.appearances.filter(speaker__name_key=old_key)
    meetings = Meeting.objects.visible_to(access, trashed=True).filter(pk__in=appearances.values("meeting"))
    for meeting in meetings.select_for_update(no_key=True):
        rename_speaker(meeting, list(appearances.filter(meeting=meeting).values_list("pk", flat=True)), person.name)


@prepared
def _prepare_people_by_key_query(access: Access, count: int) -> Prepared:
    keys = build_id_params(count)
    return Prepared(filter_visible_people(access).filter(Q(name_key__in=keys) | Q(email_key__in=keys)))


@transaction.atomic(savepoint=False)
def import_people(access: Access, entries: Sequence[PersonFields]) -> list[PersonImportResult]:
    """Create or update a person for each of `entries`. Overwriting a non-empty field needs write level."""
    if access.folder_ids is not None:
        raise ServiceError("forbidden", "Importing people needs a credential with access to all meetings.")
    lock_library(access, Level.APPEND)
    records = [entry.to_model_values() for entry in entries]
    keys = {fold(values[name]) for values in records for name in ("name", "email")} - {""}
    people: list[Person] = _prepare_people_by_key_query(access, len(keys)).fetch_instances(**bind_id_params(keys))
    old_name_keys = {person.pk: person.name_key for person in people}
    changed: dict[str, Person] = {}
    results = []
    for values in records:
        match _match_people(people, values):
            case []:
                people.append(person := set_person_fields(Person(owner_id=access.owner_id), values))
                changed[person.pk] = person
                results.append(PersonImportResult(person.pk, person.name, "created", []))
            case [person]:
                changes, kept = _diff_person(person, values, access.level >= Level.WRITE)
                if changes:
                    changed[person.pk] = set_person_fields(person, changes)
                results.append(PersonImportResult(person.pk, person.name, "updated" if changes else "unchanged", kept))
            case _:
                results.append(PersonImportResult(None, values["name"], "ambiguous", []))
    insert_instances(*(person for pk, person in changed.items() if pk not in old_name_keys))
    for person in [person for pk, person in changed.items() if pk in old_name_keys]:
        update_instance(person, *PersonFields.model_fields, *_KEY_FIELDS)
        if person.name_key != old_name_keys[person.pk]:
            _rename_linked_speakers(access, person, old_name_keys[person.pk])
    if new_name_keys := {person.name_key for pk, person in changed.items() if person.name_key != old_name_keys.get(pk)}:
        link_new_people(access, new_name_keys)
    return results


def _lock_person(access: Access, person_id: str | None) -> Person:
    """Require the owner and lock the library. Return the person, or an unsaved one if `person_id` is None."""
    access.require_owner()
    lock_library(access, Level.WRITE)
    if person_id is None:
        return Person(owner_id=access.owner_id)
    if (person := filter_visible_people(access).filter(pk=person_id).first()) is None:
        raise selectors.build_person_not_found_error()
    return person


@transaction.atomic
def save_person(access: Access, person_id: str | None, details: PersonFields) -> Person:
    """Replace every field of the person `person_id`, or create a person if it is None."""
    person = _lock_person(access, person_id)
    old_name, old_key = person.name, person.name_key
    set_person_fields(person, details.to_model_values()).save()
    if person.name != old_name:
        _rename_linked_speakers(access, person, old_key)
        link_new_people(access, [person.name_key])
    return person


@transaction.atomic
def delete_person(access: Access, person_id: str) -> None:
    """Delete the person and their appearances. `Speaker.name` is unchanged."""
    person = _lock_person(access, person_id)
    record_related_change(appearances__person=person)
    person.delete()
    purge.schedule_scrub()


def _match_names(access: Access, name_keys: Collection[str], *, in_private_meeting: bool) -> dict[str, str]:
    """Map each of `name_keys` that matches exactly one person to that person's id."""
    people = filter_visible_people(access if in_private_meeting else selectors.restrict_to_non_private(access))
    matches = list(people.filter(name_key__in=name_keys).values_list("name_key", "pk"))
    match_counts = Counter(key for key, _ in matches)
    return {key: pk for key, pk in matches if match_counts[key] == 1}


def _prepare_unlinked_query(speakers: QuerySet[Speaker]) -> Prepared:
    speakers = speakers.filter(appearance=None).exclude(name_key="")
    return Prepared(speakers.values_list("pk", "meeting_id", "name_key", "meeting__private"))


@prepared
def _prepare_unlinked_by_meeting_query() -> Prepared:
    return _prepare_unlinked_query(Speaker.objects.filter(meeting_id=text_param("id")))


@prepared
def _prepare_unlinked_by_name_query(access: Access) -> Prepared:
    visible = Meeting.objects.visible_to(access, trashed=True).filter(pk=OuterRef("meeting"))
    return _prepare_unlinked_query(Speaker.objects.filter(Exists(visible), name_key=text_param("key")))


def _link_speakers(access: Access, unlinked: list[tuple[int, str, str, bool]]) -> list[Appearance]:
    """Link each `_prepare_unlinked_query` row to the only person with its name, and return the new links."""
    links: list[Appearance] = []
    if not unlinked:
        return links
    # Private meetings come last: they flag their people as private, and flagged people match no other meeting.
    for in_private_meeting in (False, True):
        speakers = [(pk, meeting_id, key) for pk, meeting_id, key, private in unlinked if private == in_private_meeting]
        person_ids = _match_names(access, {key for _, _, key in speakers}, in_private_meeting=in_private_meeting)
        links += [
            Appearance(speaker_id=pk, meeting_id=meeting_id, person_id=person_ids[key])
            for pk, meeting_id, key in speakers
            if key in person_ids
        ]
        if in_private_meeting and person_ids:
            Person.objects.filter(pk__in=person_ids.values()).update(private=True)
    return Appearance.objects.bulk_create(links, ignore_conflicts=True)


def flag_private_people(meeting: Meeting, **kwargs: Any) -> None:
    """Handle `private_meeting_saved` by flagging the people linked to `meeting`."""
    Person.objects.filter(pk__in=meeting.appearances.values("person"), private=False).update(private=True)


def link_new_speakers(access: Access, meeting_id: str, **kwargs: object) -> None:
    """Handle `speakers_created` by linking the meeting's named speakers to people."""
    _link_speakers(access, _prepare_unlinked_by_meeting_query().fetch_rows(id=meeting_id))


def link_new_people(access: Access, name_keys: Collection[str]) -> None:
    """Link the unlinked speakers with `name_keys` to people. The caller holds the library's lock."""
    query = _prepare_unlinked_by_name_query(access)
    if links := _link_speakers(access, [row for key in set(name_keys) for row in query.fetch_rows(key=key)]):
        Meeting.objects.filter(pk__in={link.meeting_id for link in links}).update(revision=F("revision") + 1)


def rename_speaker(meeting: Meeting, speaker_ids: Collection[int], name: str) -> None:
    """Set the name of `speaker_ids` in a locked `meeting`, and record the change."""
    update_rows(Speaker, ("name", "name_key"), ((name, fold(name), pk) for pk in speaker_ids))
    meeting.speaker_count = len(selectors.list_speaker_groups(meeting.pk))
    record_transcript_change(meeting, "speaker_count")


def _get_label_row(rows: list[LabelRow], label: str) -> LabelRow:
    """Return the only row with `label` or, failing that, with `label` as its case-insensitive label or name."""
    for is_match in (lambda row: row.label == label, lambda row: fold(label) in (fold(row.label), row.name_key)):
        if len(matches := list(filter(is_match, rows))) == 1:
            return matches[0]
    raise ServiceError("not_found", "No such speaker. Use a label from get_speakers.", "speaker_label")


@transaction.atomic(savepoint=False)
def set_speaker_name(
    access: Access,
    meeting_id: str,
    label: str,
    name: str | None,
    person_id: str | None = None,
    expected_revision: int | None = None,
) -> SpeakerGroup:
    """Name and link the speaker `label`. `name` defaults to the person's, and "" removes the name and the link."""
    meeting = lock_meeting(access, meeting_id, Level.APPEND)
    require_revision(meeting, expected_revision)
    rows = selectors.list_label_rows(meeting.pk)
    speaker = _get_label_row(rows, label)
    linked_id, requested_id = speaker.person_id, person_id
    if person_id:
        person = selectors.get_person_row(access, person_id)
        name = name or person["name"]
    if name is None:
        raise ServiceError("invalid_arguments", "Give a name or a person_id.", "name")
    name = normalize_line(name)
    if len(name) > MAX_NAME_CHARS or name != parse_speaker_name(name):
        message = gettext("Give a real name, of at most %d characters.") % MAX_NAME_CHARS
        raise ServiceError("invalid_arguments", message, "name")
    if not person_id and linked_id and fold(name) == speaker.name_key:
        person_id = linked_id
    elif not person_id:
        person_id = _match_names(access, [fold(name)], in_private_meeting=meeting.private).get(fold(name))
    # Labels that share a name are displayed as one speaker, so a label that joins a group adopts its name and link.
    for group in selectors.group_label_rows(rows):
        if name and fold(group.name) == fold(name) and speaker.label not in group.labels:
            if requested_id and group.person_id not in (None, requested_id):
                message = "Another speaker with this name is linked to a different person_id. Use another name."
                raise ServiceError("conflict", message, "name")
            name, person_id = group.name, group.person_id or person_id
    overwrites = speaker.name not in ("", name) or linked_id not in (None, person_id)
    if overwrites and access.level < Level.WRITE:
        raise ServiceError("forbidden", "This speaker has a name already. Changing it needs read and write access.")
    if person_id != linked_id:
        Appearance.objects.filter(pk=speaker.pk).delete()
        if person_id:
            insert_instances(Appearance(speaker_id=speaker.pk, meeting=meeting, person_id=person_id))
    if (name, person_id) != (speaker.name, linked_id):
        rename_speaker(meeting, [speaker.pk], name)
    return next(group for group in selectors.list_speaker_groups(meeting.pk) if speaker.label in group.labels)
