"""Helpers for the pages and JSON routes that manage API keys and OAuth connections."""

from collections.abc import Callable, Iterable
from functools import wraps
from typing import TYPE_CHECKING, NamedTuple

from django.core.paginator import Paginator
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import render
from django.utils.translation import gettext_lazy as _
from django.views.decorators.csrf import ensure_csrf_cookie
from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic.alias_generators import to_camel

from accounts.access import Access, Level
from accounts.selectors import filter_activity
from accounts.views.helpers import get_signed_in_member
from audinote_common.exceptions import ServiceError
from meetings.grants.forms import LEVEL_LABELS
from meetings.grants.selectors import get_folder_paths, get_meeting_titles
from meetings.selectors.meetings import build_meeting_url

if TYPE_CHECKING:
    from meetings.grants.models import Grant

ACTIVITY_PAGE_SIZE = 50
_OUTCOME_LABELS = {
    "ok": _("Done"),
    "forbidden": _("Not allowed"),
    "insufficient_scope": _("Above its level"),
    "not_found": _("Missing or out of scope"),
    "plan_required": _("Not on your plan"),
}


class GrantRow(NamedTuple):
    """The context of `grants/details.html`."""

    grant: Grant
    folder_paths: list[str]

    @property
    def level_label(self) -> object:
        return None if self.grant.level is None else LEVEL_LABELS[self.grant.level]


def build_grant_rows(member_id: int, grants: Iterable[Grant]) -> list[GrantRow]:
    paths = get_folder_paths(member_id)
    return [GrantRow(grant, sorted(paths[pk] for pk in grant.folder_ids if pk in paths)) for grant in grants]


def render_grant_activity(request: HttpRequest, template_name: str, grant: Grant) -> HttpResponse:
    """Render one page of the tool calls of `grant`. Activity rows store only IDs, so deleted meetings are counted."""
    member = get_signed_in_member(request)
    paginator = Paginator(filter_activity(member.pk, grant.credential), ACTIVITY_PAGE_SIZE)
    page = paginator.get_page(request.GET.get("page"))
    titles = get_meeting_titles(Access.for_owner(member), (pk for activity in page for pk in activity.meeting_ids))
    entries = [
        {
            "activity": activity,
            "outcome_label": _OUTCOME_LABELS.get(activity.outcome, activity.outcome.replace("_", " ").capitalize()),
            "links": [(build_meeting_url(pk), titles[pk]) for pk in activity.meeting_ids if pk in titles],
            "missing_count": sum(pk not in titles for pk in activity.meeting_ids),
        }
        for activity in page
    ]
    (row,) = build_grant_rows(member.pk, [grant])
    return render(request, template_name, {"row": row, "page": page, "entries": entries})


def session_json_view(view: Callable[..., HttpResponse]) -> Callable[..., HttpResponse]:
    """Require a browser session, return a `ServiceError` as JSON, and set the CSRF cookie on every response."""

    @wraps(view)
    @ensure_csrf_cookie
    def wrapper(request: HttpRequest, **kwargs: str) -> HttpResponse:
        try:
            if not request.user.is_authenticated:
                raise ServiceError("unauthorized", "Sign in first. This route doesn't accept API keys or tokens.")
            return view(request, **kwargs)
        except ServiceError as error:
            return JsonResponse(error.to_json(), status=error.status)

    return wrapper


class JsonBody(BaseModel):
    """Base class of request bodies, which have camelCase keys."""

    model_config = ConfigDict(strict=True, extra="forbid", alias_generator=to_camel)


def parse_json_body[B: JsonBody](request: HttpRequest, model: type[B]) -> B:
    try:
        return model.model_validate_json(request.body or b"{}")
    except ValidationError as error:
        details = error.errors()[0]
        if not details["loc"]:
            raise ServiceError("invalid_json", "The request body must be one JSON object.") from None
        field = str(details["loc"][0])[:100]
        raise ServiceError("invalid_arguments", f"{field}: {details['msg']}.", field) from None


def parse_scope_level(scopes: list[str], field: str) -> Level:
    if (level := Level.from_scopes(scopes)) is None:
        message = f"{field} is {scopes!r:.100}, but must hold mcp:read, alone or with mcp:append or mcp:write."
        raise ServiceError("invalid_arguments", message, field)
    return level
