"""Each write service checks the caller's permission itself, and doesn't rely on the gateway."""

from uuid import uuid4

import pytest
from django.db import transaction

from accounts.access import Level
from audinote_common.exceptions import ServiceError
from meetings.library.exports.restore import restore_library
from meetings.library.exports.schemas import LibraryExport
from meetings.library.services.bulk_actions import delete_trashed_meetings
from meetings.library.services.documents import attach_file
from meetings.services import deletion, folders, tags
from meetings.services.meetings import (
    append_notes,
    create_draft,
    delete_document,
    organize_meeting,
    rename_meeting,
    replace_notes,
    set_meeting_private,
)
from meetings.storage import get_meeting_directory
from tests.support.library import add_meeting, build_key_access, snapshot_database


def assert_rejected(code, service, *arguments):
    with pytest.raises(ServiceError) as error, transaction.atomic():
        service(*arguments)
    assert error.value.code == code, service.__name__


def test_write_services_reject_a_lower_level(owner, meeting):
    reader, appender = (build_key_access(owner.pk, level, None) for level in (Level.READ, Level.APPEND))
    assert_rejected("insufficient_scope", append_notes, reader, meeting.pk, "Text")
    for service, *arguments in [
        (create_draft, uuid4(), None),
        (rename_meeting, meeting.pk, meeting.title, meeting.revision, "Title"),
        (organize_meeting, meeting.pk),
        (replace_notes, meeting.pk, meeting.revision, "Text"),
        (attach_file, meeting.pk, "a.txt", b"Text"),
        (delete_document, meeting.pk, "id"),
        (deletion.trash_meeting, meeting.pk),
        (deletion.restore_meeting, meeting.pk),
        (deletion.claim_deletion, meeting.pk, "token"),
        (folders.ensure_folder, ["New"]),
        (tags.update_meeting_tags, meeting, ["tag"]),
    ]:
        assert_rejected("insufficient_scope", service, appender, *arguments)
    assert not get_meeting_directory(meeting.pk).exists()


def test_owner_and_upload_services_reject_a_write_key(owner, access, meeting):
    writer = build_key_access(owner.pk, Level.WRITE, None)
    for service, *arguments in [
        (set_meeting_private, meeting.pk, True),
        (deletion.delete_meeting_as_owner, meeting.pk),
        (folders.save_folder, None, "New", None),
        (folders.delete_folder, "id"),
        (tags.create_tags, ["tag"]),
        (tags.rename_tag, "tag", None),
        (restore_library, LibraryExport()),
    ]:
        assert_rejected("forbidden", service, writer, *arguments)
    assert_rejected("forbidden", lambda: add_meeting(owner, access=writer))
    deletion.trash_meeting(access, meeting.pk)
    before = snapshot_database()
    assert [error.code for error in delete_trashed_meetings(writer, [meeting.pk]).errors] == ["forbidden"]
    assert snapshot_database() == before
