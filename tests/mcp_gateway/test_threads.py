"""The gateway's thread pools."""

import asyncio
import gc
import threading

from mcp_gateway.threads import MAX_CONCURRENT_READS, run_in_thread


def test_slow_reads_do_not_block_other_reads(portal, transactional_db):
    barrier = threading.Barrier(MAX_CONCURRENT_READS + 2, timeout=30)

    async def run_reads():
        return await asyncio.gather(*(run_in_thread(barrier.wait) for _ in range(barrier.parties)))

    assert sorted(portal.call(run_reads)) == list(range(barrier.parties))


def test_read_that_fails_after_cancellation_logs_nothing(portal, transactional_db, caplog):
    cancelled = threading.Event()

    def fail_read():
        cancelled.wait(30)
        raise ValueError("meeting content")

    async def cancel_read():
        caller = asyncio.create_task(run_in_thread(fail_read))
        await asyncio.sleep(0)
        caller.cancel()
        await asyncio.wait([caller])
        cancelled.set()
        await asyncio.sleep(0.1)

    portal.call(cancel_read)
    gc.collect()
    assert "meeting content" not in caplog.text
