"""Opening untrusted zip archives, Word files included, with protection against zip bombs."""

import copy
import zipfile
import zlib
from collections.abc import Iterator
from operator import attrgetter
from typing import BinaryIO

from audinote_common.exceptions import ServiceError

MAX_UNPACKED_BYTES = 200_000_000
MAX_ARCHIVE_ENTRIES = 10_000
_MAX_DIRECTORY_BYTES = MAX_ARCHIVE_ENTRIES * 400
_ADVICE = "If it is a zip of meetings, unzip it and run `audinote import DIRECTORY`, or ask your administrator to."
_CHUNK_BYTES = 1 << 20
_ENCRYPTED_FLAG = 0x1
_CORRUPTION_ERRORS = (zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, OSError, OverflowError, ValueError)


def is_zip_archive(head: bytes) -> bool:
    return head.startswith((b"PK\x03\x04", b"PK\x05\x06"))


def open_archive(file: BinaryIO, max_unpacked_bytes: int = MAX_UNPACKED_BYTES) -> zipfile.ZipFile:
    """Open `file`, after verifying that every entry is readable and matches its declared `file_size`."""
    size_limit = _format_size(max_unpacked_bytes)
    too_many_message = f"The file is over the limit of {MAX_ARCHIVE_ENTRIES:,} entries. {_ADVICE}"
    try:
        # ZipFile parses the whole central directory on opening, and has no public API for its size.
        end_record = zipfile._EndRecData(file)  # type: ignore[attr-defined]
        if end_record and end_record[zipfile._ECD_SIZE] > _MAX_DIRECTORY_BYTES:  # type: ignore[attr-defined]
            raise ServiceError("invalid_file", too_many_message)
        archive = zipfile.ZipFile(file)
        entries = archive.infolist()
        if len(entries) > MAX_ARCHIVE_ENTRIES:
            raise ServiceError("invalid_file", too_many_message)
        if sum(entry.file_size for entry in entries) > max_unpacked_bytes:
            raise ServiceError("invalid_file", f"The file is over the limit of {size_limit} unpacked. {_ADVICE}")
        if sum(entry.compress_size for entry in entries) > file.seek(0, 2):
            raise zipfile.BadZipFile
        # Smallest first, because a zip bomb declares a small size.
        for entry in sorted(entries, key=attrgetter("file_size")):
            _validate_entry(archive, entry)
    except _CORRUPTION_ERRORS:
        message = f"The file is damaged, or hides that it is over the limit of {size_limit} unpacked. Save it again."
        raise ServiceError("invalid_file", message) from None
    return archive


def _validate_entry(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> None:
    if entry.flag_bits & _ENCRYPTED_FLAG:
        raise ServiceError("invalid_file", "The file is encrypted. Save it again without a password.")
    if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        # zipfile cannot bound what the other methods unpack to.
        raise ServiceError("invalid_file", "The file uses an unusual compression. Zip it again with Deflate.")
    # Reading stops at the stated size, so ask for one byte more to see whether that is the end.
    extended = copy.copy(entry)
    extended.file_size += 1
    if sum(map(len, iterate_entry_chunks(archive, extended))) != entry.file_size:
        raise zipfile.BadZipFile


def iterate_entry_chunks(archive: zipfile.ZipFile, entry: zipfile.ZipInfo) -> Iterator[bytes]:
    with archive.open(entry) as content:
        while chunk := content.read(_CHUNK_BYTES):
            yield chunk


def _format_size(size_bytes: int) -> str:
    return f"{size_bytes / 10**9:g} GB" if size_bytes >= 10**9 else f"{size_bytes / 10**6:g} MB"
