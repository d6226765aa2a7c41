from django.conf import settings
from django.urls import include, path

from audinote_site.health import check_health, handle_server_error

_modules = [
    "meetings.library.urls",
    "meetings.recordings.urls",
    "accounts.urls",
    "apikeys.urls",
    "oauth_provider.urls",
    "actions_api.uploads.urls",
]
if settings.MCP_ENABLED:
    _modules += ["mcp_gateway.urls", "actions_api.urls"]

handler500 = handle_server_error
urlpatterns = [path("healthz", check_health), *(path("", include(module)) for module in _modules)]
