import sysconfig
from pathlib import Path

from django.conf import settings
from django.http import HttpRequest, HttpResponse
from django.shortcuts import render
from django.views.decorators.http import require_safe

from mcp_gateway.client_setup import build_curl_example, list_client_setups
from mcp_gateway.reference import build_text_reference


@require_safe
def show_client_setup(request: HttpRequest) -> HttpResponse:
    origin, is_loopback = settings.AUDINOTE_URL, settings.AUDINOTE_LOOPBACK
    if is_loopback:
        # The visitor is on this machine, so show the bridge's real path, and list local clients first.
        bridge_path = str(Path(sysconfig.get_path("scripts"), "audinote-mcp"))
        clients = sorted(list_client_setups(origin, bridge_path), key=lambda client: client.is_cloud)
    else:
        clients = list_client_setups(origin)
    context = {"origin": origin, "is_loopback": is_loopback, "clients": clients, "curl": build_curl_example(origin)}
    return render(request, "mcp_gateway/developers.html", context)


@require_safe
def show_text_reference(request: HttpRequest) -> HttpResponse:
    return HttpResponse(build_text_reference(settings.AUDINOTE_URL), content_type="text/plain; charset=utf-8")
