import pytest

from benchmarks.services import POSTGRES_DIRECTORIES, PostgresServer, RedisServer
from tests.support.programs import require_program


@pytest.fixture(scope="session")
def postgres():
    require_program("initdb", *POSTGRES_DIRECTORIES)
    with PostgresServer() as server:
        yield server


@pytest.fixture
def redis():
    require_program("redis-server")
    with RedisServer() as server:
        yield server


@pytest.fixture
def team(postgres, redis, install):
    """An installation on PostgreSQL and Redis."""
    install.environment |= {"DATABASE_URL": postgres.create_database(), "REDIS_URL": redis.url}
    return install
