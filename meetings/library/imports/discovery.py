"""Find the files to import: on the server's disk, in an upload or in a zip archive."""

import hashlib
import os
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from functools import cached_property, partial
from io import BytesIO
from pathlib import Path, PurePath
from typing import IO, Any, BinaryIO, cast
from zipfile import ZipFile, ZipInfo

from django.core.files.uploadedfile import UploadedFile
from django.utils.translation import gettext_noop

from audinote_common.archives import MAX_UNPACKED_BYTES, is_zip_archive, open_archive
from audinote_common.exceptions import ServiceError
from audinote_common.http import CHUNK_BYTES
from meetings.library.exports.archive import LIBRARY_FILE
from meetings.library.imports.names import build_folder_name, is_generic_directory, is_ignored_name
from meetings.recordings.formats import SIGNATURE_BYTES, detect_recording_format, validate_recording_size
from meetings.recordings.probe import probe_recording
from meetings.recordings.storage import SpoolFile

SAMPLE_PATH = Path(__file__).parents[1] / "sample.vtt"
# Word and OpenDocument files are zips too.
_OFFICE_ENTRIES = {"[Content_Types].xml", "mimetype"}
_UTF8_NAME_FLAG = 0x800


@dataclass(frozen=True, eq=False)
class Source:
    """A file to import, which is opened on demand."""

    # Shown in the report. Files with the same parent are grouped together.
    path: PurePath
    open: Callable[[], IO[bytes]]
    size: int = 0
    modified: datetime | None = None
    # The subdirectories below the imported directory, to be mirrored as folders.
    folder: tuple[str, ...] = ()
    # The names of all known directories above the file, outermost first.
    directories: tuple[str, ...] = ()
    # False for a file that was found in a directory or a zip, and not named by itself.
    standalone: bool = True
    # An upload's own copy, which may be moved.
    spool: SpoolFile | None = None

    def read(self, max_bytes: int) -> bytes:
        with self.open() as file:
            return file.read(max_bytes)

    @cached_property
    def head(self) -> bytes:
        """The first bytes. Empty for an unreadable file, whose error is reported when it is parsed."""
        with suppress(OSError, ServiceError):
            return self.read(SIGNATURE_BYTES)
        return b""

    @property
    def is_recording(self) -> bool:
        return detect_recording_format(self.head) is not None

    @cached_property
    def digest(self) -> str:
        validate_recording_size(self.size)
        if self.spool:
            return self.spool.digest
        with self.open() as file:
            return hashlib.file_digest(cast(Any, file), "sha256").hexdigest()

    @cached_property
    def duration_ms(self) -> int:
        """The recording's duration, measured by decoding all of it."""
        with self.open_spool() as spool:
            return probe_recording(spool.path, measure=True).duration_ms or 0

    def matches_glob(self, globs: Sequence[str]) -> bool:
        """Return whether a glob matches the end of the file's path, or of a subdirectory that contains the file."""
        paths = (self.path, *self.path.parents[: len(self.folder)]) if globs else ()
        return any(path.full_match(PurePath("**", glob)) for path in paths for glob in globs)

    @contextmanager
    def open_spool(self) -> Iterator[SpoolFile]:
        validate_recording_size(self.size)
        if self.spool:
            self.spool.sync()
            yield self.spool
            return
        with SpoolFile() as spool, self.open() as file:
            while chunk := file.read(CHUNK_BYTES):
                spool.write(chunk)
                validate_recording_size(spool.size)
            spool.sync()
            yield spool


def _create_failing_source(path: PurePath, error: Exception | str, folder: tuple[str, ...]) -> Source:
    def raise_error() -> IO[bytes]:
        raise ServiceError("invalid_file", error, "file") if isinstance(error, str) else error

    return Source(path, raise_error, folder=folder)


def find_sources(path: Path, folder: tuple[str, ...] = (), ancestors: tuple[Path, ...] = ()) -> Iterator[Source]:
    """Yield every file under `path`, except hidden and system files. An unreadable one raises when it is opened."""
    try:
        status = path.stat()
        entries = sorted(path.iterdir()) if path.is_dir() else None
    except OSError as error:
        yield _create_failing_source(path, error, folder)
        return
    if entries is None:
        if path.is_file():
            # Not `resolve`: a symbolic link's name is the one that the member sees.
            parent = Path(os.path.abspath(path)).parent  # noqa: PTH100
            # The home directory's name says nothing about a call. `Path.home` raises for a user who has none.
            home = Path(os.path.expanduser("~"))  # noqa: PTH111
            directories = parent.parts[len(home.parts) if parent.is_relative_to(home) else 1 :]
            modified = datetime.fromtimestamp(status.st_mtime, UTC)
            is_standalone = not ancestors
            yield Source(path, lambda: path.open("rb"), status.st_size, modified, folder, directories, is_standalone)
        else:
            yield _create_failing_source(path, "This is not a regular file.", folder)
    elif (real_path := path.resolve()) not in ancestors:
        ancestors = (*ancestors, real_path)
        # An export may come from anyone, so its symbolic links must not import the server's own files.
        in_export = any(os.path.lexists(parent / LIBRARY_FILE) for parent in ancestors)
        for entry in entries:
            if is_ignored_name(entry.name):
                continue
            if in_export and entry.is_symlink():
                yield _create_failing_source(entry, "This is a link, and none is followed in an export.", folder)
            else:
                subfolder = (*folder, build_folder_name(entry.name)) if entry.is_dir() else folder
                yield from find_sources(entry, subfolder, ancestors)


def create_upload_source(
    upload: UploadedFile[Any], modified: datetime | None = None, root: str = "", subdirectories: Sequence[str] = ()
) -> Source:
    """Wrap one of `request.FILES`. `root` is the name of the dropped directory, which becomes no folder."""
    if isinstance(spool := getattr(upload, "spool", None), SpoolFile):
        open_file = cast(Callable[[], IO[bytes]], partial(spool.path.open, "rb"))
    else:
        # A small form that went through Django's own handlers.
        open_file, spool = partial(BytesIO, upload.read()), None
    folder = tuple(map(build_folder_name, subdirectories))
    directories = (root, *subdirectories) if root else tuple(subdirectories)
    path = PurePath(*folder, upload.name or "upload")
    return Source(path, open_file, upload.size or 0, modified, folder, directories, not directories, spool)


def _split_entry_name(entry: ZipInfo) -> list[str]:
    name = entry.filename
    if not entry.flag_bits & _UTF8_NAME_FLAG:
        # macOS writes UTF-8 without setting the flag.
        with suppress(UnicodeError):
            name = name.encode("cp437").decode()
    return [part for part in name.replace("\\", "/").split("/") if part not in ("", ".", "..")]


def _get_entry_time(entry: ZipInfo) -> datetime | None:
    """Return the entry's naive modification time, or None for the zip format's placeholder year, 1980."""
    with suppress(ValueError):
        return datetime(*entry.date_time) if entry.date_time[0] > 1980 else None  # noqa: DTZ001
    return None


def _list_entries(archive: Source, zip_file: ZipFile) -> list[Source]:
    """Return a source for each entry. An entry's name is never used as a path on disk."""
    named = [
        (parts, entry)
        for entry in zip_file.infolist()
        if (parts := _split_entry_name(entry))
        and not entry.filename.endswith(("/", "\\"))
        and not any(map(is_ignored_name, parts))
    ]
    if not named:
        raise ServiceError("invalid_file", gettext_noop("There are no files in the zip."), "file")
    # A zip of one directory imports as that directory does, without a folder of its name.
    roots = {parts[0] if len(parts) > 1 else "" for parts, _ in named}
    root = roots.pop() if len(roots) == 1 else ""
    is_export = any(parts[1:] == [LIBRARY_FILE] for parts, _ in named)
    is_wrapped = bool(root) and (is_export or root == archive.path.stem or is_generic_directory(root))
    parents = archive.directories if root else (*archive.directories, archive.path.stem)
    first_folder_index = 1 if is_wrapped else 0
    sources = []
    for parts, entry in sorted(named, key=lambda item: item[0]):
        path = archive.path.joinpath(*parts)
        folder = (*archive.folder, *map(build_folder_name, parts[first_folder_index:-1]))
        if path.suffix.lower() == ".zip":
            message = gettext_noop("A zip inside a zip isn't opened. Import it by itself.")
            sources.append(_create_failing_source(path, message, folder))
        else:
            source = Source(path, partial(zip_file.open, entry), entry.file_size, _get_entry_time(entry), folder)
            sources.append(replace(source, directories=(*parents, *parts[:-1]), standalone=False))
    return sources


def _open_archive(source: Source, stack: ExitStack, allow_archives: bool) -> list[Source] | None:
    """Return the entries of a zip archive, which are readable until `stack` closes. None for any other file."""
    if not is_zip_archive(source.head) or source.path.suffix.lower() == ".docx":
        return None
    # Recordings don't compress, so the limit is on what unpacking adds.
    limit = MAX_UNPACKED_BYTES + source.size // 10**6 * 10**6
    zip_file = stack.enter_context(open_archive(cast(BinaryIO, stack.enter_context(source.open())), limit))
    if _OFFICE_ENTRIES & set(zip_file.namelist()):
        return None
    if not allow_archives:
        raise ServiceError("invalid_file", "An upload adds one meeting, so send a zip's files one by one.", "file")
    return _list_entries(source, zip_file)


def iterate_batches(
    sources: Iterable[Source], exclude: Sequence[str] = (), *, allow_archives: bool = True
) -> Iterator[list[Source]]:
    """Yield the entries of each zip archive, then all other files. Only one archive is open at a time."""
    others = []
    for source in sources:
        with ExitStack() as stack:
            try:
                entries = None if source.matches_glob(exclude) else _open_archive(source, stack, allow_archives)
            except (ServiceError, OSError) as error:
                others.append(_create_failing_source(source.path, error, source.folder))
                continue
            if entries is None:
                others.append(source)
            else:
                yield entries
    yield others
