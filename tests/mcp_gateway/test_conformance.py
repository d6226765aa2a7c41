"""The MCP project's own conformance suite, through a proxy that adds the key."""

import subprocess
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

from tests.support.clients import build_auth_headers, http
from tests.support.library import add_key
from tests.support.programs import require_program

NPM_BIN_DIRECTORY = Path(__file__).parents[1] / "conformance/node_modules/.bin"
SCENARIOS = ["server-initialize", "ping", "tools-list", "resources-list", "prompts-list", "dns-rebinding-protection"]


@pytest.fixture
def proxy(server, owner, settings):
    key = add_key(owner)

    class KeyAddingProxy(BaseHTTPRequestHandler):
        def forward_request(self):
            body = self.rfile.read(int(self.headers.get("content-length", 0)))
            response = http.request(
                self.command, server + self.path, content=body, headers={**self.headers, **build_auth_headers(key)}
            )
            self.send_response(response.status_code)
            for header in response.headers.items():
                self.send_header(*header)
            self.end_headers()
            self.wfile.write(response.content)

        do_GET = do_POST = do_DELETE = forward_request

    with ThreadingHTTPServer(("127.0.0.1", 0), KeyAddingProxy) as proxy_server:
        threading.Thread(target=proxy_server.serve_forever, args=(0.01,), daemon=True).start()
        # The suite sends the proxy's URL as its Origin.
        url = f"http://localhost:{proxy_server.server_port}"
        settings.AUDINOTE_TRUSTED_ORIGINS = {url}
        yield url
        proxy_server.shutdown()


@pytest.mark.standalone
@pytest.mark.parametrize("scenario", SCENARIOS)
def test_conformance_scenario_passes(proxy, scenario, tmp_path):
    node, suite = require_program("node"), require_program("conformance", NPM_BIN_DIRECTORY)
    command = [node, suite, "server", "--url", f"{proxy}/mcp", "--scenario", scenario]
    process = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True, timeout=120)
    assert process.returncode == 0, process.stdout + process.stderr
    assert ", 0 failed" in process.stdout
