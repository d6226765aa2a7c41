import threading

import pytest

from audinote_site.routing import build_application
from benchmarks.installation import find_free_port, is_listening, wait_until


@pytest.fixture(scope="session")
def daphne_server(django_db_setup):
    from daphne.server import Server

    port = find_free_port()
    running = Server(build_application(), [f"tcp:port={port}:interface=127.0.0.1"], signal_handlers=False)
    threading.Thread(target=running.run, daemon=True).start()
    wait_until(lambda: is_listening(port))
    return f"http://localhost:{port}"


@pytest.fixture(params=["uvicorn", "daphne"])
def server(request):
    """Every test here runs under both ASGI servers."""
    return request.getfixturevalue(f"{request.param}_server")
