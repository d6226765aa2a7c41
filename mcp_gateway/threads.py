"""Thread pools that run database work outside the event loop."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from django.db import DEFAULT_DB_ALIAS, connections

# Separate pools, so that writes waiting for a lock never block reads.
_read_executor = ThreadPoolExecutor(8, "read")
_write_executor = ThreadPoolExecutor(4, "write")

# SQLite reads are CPU-bound and contend for the GIL, so a semaphore limits them. A read that outlasts its slot
# releases the semaphore and continues. PostgreSQL reads mostly wait for I/O, so they are not limited.
MAX_CONCURRENT_READS, READ_SLOT_SECONDS = 2, 0.02
_LIMIT_CONCURRENT_READS = connections[DEFAULT_DB_ALIAS].vendor == "sqlite"


@cache
def _get_read_semaphore(loop: asyncio.AbstractEventLoop) -> asyncio.Semaphore:
    return asyncio.Semaphore(MAX_CONCURRENT_READS)


def _call_and_clean_up[*Ts, T](function: Callable[[*Ts], T], *args: *Ts) -> T:
    try:
        return function(*args)
    finally:
        connections[DEFAULT_DB_ALIAS].close_if_unusable_or_obsolete()


async def run_in_thread[*Ts, T](function: Callable[[*Ts], T], *args: *Ts, writes: bool = False) -> T:
    loop = asyncio.get_running_loop()
    if writes or not _LIMIT_CONCURRENT_READS:
        executor = _write_executor if writes else _read_executor
        return await loop.run_in_executor(executor, _call_and_clean_up, function, *args)
    async with _get_read_semaphore(loop):
        future = loop.run_in_executor(_read_executor, _call_and_clean_up, function, *args)
        try:
            # `asyncio.shield` would log an unretrieved exception's message, which may contain content.
            await asyncio.wait([future], timeout=READ_SLOT_SECONDS)
        except asyncio.CancelledError:
            future.cancel()
            raise
    return await future
