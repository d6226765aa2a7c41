"""Extracting text from Word files."""

import zipfile
from io import BytesIO

import docx
import pytest
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls

from audinote_common.exceptions import ServiceError
from meetings.transcripts.parsers.decoding import extract_word_paragraphs
from meetings.transcripts.parsers.dispatch import parse_transcript_file
from tests.meetings.transcripts.samples import build_word_file


def test_word_file_with_too_many_tags_is_rejected(monkeypatch):
    monkeypatch.setattr("meetings.transcripts.parsers.decoding.MAX_WORD_TAGS", 5)
    with pytest.raises(ServiceError, match="5 XML tags"):
        extract_word_paragraphs(BytesIO(build_word_file("Hello")))


def test_word_text_includes_tables_insertions_and_content_controls_in_order():
    document = docx.Document(BytesIO(build_word_file("One\ntwo\tthree", table=[("a", "b"), ("c", "")])))
    paragraph = document.add_paragraph("Kept ")
    paragraph.paragraph_format.tab_stops.add_tab_stop(100)
    for markup in (
        "<w:ins {}><w:r><w:t>inserted</w:t></w:r></w:ins>",
        "<w:del {}><w:r><w:delText>deleted</w:delText></w:r></w:del>",
        "<w:sdt {}><w:sdtContent><w:r><w:t>, chosen</w:t></w:r></w:sdtContent></w:sdt>",
    ):
        paragraph._p.append(parse_xml(markup.format(nsdecls("w"))))
    file = BytesIO()
    document.save(file)
    assert extract_word_paragraphs(file) == ["One\ntwo\tthree", "a\tb", "c\t", "Kept inserted, chosen"]


@pytest.mark.parametrize(("name", "content"), [("notes.txt", b"Hello"), ("[Content_Types].xml", b"<broken")])
def test_zip_that_is_not_a_word_document_is_rejected(name, content):
    file = BytesIO()
    with zipfile.ZipFile(file, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(name, content)
    with pytest.raises(ServiceError, match=r"no Word document.*Audinote reads"):
        parse_transcript_file(file.getvalue())
