"""The two official SDKs, given only the `/mcp` URL, with a member in real Chromium."""

import json
import os
import queue
import subprocess
import threading
from concurrent.futures import Future
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import anyio
import httpx2
import pytest
from django.utils import timezone
from mcp import Client
from mcp.client.auth import OAuthClientProvider
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.auth import AuthorizationCodeResult, OAuthClientMetadata
from playwright.sync_api import expect

from oauth_provider.models import AccessToken, RefreshToken
from tests.support.oauth import parse_query
from tests.support.programs import require_program

TYPESCRIPT_DIRECTORY = Path(__file__).parents[1] / "typescript"
PASSWORD = "a long fictional passphrase"


@pytest.fixture
def redirect_uri():
    class CallbackHandler(BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"Connected.")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), CallbackHandler) as listener:
        threading.Thread(target=listener.serve_forever, args=(0.01,), daemon=True).start()
        yield f"http://127.0.0.1:{listener.server_port}/callback"
        listener.shutdown()


class MemoryTokenStorage:
    tokens = client = None

    async def get_tokens(self):
        return self.tokens

    async def set_tokens(self, tokens):
        self.tokens = tokens

    async def get_client_info(self):
        return self.client

    async def set_client_info(self, client):
        self.client = client


@contextmanager
def start_python_sdk(portal, url, redirect_uri):
    """Yield a step function like `client.mjs`: it returns a tool result, or `{"open": url}` if consent is needed."""
    (sender, receiver), results = anyio.create_memory_object_stream(1), queue.Queue()

    async def open_page(authorization_url):
        results.put({"open": authorization_url})

    async def receive_redirect():
        return AuthorizationCodeResult(**parse_query(await receiver.receive()))

    async def run_client():
        metadata = OAuthClientMetadata(client_name="Python SDK", redirect_uris=[redirect_uri])
        auth = OAuthClientProvider(url, metadata, MemoryTokenStorage(), open_page, receive_redirect)
        await receiver.receive()
        async with (
            httpx2.AsyncClient(auth=auth, verify=False, timeout=60) as session,
            Client(streamable_http_client(url, http_client=session)) as client,
        ):
            while True:
                results.put((await client.call_tool("list_meetings", {})).structured_content)
                await receiver.receive()

    def run_step(redirect_url=""):
        portal.call(sender.send, redirect_url)
        result = results.get(timeout=60)
        return result.result() if isinstance(result, Future) else result

    task = portal.start_task_soon(run_client)
    task.add_done_callback(results.put)
    try:
        yield run_step
    finally:
        task.cancel()


@contextmanager
def start_typescript_sdk(portal, url, redirect_uri):
    command = [require_program("node"), "client.mjs", url, redirect_uri]
    if not (TYPESCRIPT_DIRECTORY / "node_modules").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)("Run `npm install` in tests/typescript.")
    with subprocess.Popen(
        command, cwd=TYPESCRIPT_DIRECTORY, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as node:

        def run_step(redirect_url=""):
            print(redirect_url, file=node.stdin, flush=True)
            return json.loads(node.stdout.readline())

        yield run_step


@pytest.mark.parametrize("start_sdk", [start_python_sdk, start_typescript_sdk])
def test_sdk_authorizes_calls_refreshes_and_loses_access_on_disconnect(
    server, portal, page, redirect_uri, owner, meeting, start_sdk
):
    owner.set_password(PASSWORD)
    owner.save()
    with start_sdk(portal, f"{server}/mcp", redirect_uri) as run_step:
        page.goto(run_step()["open"])
        page.get_by_label("Email").fill(owner.email)
        page.get_by_label("Password").fill(PASSWORD)
        page.get_by_role("button", name="Sign in").click()
        expect(page.get_by_role("heading")).to_contain_text("SDK")
        expect(page.get_by_role("radio", name="Read only")).to_be_checked()
        page.get_by_role("button", name="Allow").click()
        page.wait_for_url(f"{redirect_uri}?*")
        assert run_step(page.url)["meetings"][0]["id"] == meeting.pk

        AccessToken.objects.update(expires=timezone.now())
        assert run_step()["meetings"][0]["id"] == meeting.pk
        assert list(RefreshToken.objects.order_by("pk").values_list("uses", flat=True)) == [1, 0]

        page.goto("/account/connections")
        page.get_by_role("button", name="Disconnect").click()
        expect(page.get_by_text("No assistant is connected")).to_be_visible()
        assert list(run_step()) == ["open"]
