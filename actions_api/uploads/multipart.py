"""Streaming multipart parsing. Django's ASGI handler would first copy the whole body to a temporary file."""

import asyncio
import shutil
from collections.abc import Callable
from typing import Any

from asgiref.sync import ThreadSensitiveContext, sync_to_async
from django.conf import settings
from django.core.exceptions import SuspiciousOperation, TooManyFilesSent
from django.core.files.uploadedfile import UploadedFile
from django.core.files.uploadhandler import FileUploadHandler
from django.http import QueryDict
from django.http.multipartparser import MultiPartParser, MultiPartParserError
from django.utils.datastructures import MultiValueDict
from starlette.requests import ClientDisconnect, Request

from audinote_common.archives import is_zip_archive
from audinote_common.exceptions import ServiceError
from meetings.library.imports.reports import convert_os_error
from meetings.recordings.formats import SIGNATURE_BYTES, detect_recording_format
from meetings.recordings.storage import SpoolFile, get_spool_directory
from meetings.transcripts.constants import MAX_FILE_BYTES

# A client that sends nothing for this long is treated as disconnected.
IDLE_TIMEOUT_SECONDS = 120
# Left free for the database, which often shares the disk.
RESERVED_DISK_BYTES = 200_000_000

# Takes a file's first bytes and its size so far. Raises `ServiceError` to reject the whole request.
FileValidator = Callable[[bytes, int], None]
# The values of `request.POST` and `request.FILES`.
type ParsedForm = tuple[QueryDict, MultiValueDict[str, UploadedFile[Any]]]


class SpooledUpload(UploadedFile):  # type: ignore[type-arg]
    def __init__(self, spool: SpoolFile, name: str | None, size: int) -> None:
        super().__init__(spool.file, name, "application/octet-stream", size)
        self.spool = spool


class SpoolUploadHandler(FileUploadHandler):
    """An upload handler that writes each file to the spool directory, from which storing it is a rename."""

    def __init__(self, validate_file: FileValidator = lambda head, size: None) -> None:
        super().__init__()
        self.validate_file = validate_file
        self.spools: list[SpoolFile] = []

    def new_file(self, *args: Any, **kwargs: Any) -> None:
        super().new_file(*args, **kwargs)
        self.spools.append(SpoolFile())
        self.head, self.may_be_large = b"", False

    def receive_data_chunk(self, raw_data: bytes, start: int) -> None:
        if len(self.head) < SIGNATURE_BYTES:
            self.head += raw_data[:SIGNATURE_BYTES]
            self.may_be_large = bool(detect_recording_format(self.head)) or is_zip_archive(self.head)
        if len(self.head) >= SIGNATURE_BYTES:
            self.validate_file(self.head, start + len(raw_data))
        # Keep just enough of an oversized transcript for the import to reject that file and continue with the others.
        if self.may_be_large or start <= MAX_FILE_BYTES:
            self.spools[-1].write(raw_data)

    def file_complete(self, file_size: int) -> SpooledUpload:
        self.spools[-1].file.seek(0)
        return SpooledUpload(self.spools[-1], self.file_name, file_size)

    def discard_files(self) -> None:
        for spool in self.spools:
            spool.discard()


class _BlockingBodyReader:
    """A blocking file-like view of an ASGI request's body, for a parser on another thread."""

    def __init__(self, request: Request) -> None:
        self._chunks, self._loop = request.stream(), asyncio.get_running_loop()

    async def _read_chunk(self) -> bytes:
        try:
            return await asyncio.wait_for(anext(self._chunks, b""), IDLE_TIMEOUT_SECONDS)
        except TimeoutError:
            raise ClientDisconnect from None

    def read(self, size: int = -1) -> bytes:
        return asyncio.run_coroutine_threadsafe(self._read_chunk(), self._loop).result()


def get_content_length(request: Request) -> int:
    return int(request.headers.get("content-length") or 0)


def build_missing_file_error() -> ServiceError:
    return ServiceError("invalid_arguments", "Send a multipart form with `file`, as `curl -F file=@PATH` does.", "file")


async def parse_multipart_form(request: Request, handler: SpoolUploadHandler) -> ParsedForm:
    body = _BlockingBodyReader(request)
    # Django's parser treats length 0 as an empty body. With any other length it reads to the end.
    meta = {"CONTENT_TYPE": request.headers.get("content-type", ""), "CONTENT_LENGTH": "1"}

    def parse_form() -> ParsedForm:
        if shutil.disk_usage(get_spool_directory()).free < get_content_length(request) + RESERVED_DISK_BYTES:
            raise ServiceError("operation_unavailable", "The server's disk has too little free space for this upload.")
        return MultiPartParser(meta, body, [handler], "utf-8").parse()  # type: ignore[arg-type]

    try:
        # Use a dedicated thread, so that a slow client blocks no other request.
        async with ThreadSensitiveContext():
            return await sync_to_async(parse_form)()
    except TooManyFilesSent:
        message = f"An upload has at most {settings.DATA_UPLOAD_MAX_NUMBER_FILES} files. Send more as a zip archive."
        raise ServiceError("request_too_large", message, "file") from None
    except MultiPartParserError, SuspiciousOperation, LookupError, ValueError:
        raise build_missing_file_error() from None
    except OSError as error:
        raise convert_os_error(error) from None
