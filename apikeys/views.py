"""The API keys page, and the same operations as JSON at `/api/keys`."""

from contextlib import suppress
from typing import TYPE_CHECKING, Annotated, Any

from django.conf import settings
from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse, JsonResponse
from django.shortcuts import get_object_or_404, redirect, render
from django.utils.translation import gettext_lazy as _
from django.views.decorators.http import require_http_methods, require_POST, require_safe
from pydantic import Field

from accounts.access import Level
from accounts.views.helpers import get_post_data, get_signed_in_member
from apikeys import selectors, services
from apikeys.constants import MAX_KEY_FOLDERS, MAX_KEYS
from apikeys.forms import KeyForm
from audinote_common.exceptions import ServiceError
from meetings.grants.selectors import filter_recently_revoked
from meetings.grants.views import (
    JsonBody,
    build_grant_rows,
    parse_json_body,
    parse_scope_level,
    render_grant_activity,
    session_json_view,
)

if TYPE_CHECKING:
    from apikeys.models import ApiKey


@login_required
@require_http_methods(["GET", "HEAD", "POST"])
def list_keys(request: HttpRequest) -> HttpResponse:
    """List the member's keys. A POST creates one."""
    member = get_signed_in_member(request)
    form = KeyForm(get_post_data(request), member_id=member.pk)
    secret = ""
    if form.is_valid():
        options = {name: form.cleaned_data[name] for name in ("name", "level", "folders", "can_upload")}
        try:
            # There is no redirect, because the secret would have to be stored until the next request.
            _key, secret = services.create_key(member, **options)
            form = KeyForm(member_id=member.pk)
        except ServiceError as error:
            form.add_error(None, error.message)
    context = {
        "form": form,
        "secret": secret,
        "rows": build_grant_rows(member.pk, selectors.filter_active_keys(member).reverse()),
        "revoked_grants": filter_recently_revoked(selectors.filter_keys(member)),
        "limit": MAX_KEYS,
        "mcp_url": settings.MCP_ENABLED and f"{settings.AUDINOTE_URL}/mcp",
    }
    return render(request, "apikeys/list.html", context)


@login_required
@require_safe
def show_key_activity(request: HttpRequest, pk: str) -> HttpResponse:
    key = get_object_or_404(selectors.filter_keys(get_signed_in_member(request)), pk=pk)
    return render_grant_activity(request, "apikeys/activity.html", key)


@login_required
@require_POST
def submit_key_revocation(request: HttpRequest, pk: str) -> HttpResponse:
    member = get_signed_in_member(request)
    key = get_object_or_404(selectors.filter_keys(member), pk=pk)
    with suppress(ServiceError):  # The key is already revoked if the form was submitted twice.
        services.revoke_key(member, key.pk)
    messages.success(request, _("The key is revoked. It stops on its next request."))
    return redirect("api_keys")


class CreateKeyBody(JsonBody):
    name: str = ""
    mcp_scopes: list[str] = Level.READ.scopes
    folders: Annotated[list[str], Field(min_length=1, max_length=MAX_KEY_FOLDERS)] | None = None
    upload: bool = False


def _serialize_key(key: ApiKey) -> dict[str, Any]:
    return {
        "id": key.pk,
        "name": key.name,
        "hint": key.hint,
        "mcpScopes": key.scopes.split(),
        "upload": key.can_upload,
        "allMeetings": key.all_meetings,
        "folders": key.folder_ids,
        "createdAt": key.created_at,
        "lastUsedAt": key.last_used_at,
    }


@require_http_methods(["GET", "POST"])
@session_json_view
def list_or_create_keys_json(request: HttpRequest) -> HttpResponse:
    member = get_signed_in_member(request)
    if request.method == "GET":
        return JsonResponse({"keys": [_serialize_key(key) for key in selectors.filter_active_keys(member)]})
    body = parse_json_body(request, CreateKeyBody)
    level = parse_scope_level(body.mcp_scopes, "mcpScopes")
    key, secret = services.create_key(member, name=body.name, level=level, folders=body.folders, can_upload=body.upload)
    return JsonResponse({"secret": secret} | _serialize_key(key), status=201)


@require_http_methods(["DELETE"])
@session_json_view
def revoke_key_json(request: HttpRequest, pk: str) -> HttpResponse:
    services.revoke_key(get_signed_in_member(request), pk)
    return JsonResponse({"ok": True})
