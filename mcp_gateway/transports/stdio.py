"""The `audinote-mcp` command, which starts the stdio bridge. It must not import Django."""

import gc
import logging
import os
import sys
from argparse import ArgumentParser
from contextlib import suppress
from typing import NoReturn
from urllib.parse import urlsplit

import anyio

DEFAULT_URL = "http://localhost:8000/mcp"
SECRET_VARIABLES = ("AUDINOTE_MCP_API_KEY", "AUDINOTE_MCP_ACCESS_TOKEN")
HELP = (
    f"A stdio MCP server, for an assistant to start. It forwards to AUDINOTE_MCP_URL (default {DEFAULT_URL}), "
    f"with {' or '.join(SECRET_VARIABLES)}."
)


def _exit_with_error(message: str) -> NoReturn:
    sys.exit(f"audinote-mcp: {message}")


def _read_url_and_secret() -> tuple[str, str]:
    url = os.environ.get("AUDINOTE_MCP_URL", "").strip() or DEFAULT_URL
    try:
        parts = urlsplit(url)
        is_valid = parts.scheme in ("http", "https") and parts.hostname and parts.port != 0
    except ValueError:
        is_valid = False
    if not is_valid or parts.query or parts.username:
        _exit_with_error(f"AUDINOTE_MCP_URL must be an HTTP(S) URL with no query or user name, like {DEFAULT_URL}.")
    secrets = [secret for name in SECRET_VARIABLES if (secret := os.environ.get(name, "").strip())]
    if len(secrets) != 1:
        _exit_with_error(f"Set exactly one of {' and '.join(SECRET_VARIABLES)}. `audinote key create` creates a key.")
    if not (secrets[0].isascii() and secrets[0].isprintable()):
        _exit_with_error("The credential has non-ASCII or unprintable characters. Copy it again.")
    return url if parts.path.strip("/") else f"{url.rstrip('/')}/mcp", secrets[0]


def main() -> None:
    ArgumentParser(description=HELP).parse_args()
    url, secret = _read_url_and_secret()
    logging.basicConfig(level=logging.CRITICAL)
    # The SDK's import creates only long-lived objects, so garbage collection would only slow start-up.
    gc.disable()
    from mcp_gateway.transports import bridge

    gc.freeze()
    gc.enable()
    with suppress(KeyboardInterrupt):
        error = anyio.run(bridge.run_bridge, url, secret, backend_options={"use_uvloop": sys.platform != "win32"})
        if error:
            _exit_with_error(error)
