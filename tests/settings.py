"""The production settings, with a temporary data directory and a free port.

`TEST_DATABASE_URL` and `TEST_REDIS_URL` (with no database number) select PostgreSQL and Redis.
"""

import atexit
import os
import shutil
import socket
import tempfile

for name in list(os.environ):
    if name.startswith(("AUDINOTE_", "DATABASE_URL", "REDIS_URL", "EMAIL_URL", "MCP_ENABLED")):
        del os.environ[name]

TEST_LISTENER = socket.create_server(("127.0.0.1", 0))
_home = tempfile.mkdtemp(prefix="audinote-test-")
atexit.register(shutil.rmtree, _home, ignore_errors=True)
_redis = os.environ.get("TEST_REDIS_URL")
os.environ.update(
    AUDINOTE_HOME=_home,
    AUDINOTE_SEARCH_MODEL="off",
    AUDINOTE_PORT=str(TEST_LISTENER.getsockname()[1]),
    DATABASE_URL=os.environ.get("TEST_DATABASE_URL", ""),
    REDIS_URL=f"{_redis}/{os.environ.get('PYTEST_XDIST_WORKER', 'gw0')[2:]}" if _redis else "",
)

from audinote_site.settings import *  # noqa: E402, F403
from audinote_site.settings import DATABASES  # noqa: E402

# Not an in-memory database, because the server's threads and the test use separate connections.
DATABASES["default"]["TEST"] = {
    "NAME": f"test_audinote_{os.getpid()}" if os.environ["DATABASE_URL"] else f"{_home}/test.sqlite3"
}
if not os.environ["DATABASE_URL"]:
    DATABASES["default"]["OPTIONS"]["init_command"] += "; PRAGMA synchronous=OFF"
AUDINOTE_RATE_LIMITS = False
MAILERS = {"default": {"BACKEND": "django.core.mail.backends.locmem.EmailBackend"}}
PASSWORD_HASHERS = ["django.contrib.auth.hashers.MD5PasswordHasher"]
