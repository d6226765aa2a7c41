"""A meeting's files on disk."""

import os
import shutil
from contextlib import suppress
from pathlib import Path
from typing import IO

from django.conf import settings

from meetings.models import Meeting


def get_meeting_directory(meeting_id: str) -> Path:
    """Return the directory that is deleted with the meeting, orphaned files included."""
    return Path(settings.AUDINOTE_MEDIA, meeting_id)


def get_document_path(meeting_id: str, document_id: str) -> Path:
    return get_meeting_directory(meeting_id) / f"document-{document_id}"


def save_file(path: Path, content: IO[bytes]) -> None:
    """Write and fsync `path`. Call this before committing a row that refers to the file."""
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("wb") as file:
        shutil.copyfileobj(content, file)
        file.flush()
        os.fsync(file.fileno())


def delete_meeting_files(meeting: Meeting, **kwargs: object) -> None:
    """Receive `meeting_purge_started`."""
    with suppress(FileNotFoundError):
        shutil.rmtree(get_meeting_directory(meeting.pk))
