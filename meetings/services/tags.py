"""Creating, assigning and renaming tags."""

from collections.abc import Collection
from typing import Any

from django.db import transaction
from django.db.models import Q
from django.utils.translation import gettext

from accounts.access import Access, Level
from audinote_common.db.bulk import insert_instances
from audinote_common.db.prepared import Prepared, prepared, text_param
from audinote_common.exceptions import ServiceError
from meetings.constants import MAX_TAG_CHARS, MAX_TAGS_PER_MEETING
from meetings.models import Meeting, Tag
from meetings.selectors.tags import filter_visible_tags, list_meeting_tags
from meetings.services.changes import lock_library, record_change
from meetings.text import fold, normalize_line


def _index_names_by_key(names: Collection[str], field: str) -> dict[str, str]:
    """Validate `names`, the value of the argument `field`, and map each key to its first spelling."""
    normalized = [normalize_line(name) for name in names]
    if not all(0 < len(name) <= MAX_TAG_CHARS for name in normalized):
        raise ServiceError("invalid_arguments", gettext("A tag has 1 to %d characters.") % MAX_TAG_CHARS, field)
    return {fold(name): name for name in reversed(normalized)}


@prepared
def _prepare_spelling_query(access: Access) -> Prepared:
    return Prepared(filter_visible_tags(access).filter(key=text_param("key")).values_list("name")[:1])


def update_meeting_tags(access: Access, meeting: Meeting, add: Collection[str], remove: Collection[str] = ()) -> bool:
    """Return whether the locked `meeting`'s tags changed. A tag that is already in use keeps its spelling."""
    access.require_level(Level.WRITE)
    added, removed = _index_names_by_key(add, "add_tags"), _index_names_by_key(remove, "remove_tags")
    if added.keys() & removed.keys():
        raise ServiceError("invalid_arguments", "A tag can't be in both add_tags and remove_tags.", "remove_tags")
    current_keys = set(map(fold, list_meeting_tags(meeting.pk)))
    if len((current_keys | added.keys()) - removed.keys()) > MAX_TAGS_PER_MEETING:
        message = gettext("A meeting has at most %d tags.") % MAX_TAGS_PER_MEETING
        raise ServiceError("invalid_arguments", message, "add_tags")
    if removed:
        meeting.tags.filter(key__in=removed).delete()
    if new_keys := added.keys() - current_keys:
        added |= {key: name for key in new_keys for name in _prepare_spelling_query(access).fetch_column(key=key)}
        rows = (Tag(owner_id=meeting.owner_id, meeting=meeting, key=key, name=added[key]) for key in new_keys)
        insert_instances(*rows)
    return bool(new_keys or removed.keys() & current_keys)


@transaction.atomic(savepoint=False)
def create_tags(access: Access, names: Collection[str], *, private: bool = False) -> None:
    """Create standalone tags. A tag that a private meeting uses is flagged private, regardless of `private`."""
    access.require_owner()
    lock_library(access, Level.WRITE)
    for key, name in _index_names_by_key(names, "name").items():
        tags = Tag.objects.filter(owner_id=access.owner_id, key=key)
        tags.get_or_create(owner_id=access.owner_id, meeting=None, key=key, defaults={"name": name})
        if private or tags.filter(meeting__private=True).exists():
            tags.filter(meeting=None).update(private=True)


@transaction.atomic
def rename_tag(access: Access, name: str, new_name: str | None) -> None:
    """Rename the tag on every meeting. An existing `new_name` merges the two tags, and None deletes the tag."""
    access.require_owner()
    lock_library(access, Level.WRITE)
    tags = Tag.objects.filter(owner_id=access.owner_id)
    old_rows = tags.filter(key=fold(name))
    tagged = Meeting.objects.visible_to(access, trashed=True).filter(pk__in=old_rows.values("meeting"))
    meetings = list(tagged.select_for_update(no_key=True))
    private = old_rows.filter(Q(private=True) | Q(meeting__private=True)).exists()
    old_rows.delete()
    if new_name is not None:
        ((key, new_name),) = _index_names_by_key([new_name], "name").items()
        tags.filter(key=key).update(name=new_name)
        create_tags(access, [new_name], private=private)
        rows = (Tag(owner_id=access.owner_id, meeting=meeting, key=key, name=new_name) for meeting in meetings)
        Tag.objects.bulk_create(rows, ignore_conflicts=True)
    for meeting in meetings:
        record_change(meeting, revise=False)


def flag_private_tags(meeting: Meeting, **kwargs: Any) -> None:
    """Receive `private_meeting_saved`."""
    tags = Tag.objects.filter(owner_id=meeting.owner_id, meeting=None, private=False)
    tags.filter(key__in=meeting.tags.values("key")).update(private=True)
