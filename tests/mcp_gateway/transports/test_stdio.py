"""The stdio bridge's start-up and errors. test_parity.py checks its results."""

import subprocess
import sys

import pytest

from apikeys.services import revoke_all_keys
from benchmarks.installation import find_free_port
from tests.support.clients import BRIDGE_EXECUTABLE
from tests.support.library import add_key


@pytest.mark.parametrize(
    ("url", "secrets", "hint"),
    [
        ("{server}/mcp", {}, "exactly one"),
        ("{server}/mcp", {"API_KEY": "aud_a", "ACCESS_TOKEN": "b"}, "exactly one"),
        ("localhost:8000", {"API_KEY": "aud_a"}, "AUDINOTE_MCP_URL must be"),
        ("http://127.0.0.1:{closed}/mcp", {"API_KEY": "aud_a"}, "Can't connect"),
        ("{server}/wrong", {"API_KEY": "aud_a"}, "not an MCP endpoint"),
        ("{server}", {"API_KEY": "aud_a"}, "rejected the credential"),
    ],
)
def test_invalid_setting_is_reported_on_stderr_only(server, transactional_db, url, secrets, hint):
    environment = {f"AUDINOTE_MCP_{name}": value for name, value in secrets.items()}
    environment["AUDINOTE_MCP_URL"] = url.format(server=server, closed=find_free_port())
    process = subprocess.run([BRIDGE_EXECUTABLE], env=environment, input="", capture_output=True, text=True, timeout=60)
    assert (process.returncode, process.stdout, len(process.stderr.splitlines())) == (1, "", 1)
    assert hint in process.stderr
    assert "aud_a" not in process.stderr


def test_help_names_the_settings():
    assert "AUDINOTE_MCP_URL" in subprocess.check_output([BRIDGE_EXECUTABLE, "--help"], env={}, text=True)


def test_bridge_does_not_import_django():
    script = (
        "import sys, mcp_gateway.transports.stdio, mcp_gateway.transports.bridge; sys.exit('django' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", script]).returncode == 0


def test_revoked_key_is_a_tool_error_and_the_bridge_keeps_running(connect, owner):
    bridge = connect(add_key(owner), transport="stdio")
    revoke_all_keys(owner)
    assert [bridge.get_outcome("get_credits") for _ in range(2)] == ["unauthorized"] * 2
