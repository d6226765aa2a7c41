"""Storing an uploaded document's file."""

from io import BytesIO

from django.db import transaction
from django.utils.translation import gettext, gettext_noop

from accounts.access import Access, Level
from accounts.ids import new_id
from audinote_common.archives import is_zip_archive, open_archive
from audinote_common.exceptions import ServiceError
from meetings.library.tasks import enqueue_extraction, is_pdf
from meetings.models import Document
from meetings.selectors.meetings import read_meeting
from meetings.services.changes import lock_meeting, record_change
from meetings.services.meetings import create_document
from meetings.storage import get_document_path, save_file
from meetings.transcripts.parsers.decoding import decode_text

MAX_DOCUMENT_BYTES = 50_000_000


def validate_document_size(size: int) -> None:
    if size > MAX_DOCUMENT_BYTES:
        message = gettext("A document is at most %d MB.") % (MAX_DOCUMENT_BYTES // 10**6)
        raise ServiceError("invalid_file", message, "file")


def _validate_file_type(data: bytes) -> None:
    unsupported = gettext_noop("Attach a PDF, a Word file (.docx), or text or Markdown saved as UTF-8.")
    if is_zip_archive(data):
        if not any(name.startswith("word/") for name in open_archive(BytesIO(data)).namelist()):
            raise ServiceError("invalid_file", unsupported, "file")
    elif not is_pdf(data):
        try:
            decode_text(data)
        except ServiceError:
            raise ServiceError("invalid_file", unsupported, "file") from None


def attach_file(access: Access, meeting_id: str, name: str, data: bytes) -> Document:
    """Store `data` as a new document, and enqueue the extraction of its text."""
    access.require_level(Level.WRITE)
    meeting_id, document_id = read_meeting(access, meeting_id)["id"], new_id()
    validate_document_size(len(data))
    _validate_file_type(data)
    path = get_document_path(meeting_id, document_id)
    try:
        save_file(path, BytesIO(data))
        with transaction.atomic():
            meeting = lock_meeting(access, meeting_id, Level.WRITE)
            document = create_document(meeting, name, public_id=document_id, has_file=True)
            record_change(meeting)
            enqueue_extraction(document)
    except BaseException:
        path.unlink(missing_ok=True)
        raise
    return document
