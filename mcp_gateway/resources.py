"""MCP resources: the member's profile, a meeting's details, and the guides in `guides/`."""

from importlib.resources import files
from typing import Any

from accounts.access import Access
from accounts.selectors import get_member
from audinote_common.exceptions import ServiceError
from mcp_gateway.pagination import serialize_result
from mcp_gateway.schemas import MeetingArguments
from mcp_gateway.tools.meetings import get_meeting

MIME_TYPE = "application/json"
PROFILE_URI, MEETING_URI_PREFIX, GUIDE_URI_PREFIX = "app://profile", "app://meeting/", "app://docs/"
GUIDE_TITLES = {"getting-started": "Getting started", "safe-editing": "Safe editing", "credits": "Credits"}


def _build_entry(uri: str, name: str, description: str) -> dict[str, str]:
    uri_key = "uriTemplate" if "{" in uri else "uri"
    return {uri_key: uri, "name": name, "description": description, "mimeType": MIME_TYPE}


RESOURCE_LISTING = [
    _build_entry(PROFILE_URI, "profile", "The member's display name and locale."),
    *(_build_entry(GUIDE_URI_PREFIX + slug, slug, f"Guide: {title}.") for slug, title in GUIDE_TITLES.items()),
]
TEMPLATE_LISTING = [
    _build_entry(MEETING_URI_PREFIX + "{meeting_id}", "meeting", "A meeting's details, by an id from list_meetings."),
    _build_entry(GUIDE_URI_PREFIX + "{slug}", "docs", f"A guide: {', '.join(GUIDE_TITLES)}."),
]


def read_guide(slug: str) -> str:
    return files("mcp_gateway").joinpath("guides", f"{slug}.md").read_text(encoding="utf-8")


def _get_resource_data(access: Access, uri: str) -> Any:
    if uri == PROFILE_URI:
        return {"name": get_member(access.actor_id).name or None, "locale": access.locale}
    if uri.startswith(MEETING_URI_PREFIX):
        return get_meeting(access, MeetingArguments.parse({"meeting_id": uri.removeprefix(MEETING_URI_PREFIX)}))
    if uri.startswith(GUIDE_URI_PREFIX) and (slug := uri.removeprefix(GUIDE_URI_PREFIX)) in GUIDE_TITLES:
        return {"slug": slug, "title": GUIDE_TITLES[slug], "text": read_guide(slug)}
    raise ServiceError("not_found", "Unknown `uri`. See resources/list and resources/templates/list.", "uri")


def read_resource(access: Access, uri: str) -> dict[str, Any]:
    access.require_plan()
    text = serialize_result({"untrusted_source_material": True, "data": _get_resource_data(access, uri)})
    return {"contents": [{"uri": uri, "mimeType": MIME_TYPE, "text": text}]}
