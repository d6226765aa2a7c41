import threading
from concurrent.futures import ThreadPoolExecutor

from django.db import connection


def run_concurrently(*functions):
    """Start `functions` simultaneously, each in a thread, and return their results in order."""
    barrier = threading.Barrier(len(functions))

    def run_in_thread(function):
        barrier.wait()
        try:
            return function()
        finally:
            connection.close()

    with ThreadPoolExecutor(len(functions)) as pool:
        return list(pool.map(run_in_thread, functions))
