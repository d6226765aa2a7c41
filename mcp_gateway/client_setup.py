"""Setup instructions for each MCP client, used by the setup page and by the generated example files."""

import base64
import json
import shlex
from typing import NamedTuple
from urllib.parse import urlencode

from django.utils.translation import gettext as _


class ClientSetup(NamedTuple):
    slug: str
    name: str
    steps: str
    snippet: str
    # The extension of the generated example file. Empty if the client has none.
    extension: str = ""
    # A cloud client connects from its vendor's servers, so it can't use a loopback address.
    is_cloud: bool = False
    install_url: str = ""


def list_client_setups(origin: str, bridge_path: str = "/path/to/audinote-mcp") -> list[ClientSetup]:
    url = f"{origin}/mcp"
    cursor_query = urlencode({"name": "audinote", "config": base64.b64encode(json.dumps({"url": url}).encode())})
    bridge_config = {"command": bridge_path, "env": {"AUDINOTE_MCP_URL": url, "AUDINOTE_MCP_API_KEY": "aud_YOUR_KEY"}}
    return [
        ClientSetup(
            slug="claude",
            name="Claude",
            steps=_("Open Settings, Connectors, Add custom connector. Paste this address, and leave the rest empty."),
            snippet=url,
            is_cloud=True,
        ),
        ClientSetup(
            slug="chatgpt",
            name="ChatGPT",
            steps=_("Turn on developer mode in Settings, then create a connector with this address and OAuth."),
            snippet=url,
            is_cloud=True,
        ),
        ClientSetup(
            slug="claude-code",
            name="Claude Code",
            steps=_("Run this, then type /mcp in Claude Code to sign in."),
            # Without `--scope user`, the server is available only in the current directory.
            snippet=f"claude mcp add --scope user --transport http audinote {shlex.quote(url)}",
            extension="sh",
        ),
        ClientSetup(
            slug="claude-desktop",
            name="Claude Desktop",
            steps=_(
                "This uses the local stdio bridge, so it needs no public address. Make an API key, add this to "
                "claude_desktop_config.json with your key in it, and restart Claude."
            ),
            snippet=json.dumps({"mcpServers": {"audinote": bridge_config}}, indent=2),
            extension="json",
        ),
        ClientSetup(
            slug="cursor",
            name="Cursor",
            steps=_("Use the button, or add this to ~/.cursor/mcp.json. Cursor then asks you to sign in."),
            snippet=json.dumps({"mcpServers": {"audinote": {"url": url}}}, indent=2),
            extension="json",
            install_url=f"cursor://anysphere.cursor-deeplink/mcp/install?{cursor_query}",
        ),
        ClientSetup(
            slug="vscode",
            name="VS Code",
            steps=_("Add this to .vscode/mcp.json and start the server from there. VS Code then asks you to sign in."),
            snippet=json.dumps({"servers": {"audinote": {"type": "http", "url": url}}}, indent=2),
            extension="json",
        ),
        ClientSetup(
            slug="opencode",
            name="OpenCode",
            steps=_("Add this to opencode.json, then run: opencode mcp auth audinote"),
            snippet=json.dumps({"mcp": {"audinote": {"type": "remote", "url": url, "enabled": True}}}, indent=2),
            extension="json",
        ),
        ClientSetup(
            slug="codex",
            name="Codex",
            steps=_("Add this to ~/.codex/config.toml, then run: codex mcp login audinote"),
            snippet=f"[mcp_servers.audinote]\nurl = {json.dumps(url)}",
            extension="toml",
        ),
        ClientSetup(
            slug="gemini-cli",
            name="Gemini CLI",
            steps=_("Add this to ~/.gemini/settings.json, then type: /mcp auth audinote"),
            snippet=json.dumps({"mcpServers": {"audinote": {"httpUrl": url}}}, indent=2),
            extension="json",
        ),
    ]


def build_curl_example(origin: str) -> str:
    return f'curl {origin}/mcp/actions/list_meetings \\\n  -H "X-API-Key: $AUDINOTE_KEY" -d \'{{"limit": 5}}\''
