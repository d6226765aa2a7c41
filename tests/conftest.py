"""Fixtures shared by all tests. All people and meetings in the tests are fictional."""

import threading
from contextlib import ExitStack

import pytest
import uvicorn
from anyio.from_thread import start_blocking_portal
from django.conf import settings as django_settings
from django.core.cache import cache
from django.db import connection, transaction
from django.test import TransactionTestCase
from hypothesis import HealthCheck
from hypothesis import settings as hypothesis_settings

import audinote_site.celery  # noqa: F401  Configures Celery, so that jobs are dispatched to the tests' Redis.
from accounts.access import Access, Level
from accounts.rate_limits import get_rate_limiter
from accounts.services.members import create_member
from audinote_common.db.write_buffer import flush_write_buffers
from audinote_site.routing import build_application
from benchmarks.installation import Installation, wait_until
from tests.support.clients import ToolClient
from tests.support.library import add_key, add_meeting

pytest_plugins = ["tests.support.browser"]

hypothesis_settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
hypothesis_settings.load_profile("seeded")


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    """Mark the tests that `make test-team` deselects, mostly because they don't use the test database."""
    for item in items:
        fixtures = set(item.fixturenames)
        uses_database = fixtures & {"db", "transactional_db"}
        if fixtures & {"install", "postgres", "browser"} or "daphne" in item.name or not uses_database:
            item.add_marker("standalone")


def _empty_tables(test_case):
    """Replace Django's flush, which recreates content types and takes longer than most tests."""
    flush_write_buffers()
    preserved_tables = ("django_content_type", "auth_permission")
    with transaction.atomic(), connection.cursor() as cursor:
        for table in connection.introspection.django_table_names():
            if table not in preserved_tables:
                cursor.execute(f"DELETE FROM {connection.ops.quote_name(table)}")
    cache.clear()


TransactionTestCase._fixture_teardown = _empty_tables


@pytest.fixture
def owner(transactional_db):
    return create_member("mina@example.com", name="Mina Okafor", timezone="Asia/Bangkok")


@pytest.fixture
def outsider(transactional_db):
    """Another member. They are an administrator, to verify that this gives no access to other libraries."""
    return create_member("otto@example.com", is_admin=True)


@pytest.fixture
def access(owner):
    return Access.for_owner(owner)


@pytest.fixture
def meeting(owner):
    return add_meeting(owner)


@pytest.fixture
def connect_receiver():
    """Return a function that connects a receiver to a signal until the test ends."""
    with ExitStack() as stack:

        def connect(signal, receiver):
            signal.connect(receiver, weak=False)
            stack.callback(signal.disconnect, receiver)

        yield connect


@pytest.fixture
def rate_limits(settings):
    settings.AUDINOTE_RATE_LIMITS = True
    get_rate_limiter().storage.reset()


@pytest.fixture(scope="session")
def uvicorn_server(django_db_setup):
    """The URL of the ASGI application, served in this process so that it shares the test database."""
    config = uvicorn.Config(build_application(), lifespan="off", log_config=None, access_log=False, ws="none")
    server = uvicorn.Server(config)
    thread = threading.Thread(target=server.run, args=([django_settings.TEST_LISTENER],), daemon=True)
    thread.start()
    wait_until(lambda: server.started)
    yield django_settings.AUDINOTE_URL
    server.should_exit = server.force_exit = True
    thread.join()


@pytest.fixture
def server(uvicorn_server):
    return uvicorn_server


@pytest.fixture(scope="session")
def portal():
    with start_blocking_portal() as portal:
        yield portal


@pytest.fixture
def connect_to(portal):
    """A function `(url, secret, **options)` that returns a connected `ToolClient`."""
    with ExitStack() as stack:
        yield lambda url, secret, **options: stack.enter_context(ToolClient.connect(portal, url, secret, **options))


@pytest.fixture
def connect(server, transactional_db, connect_to):
    """Like `connect_to`, for the in-process server."""
    return lambda secret, **options: connect_to(server, secret, **options)


@pytest.fixture
def reader(connect, owner):
    return connect(add_key(owner))


@pytest.fixture
def appender(connect, owner):
    return connect(add_key(owner, Level.APPEND))


@pytest.fixture
def writer(connect, owner):
    return connect(add_key(owner, Level.WRITE))


@pytest.fixture
def install(tmp_path):
    """An installation with its own data directory and processes, controlled through the CLI."""
    with Installation(tmp_path / "home", AUDINOTE_RATE_LIMITS="false", AUDINOTE_SEARCH_MODEL="off") as install:
        yield install
