"""Opening zip archives whose metadata is untrusted."""

import struct
import zipfile
import zlib
from io import BytesIO

import pytest

from audinote_common import archives
from audinote_common.archives import open_archive
from audinote_common.exceptions import ServiceError

# The byte offsets of these fields in a central directory entry.
FLAGS, CHECKSUM, PACKED_SIZE, SIZE = 8, 16, 20, 24


def build_zip(entries, method=zipfile.ZIP_DEFLATED):
    file = BytesIO()
    with zipfile.ZipFile(file, "w", method) as archive:
        for name, content in entries.items():
            archive.writestr(name, content)
    return file.getvalue()


def patch_directory_entry(data, fields):
    patched = bytearray(data)
    for offset, value in fields.items():
        struct.pack_into("<H" if offset == FLAGS else "<I", patched, data.rindex(b"PK\x01\x02") + offset, value)
    return bytes(patched)


LARGE_ZIP = build_zip({"big.txt": bytes(3_000_000)})


def test_valid_archive_is_readable():
    with open_archive(BytesIO(build_zip({"a/": b"", "a/b.txt": b"Hello"})), max_unpacked_bytes=5) as archive:
        assert archive.read("a/b.txt") == b"Hello"


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (LARGE_ZIP, "over the limit of 2 MB unpacked"),
        (patch_directory_entry(LARGE_ZIP, {SIZE: 10}), "limit of 2 MB"),
        (patch_directory_entry(LARGE_ZIP, {SIZE: 10, CHECKSUM: zlib.crc32(bytes(10))}), "limit of 2 MB"),
        (patch_directory_entry(LARGE_ZIP, {SIZE: 10, CHECKSUM: zlib.crc32(bytes(11))}), "limit of 2 MB"),
        (patch_directory_entry(build_zip({"a": b"x"}), {PACKED_SIZE: 10**9}), "damaged"),
        (patch_directory_entry(build_zip({"a": b"x"}), {FLAGS: 1}), "encrypted"),
        (build_zip({"a": b"x"}, zipfile.ZIP_BZIP2), "compression"),
        (LARGE_ZIP[:-30], "damaged"),
        (b"", "damaged"),
    ],
    ids=range(9),
)
def test_oversized_damaged_or_encrypted_archive_is_rejected(data, message):
    with pytest.raises(ServiceError, match=message) as error_info:
        open_archive(BytesIO(data), max_unpacked_bytes=2_000_000)
    assert error_info.value.code == "invalid_file"


@pytest.mark.parametrize("limit", ["MAX_ARCHIVE_ENTRIES", "_MAX_DIRECTORY_BYTES"])
def test_archive_with_too_many_entries_is_rejected(limit, monkeypatch):
    monkeypatch.setattr(archives, limit, 2)
    with pytest.raises(ServiceError, match=r"entries.*unzip it and run `audinote import"):
        open_archive(BytesIO(build_zip(dict.fromkeys("abc", b""))))
