"""The MCP tools. Importing this package registers them in `TOOLS`."""

from mcp_gateway.registry import TOOLS
from mcp_gateway.tools import (  # noqa: F401
    folders_and_tags,
    lifecycle,
    meetings,
    notes,
    people,
    recaps,
    search,
    summaries,
    todos,
    transcripts,
)

__all__ = ["TOOLS"]
