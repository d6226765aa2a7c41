"""The job that extracts a document's text."""

from collections.abc import Iterator
from io import BytesIO

from django.db import transaction

from accounts.access import Level
from audinote_common.archives import MAX_UNPACKED_BYTES, is_zip_archive
from audinote_common.exceptions import ServiceError
from meetings.constants import MAX_DOCUMENT_CHARS
from meetings.jobs.queue import JobAttempt, JobDefinition, JobQueue, enqueue_job
from meetings.models import Document
from meetings.services.changes import invalidate_index, lock_meeting
from meetings.services.meetings import build_text_fields
from meetings.storage import get_document_path
from meetings.transcripts.parsers.decoding import decode_text, extract_word_paragraphs


def is_pdf(data: bytes) -> bool:
    return data.lstrip().startswith(b"%PDF-")


def enqueue_extraction(document: Document) -> None:
    enqueue_job(EXTRACTION_JOB, document.meeting, document=document.public_id)


def _iterate_pdf_pages(data: bytes) -> Iterator[str]:
    from pypdf import PdfReader

    unpacked_bytes = char_count = 0
    for page in PdfReader(BytesIO(data)).pages:
        contents = page.get_contents()
        unpacked_bytes += 0 if contents is None else len(contents.get_data())
        if unpacked_bytes > MAX_UNPACKED_BYTES:
            raise OverflowError
        text = page.extract_text()
        yield text
        char_count += len(text)
        if char_count > MAX_DOCUMENT_CHARS:
            return


def _extract_text(data: bytes) -> str:
    if is_zip_archive(data):
        return "\n".join(extract_word_paragraphs(BytesIO(data)))
    if not is_pdf(data):
        return decode_text(data).replace("\r\n", "\n")
    try:
        return "\n\n".join(_iterate_pdf_pages(data))
    except Exception:
        # A damaged PDF can fail anywhere in the parser, and would fail the same way again.
        raise ServiceError("invalid_file", "The PDF is damaged, locked with a password, or too large.") from None


def run_extraction_job(attempt: JobAttempt) -> None:
    document_id = attempt.job.options["document"]
    if not Document.objects.filter(public_id=document_id).exists():
        return
    fields = build_text_fields(_extract_text(get_document_path(attempt.meeting_id, document_id).read_bytes()))
    with transaction.atomic():
        meeting = lock_meeting(attempt.get_owner_access(), attempt.meeting_id, Level.WRITE, trashed=True)
        if meeting.documents.filter(public_id=document_id).update(**fields):
            invalidate_index(meeting)
        attempt.finish()


def _mark_extraction_failed(attempt: JobAttempt) -> None:
    Document.objects.filter(public_id=attempt.job.options["document"]).update(state=Document.State.FAILED)


EXTRACTION_JOB = JobDefinition("extraction", run_extraction_job, JobQueue.SLOW, on_failure=_mark_extraction_failed)
