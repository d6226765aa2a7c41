"""Notes and attached documents."""

import io
import zipfile
from datetime import timedelta
from functools import partial

import docx
import pytest
from django.utils import timezone
from pypdf import PdfWriter
from pypdf.generic import DecodedStreamObject, DictionaryObject, NameObject

from audinote_common.exceptions import ServiceError
from meetings.library.services.documents import attach_file
from meetings.models import Meeting, Notes
from meetings.services.meetings import attach_text, delete_document, replace_notes
from meetings.storage import get_meeting_directory
from tests.support.concurrency import run_concurrently
from tests.support.examples import EXAMPLE_ARGUMENTS
from tests.support.library import add_meeting, run_jobs


def append_notes(assistant, meeting, text):
    return assistant.try_call("append_meeting_notes", meeting_id=meeting.pk, text=text)


def list_match_sources(assistant, query):
    meetings = assistant.call("search_meetings", query=query)["meetings"]
    return [match["source"] for meeting in meetings for match in meeting["matches"]]


def test_notes_are_appended_once_searchable_and_returned_with_the_summary(appender, meeting, monkeypatch):
    run_jobs()
    results = run_concurrently(*[partial(append_notes, appender, meeting, "Ask about zebrafish.")] * 4)
    assert sorted(result["already_existed"] for result in results) == [False, True, True, True]
    append_notes(appender, meeting, "โทรหาลูกค้า")
    page = appender.call("get_meeting_notes", meeting_id=meeting.pk)
    assert (page["notes"], "Extractive" in page["summary"]) == ("Ask about zebrafish.\n\nโทรหาลูกค้า", True)
    assert (list_match_sources(appender, "zebrafish"), Meeting.objects.get().revision) == (["notes"], 2)
    later = timezone.now() + timedelta(seconds=121)
    monkeypatch.setattr(timezone, "now", lambda: later)
    assert append_notes(appender, meeting, "Ask about zebrafish.") == {"ok": True, "already_existed": False}


def test_stale_form_does_not_overwrite_appended_notes(appender, access, meeting):
    append_notes(appender, meeting, "Added meanwhile.")
    with pytest.raises(ServiceError) as raised:
        replace_notes(access, meeting.pk, 0, "Typed earlier.")
    assert raised.value.code == "conflict"
    assert Notes.objects.get().text == "Added meanwhile."


def test_long_notes_are_paginated_and_have_a_size_limit(appender, access, meeting):
    run_jobs()
    text = 'ข้าว "' * 33_333
    replace_notes(access, meeting.pk, 0, text)
    pages = list(appender.iter_pages("get_meeting_notes", meeting_id=meeting.pk))
    assert "".join(page["notes"] for page in pages) == text
    assert [bool(page["summary"]) for page in pages] == [True] + [False] * (len(pages) - 1)
    assert "200,000" in append_notes(appender, meeting, "More.")["error"]["message"]


def build_pdf(text, password=None):
    writer, content = PdfWriter(), DecodedStreamObject()
    page = writer.add_blank_page(300, 300)
    font = {"/Type": "/Font", "/Subtype": "/Type1", "/BaseFont": "/Helvetica"}
    fonts = DictionaryObject(
        {NameObject("/F"): DictionaryObject({NameObject(k): NameObject(v) for k, v in font.items()})}
    )
    page[NameObject("/Resources")] = DictionaryObject({NameObject("/Font"): fonts})
    content.set_data(f"BT /F 12 Tf 20 200 Td ({text}) Tj ET".encode())
    page.replace_contents(content)
    if password:
        writer.encrypt(password, algorithm="AES-128")
    return capture_bytes(writer.write)


def build_docx(text):
    document = docx.Document()
    document.add_paragraph(text)
    return capture_bytes(document.save)


def capture_bytes(write):
    file = io.BytesIO()
    write(file)
    return file.getvalue()


def build_zip(name, size):
    def write_archive(file):
        with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
            archive.writestr(name, bytes(size))

    return capture_bytes(write_archive)


@pytest.mark.parametrize("build_data", [build_pdf, build_docx, str.encode, lambda text: text.encode("utf-16")])
def test_document_text_is_extracted_by_a_job_and_searchable(reader, access, meeting, build_data):
    document = attach_file(access, meeting.pk, "Brief", build_data("The zebrafish plan"))
    entry = {"id": document.public_id, "name": "Brief"}
    assert reader.call("get_documents", meeting_id=meeting.pk)["documents"] == [
        entry | {"text": "", "state": "pending"}
    ]
    run_jobs()
    assert reader.call("get_documents", meeting_id=meeting.pk)["documents"] == [entry | {"text": "The zebrafish plan"}]
    assert reader.call("get_meeting", meeting_id=meeting.pk)["meeting"]["documents"] == [entry]
    assert list_match_sources(reader, "zebrafish") == ["document"]
    delete_document(access, meeting.pk, document.public_id)
    assert (list_match_sources(reader, "zebrafish"), list(get_meeting_directory(meeting.pk).iterdir())) == ([], [])


@pytest.mark.parametrize("data", [b"%PDF-1.7 broken", build_pdf("Secret", "lock")], ids=["broken", "locked"])
def test_unreadable_document_is_stored_and_marked_failed(reader, access, meeting, data):
    attach_file(access, meeting.pk, "Brief", data)
    run_jobs()
    assert reader.call("get_documents", meeting_id=meeting.pk)["documents"][0]["state"] == "failed"
    assert [path.read_bytes() for path in get_meeting_directory(meeting.pk).iterdir()] == [data]


@pytest.mark.parametrize(
    ("build_data", "hint"),
    [
        (lambda: bytes(range(32)) * 9, "Attach a PDF"),
        (lambda: build_zip("sheet.xml", 1), "Attach a PDF"),
        (lambda: b"x" * 50_000_001, "50 MB"),
        (lambda: build_zip("word/document.xml", 200_000_001), "200 MB"),
    ],
)
def test_unsupported_or_oversized_file_is_rejected_before_it_is_stored(access, meeting, build_data, hint):
    with pytest.raises(ServiceError, match=hint):
        attach_file(access, meeting.pk, "Brief", build_data())
    assert not get_meeting_directory(meeting.pk).exists()


def test_documents_are_paginated_together_or_by_id(reader, owner, meeting):
    texts = {attach_text(meeting, "Part", text).public_id: text for text in ("a" * 30_000, "", 'ข"' * 40_000, "end")}
    received = dict.fromkeys(texts, "")
    for page in reader.iter_pages("get_documents", meeting_id=meeting.pk):
        for document in page["documents"]:
            received[document["id"]] += document["text"]
    assert received == texts
    last = list(texts)[-1]
    assert [
        row["text"] for row in reader.call("get_documents", meeting_id=meeting.pk, document_id=last)["documents"]
    ] == ["end"]
    assert reader.get_outcome("get_documents", meeting_id=add_meeting(owner).pk, document_id=last) == "not_found"


def test_deleting_a_meeting_removes_its_files(writer, access, meeting):
    attach_file(access, meeting.pk, "Brief", b"Text.")
    assert [path.read_bytes() for path in get_meeting_directory(meeting.pk).iterdir()] == [b"Text."]
    writer.call("delete_meeting", **EXAMPLE_ARGUMENTS["delete_meeting"](meeting))
    assert not get_meeting_directory(meeting.pk).exists()
