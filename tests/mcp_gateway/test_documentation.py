"""The client setup page and the generated documents."""

import base64
import json
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest

from mcp_gateway.reference import build_generated_files
from mcp_gateway.tools import TOOLS
from tests.support.clients import http

ROOT = Path(__file__).parents[2]
CLIENT_NAMES = [
    "Claude",
    "Claude Code",
    "Claude Desktop",
    "ChatGPT",
    "Cursor",
    "VS Code",
    "OpenCode",
    "Codex",
    "Gemini CLI",
]


@pytest.mark.parametrize(("name", "text"), build_generated_files().items(), ids=build_generated_files())
def test_generated_file_is_up_to_date(name, text):
    assert (ROOT / name).read_text() == text, "Run `make docs`."


def test_setup_page_shows_and_copies_the_server_url(page, server):
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto("/developers/mcp")
    assert set(CLIENT_NAMES) <= set(page.locator("section h2").all_inner_texts())
    assert all(f"{server}/mcp" in snippet for snippet in page.locator("pre").all_inner_texts())
    assert "public HTTPS address" in page.locator(".notice").inner_text()
    bridge_config = json.loads(page.locator("#claude-desktop pre").inner_text())["mcpServers"]["audinote"]
    assert Path(bridge_config["command"]).is_file()
    (config,) = parse_qs(urlsplit(page.get_by_role("link", name="Add to Cursor").get_attribute("href")).query)["config"]
    assert json.loads(base64.b64decode(config)) == {"url": f"{server}/mcp"}
    page.locator("#claude-code button").click()
    copied = page.evaluate("navigator.clipboard.readText()")
    assert copied == f"claude mcp add --scope user --transport http audinote {server}/mcp"


def test_public_install_shows_no_local_path_or_loopback_warning(client, settings, transactional_db):
    settings.AUDINOTE_URL, settings.AUDINOTE_LOOPBACK = "https://notes.example.com", False
    html = client.get("/developers/mcp").text
    assert "/path/to/audinote-mcp" in html
    assert "public HTTPS address" not in html


def test_text_reference_has_the_guides_and_every_tool(server, transactional_db):
    response = http.get(f"{server}/docs/mcp.txt")
    assert response.headers["content-type"] == "text/plain; charset=utf-8"
    assert all(word in response.text for word in [f"{server}/mcp/sse", "Safe editing", *TOOLS])
