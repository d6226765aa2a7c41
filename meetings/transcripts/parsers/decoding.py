"""Text extraction from plain-text and Word files."""

import re
from collections.abc import Iterator
from itertools import accumulate
from typing import Any, BinaryIO

from charset_normalizer import from_bytes

from audinote_common.archives import iterate_entry_chunks, open_archive
from audinote_common.exceptions import ServiceError
from meetings.transcripts.constants import MAX_FILE_BYTES
from meetings.transcripts.parsers.errors import build_limit_error, build_unreadable_error

_ENCODINGS = ["utf_8", "utf_16", "utf_32", "cp1252"]
# Thai, Cyrillic or Japanese in a legacy code page matches this when decoded as Windows-1252.
_MOJIBAKE = re.compile(r"[^\x00-\x7f\s]{6}")
_CONTROL_CHARACTER = re.compile(r"[\x00-\x08\x0e-\x1f]")
_UNSUPPORTED_SIGNATURES: dict[bytes | tuple[bytes, ...], str] = {
    b"%PDF-": "The file is a PDF: save its text, or export the transcript again.",
    b"\xd0\xcf\x11\xe0": "The file is an old Office file, or has a password: save it as .docx without one.",
    (b"\x89PNG", b"\xff\xd8\xff", b"GIF87a", b"GIF89a"): "The file is an image.",
}

# A parsed tag takes about 150 bytes of memory, however short it is.
MAX_WORD_TAGS = 5_000_000
_WORD_CHARACTER_TAGS = {"tab": "\t", "ptab": "\t", "br": "\n", "cr": "\n", "noBreakHyphen": "-"}
# Formatting properties, and duplicates of text that is elsewhere in the document.
_WORD_SKIPPED_TAGS = {"pPr", "rPr", "Fallback", "moveFrom"}


def validate_transcript_size(byte_count: int) -> None:
    if byte_count > MAX_FILE_BYTES:
        raise build_limit_error(f"{MAX_FILE_BYTES // 1_000_000} MB")


def decode_text(data: bytes) -> str:
    """Decode UTF-8, UTF-16, UTF-32 or Windows-1252. Raise `invalid_file` if `data` is binary or too large."""
    validate_transcript_size(len(data))
    for signature, cause in _UNSUPPORTED_SIGNATURES.items():
        if data.startswith(signature):
            raise build_unreadable_error(cause)
    # charset_normalizer's statistics reject short Portuguese or French. With a one-byte sample, it uses
    # only the byte-order mark and whether an encoding is valid for the whole file.
    match = from_bytes(
        data, cp_isolation=_ENCODINGS, steps=1, chunk_size=1, threshold=10, preemptive_behaviour=False
    ).best()
    if match is None or _is_binary(text := str(match)) or (match.encoding == "cp1252" and _MOJIBAKE.search(text)):
        raise build_unreadable_error("The file is not text, or its encoding is unknown: save it as UTF-8.")
    return text


def _is_binary(text: str) -> bool:
    """Tolerate a stray NUL. In compressed data, about one character in ten is a control character."""
    sample = text[:4096]
    return len(_CONTROL_CHARACTER.findall(sample)) > len(sample) / 20


class NotWordDocumentError(ServiceError):
    """The file is a valid zip archive but not a readable Word document."""


def extract_word_paragraphs(file: BinaryIO) -> list[str]:
    """Return the paragraphs in reading order. A table row is one paragraph, with tabs between its cells."""
    import docx

    with open_archive(file) as archive:
        tag_counts = accumulate(
            chunk.count(b"<") for entry in archive.infolist() for chunk in iterate_entry_chunks(archive, entry)
        )
        if any(count > MAX_WORD_TAGS for count in tag_counts):
            raise ServiceError("invalid_file", f"The Word file is over the limit of {MAX_WORD_TAGS:,} XML tags.")
    try:
        body = docx.Document(file).element.body
    except Exception:  # python-docx propagates any exception from a missing or malformed part.
        body = None
    if body is None:
        message = "The file is no Word document, or is damaged. Save it again as .docx."
        raise NotWordDocumentError("invalid_file", message)
    return list(_iter_paragraphs(body))


def _get_tag_name(element: Any) -> str:
    return str(element.tag).rpartition("}")[2]


def _iter_paragraphs(parent: Any) -> Iterator[str]:
    """Walk the XML, because python-docx's `text` omits tracked insertions, content controls and text boxes."""
    for element in parent:
        name = _get_tag_name(element)
        if name == "p":
            yield _extract_paragraph_text(element)
        elif name == "tr":
            yield "\t".join(
                "\n".join(_iter_paragraphs(cell)) for cell in element if _get_tag_name(cell) in ("tc", "sdt")
            )
        elif name not in _WORD_SKIPPED_TAGS:
            yield from _iter_paragraphs(element)


def _extract_paragraph_text(parent: Any) -> str:
    parts = []
    for element in parent:
        name = _get_tag_name(element)
        if name == "t":
            parts.append(element.text or "")
        elif name in _WORD_CHARACTER_TAGS:
            parts.append(_WORD_CHARACTER_TAGS[name])
        elif name == "p":
            parts.append(f"\n{_extract_paragraph_text(element)}\n")
        elif name not in _WORD_SKIPPED_TAGS:
            parts.append(_extract_paragraph_text(element))
    return "".join(parts)
