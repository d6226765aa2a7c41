"""Streaming large HTTP responses in constant memory."""

from collections.abc import AsyncIterator, Generator
from pathlib import Path

from asgiref.sync import sync_to_async
from django.db import close_old_connections

CHUNK_BYTES = 256 * 1024


def read_file_chunks(path: Path, start: int, length: int) -> Generator[bytes]:
    with path.open("rb") as file:
        file.seek(start)
        while chunk := file.read(min(CHUNK_BYTES, length)):
            length -= len(chunk)
            yield chunk


async def stream_chunks(chunks: Generator[bytes]) -> AsyncIterator[bytes]:
    """Adapt `chunks` for `StreamingHttpResponse`, which under ASGI would buffer all of a synchronous iterator."""

    def read_next_chunk() -> bytes | None:
        try:
            return next(chunks, None)
        finally:
            # A slow or paused client must not hold a pooled database connection.
            close_old_connections()

    try:
        while (chunk := await sync_to_async(read_next_chunk)()) is not None:
            yield chunk
    finally:
        await sync_to_async(chunks.close)()
