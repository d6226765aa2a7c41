"""Backups of an install that uses SQLite."""

import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

from django.conf import settings
from django.db import connection

from accounts.models import Member
from audinote_common.exceptions import ServiceError
from audinote_site.environment import SQLITE_FILE
from meetings.recordings.models import Recording
from meetings.storage import get_document_path

# A meeting that is being deleted loses its files before its rows.
_MEDIA_QUERY = """
    SELECT meeting_id, document_id FROM (
        SELECT meeting_id, NULL AS document_id FROM recordings_recording
        UNION ALL SELECT meeting_id, public_id FROM meetings_document WHERE has_file
    ) JOIN meetings_meeting meeting ON meeting.id = meeting_id WHERE meeting.status != 'deleting'
"""


def _snapshot_database(path: Path) -> set[Path]:
    """Copy the database to `path`, and return the media files that the copy refers to."""
    # A new file, so that it keeps no page of an earlier snapshot.
    path.unlink(missing_ok=True)
    with closing(sqlite3.connect(path)) as snapshot:
        connection.connection.backup(snapshot)
        return {
            get_document_path(meeting_id, document_id) if document_id else Recording(meeting_id=meeting_id).path
            for meeting_id, document_id in snapshot.execute(_MEDIA_QUERY)
        }


def _copy_file(source: Path, destination: Path) -> bool:
    """Return False if `source` can't be opened. An error at `destination` is raised."""
    try:
        content = source.open("rb")
    except OSError:
        return False
    destination.parent.mkdir(exist_ok=True)
    with content, destination.open("wb") as output:
        shutil.copyfileobj(content, output)
    return True


def _copy_data(database: Path, media_directory: Path) -> set[Path]:
    """Copy the database and exactly the media files that it refers to. Return those that are missing."""
    copied: set[Path] = set()
    missing: set[Path] = set()
    while True:
        expected = _snapshot_database(database)
        pending = expected - copied - missing
        copied |= {
            path for path in pending if _copy_file(path, media_directory / path.relative_to(settings.AUDINOTE_MEDIA))
        }
        if pending <= copied:
            break
        # These may have been deleted since the snapshot. If so, the next snapshot doesn't refer to them.
        missing |= pending - copied
    for path in copied - expected:
        (media_directory / path.relative_to(settings.AUDINOTE_MEDIA)).unlink()
    return missing & expected


def create_backup(target: Path) -> list[Path]:
    """Make `target` a data directory, and return the media files that are missing. Safe while the server runs."""
    if connection.vendor != "sqlite":
        raise ServiceError("invalid_arguments", "Back up PostgreSQL with pg_dump, and copy the media and secret key.")
    if not Member.objects.exists():
        message = f"{settings.AUDINOTE_HOME} has no members, so nothing was backed up. Check AUDINOTE_HOME."
        raise ServiceError("not_found", message)
    if target.exists():
        raise ServiceError("conflict", f"{target} exists. Name a new directory.")
    # Renamed when complete, so that an interrupted backup is never mistaken for one.
    partial = target.with_name(f"{target.name}.partial")
    database = partial / SQLITE_FILE
    if any(not path.name.startswith((database.name, "media", "secret.key")) for path in partial.glob("*")):
        message = f"{partial} exists and is not an interrupted backup. Move it, or name another DIR."
        raise ServiceError("conflict", message)
    shutil.rmtree(partial, ignore_errors=True)
    (partial / "media").mkdir(parents=True)
    (partial / "secret.key").write_text(settings.SECRET_KEY)
    missing = _copy_data(database, partial / "media")
    partial.rename(target)
    return sorted(missing)
