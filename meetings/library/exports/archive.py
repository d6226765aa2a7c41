"""A library export's files: Markdown for reading, and the JSON, recordings and documents that an import restores."""

import os
from collections.abc import Generator, Iterator
from datetime import datetime
from io import BytesIO, IOBase
from pathlib import Path, PurePosixPath
from typing import IO, Any, cast
from zipfile import ZipFile, ZipInfo

from pydantic_core import to_json

from accounts.access import Access
from audinote_common.exceptions import ServiceError
from audinote_common.http import CHUNK_BYTES
from meetings.library.exports.schemas import MANIFEST_FILE, Manifest
from meetings.library.exports.serializers import export_meeting_text, serialize_library, serialize_meeting
from meetings.models import Document, Meeting
from meetings.recordings.models import Recording
from meetings.recordings.selectors import find_recording
from meetings.selectors.folders import FolderTree
from meetings.selectors.meetings import list_documents
from meetings.storage import get_document_path
from meetings.text import sanitize_file_name

LIBRARY_FILE = "audinote-library.json"
MEETINGS_DIRECTORY = "meetings"
MARKDOWN_DIRECTORY = "markdown"
# One subdirectory per meeting, named like its JSON file, with `recording.EXT` and `N NAME` for the Nth document.
FILES_DIRECTORY = "files"
RECORDING_STEM = "recording"


def _iterate_stored_files(meeting_id: str, data: dict[str, Any]) -> Iterator[tuple[str, Path]]:
    if recording := find_recording(meeting_id):
        yield f"{RECORDING_STEM}.{recording.extension}", recording.path
    for number, (entry, exported) in enumerate(zip(list_documents(meeting_id), data["documents"], strict=False), 1):
        if entry.has_file and entry.name == exported["name"]:
            yield f"{number} {sanitize_file_name(entry.name)}", get_document_path(meeting_id, entry.id)


def list_missing_files(access: Access) -> list[tuple[str, str]]:
    """Return the meeting title and the file name of each recording and document that can't be read from disk."""
    meetings = Meeting.objects.visible_to(access, trashed=True)
    recordings = Recording.objects.filter(meeting__in=meetings).select_related("meeting")
    documents = Document.objects.filter(meeting__in=meetings, has_file=True)
    files = [(row.meeting.title, f"{RECORDING_STEM}.{row.extension}", row.path) for row in recordings]
    for title, name, meeting_id, document_id in documents.values_list("meeting__title", "name", "meeting", "public_id"):
        files.append((title, name, get_document_path(meeting_id, document_id)))
    return sorted((title, name) for title, name, path in files if not os.access(path, os.R_OK))


def _is_referenced(access: Access, meeting_id: str, path: Path) -> bool:
    """Return False if the file at `path`, or its meeting, has been deleted."""
    paths = [get_document_path(meeting_id, entry.id) for entry in list_documents(meeting_id)]
    if recording := find_recording(meeting_id):
        paths.append(recording.path)
    return path in paths and Meeting.objects.visible_to(access, trashed=True).filter(pk=meeting_id).exists()


def iterate_export_files(access: Access, manifest: Manifest | None = None) -> Iterator[tuple[PurePosixPath, IO[bytes]]]:
    """Yield each file's path and content, which is open until the next iteration, and fill in `manifest`."""
    access.require_owner()
    manifest = manifest or Manifest()
    library_json = to_json({"format": "audinote-library"} | dict(serialize_library(access)))
    yield PurePosixPath(LIBRARY_FILE), BytesIO(library_json)
    folders = FolderTree.load_visible(access)
    meetings = Meeting.objects.visible_to(access, trashed=True).order_by("recorded_at", "pk")
    for pk, title, recorded_at in list(meetings.values_list("pk", "title", "recorded_at")):
        try:
            data, markdown = serialize_meeting(access, pk, folders), export_meeting_text(access, pk, "md")
        except ServiceError:
            continue  # Deleted since the export began.
        stem = f"{recorded_at.astimezone(access.zone):%Y-%m-%d} {sanitize_file_name(title)} ({pk})"
        json_path = PurePosixPath(MEETINGS_DIRECTORY, f"{stem}.json")
        manifest.files[str(json_path)] = None
        yield json_path, BytesIO(to_json(data))
        markdown_path = PurePosixPath(MARKDOWN_DIRECTORY, *map(sanitize_file_name, data["folder"]), f"{stem}.md")
        yield markdown_path, BytesIO(markdown.encode())
        for name, path in list(_iterate_stored_files(pk, data)):
            export_path = PurePosixPath(FILES_DIRECTORY, stem, name)
            try:
                file = path.open("rb")
            except OSError:
                if _is_referenced(access, pk, path):
                    manifest.missing_files.append(str(export_path))
                continue
            with file:
                manifest.files[str(export_path)] = os.fstat(file.fileno()).st_size
                yield export_path, file
    yield PurePosixPath(MANIFEST_FILE), BytesIO(to_json(manifest))


class _ChunkBuffer(IOBase):
    """An unseekable output stream, which makes `ZipFile` write each byte once and in order."""

    def __init__(self) -> None:
        self._chunks: list[bytes] = []

    def write(self, chunk: bytes) -> int:
        self._chunks.append(chunk)
        return len(chunk)

    def drain(self) -> bytes:
        chunks, self._chunks = self._chunks, []
        return b"".join(chunks)


def stream_export_zip(access: Access) -> Generator[bytes]:
    """Yield the export as the chunks of a zip archive.

    Entries are uncompressed, so an export of any size stays within the import's limit on decompressed bytes.
    """
    buffer, now = _ChunkBuffer(), datetime.now(access.zone).timetuple()[:6]
    with ZipFile(cast(IO[bytes], buffer), "w") as archive:
        for name, file in iterate_export_files(access):
            entry = ZipInfo(str(name), now)
            # With the size known in advance, ZipFile uses a ZIP64 header only where it is required.
            entry.file_size = file.seek(0, os.SEEK_END)
            file.seek(0)
            with archive.open(entry, "w") as entry_file:
                while chunk := file.read(CHUNK_BYTES):
                    entry_file.write(chunk)
                    yield buffer.drain()
    yield buffer.drain()
