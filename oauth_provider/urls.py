from django.conf import settings
from django.urls import path

from oauth_provider import views
from oauth_provider.protocol import MCP_PATH, RESOURCE_METADATA_PATH, SSE_PATH

_ENDPOINTS = {
    "authorize": views.show_consent,
    "token": views.exchange_token,
    "register": views.register_dynamic_client,
    "revoke": views.revoke_token,
    "userinfo": views.show_userinfo,
}
_RESOURCE_BY_SUFFIX = {"": MCP_PATH, MCP_PATH: MCP_PATH, SSE_PATH: SSE_PATH}

_routes = [
    *(
        path(RESOURCE_METADATA_PATH.lstrip("/") + suffix, views.show_resource_metadata, {"resource": resource})
        for suffix, resource in _RESOURCE_BY_SUFFIX.items()
    ),
    path(".well-known/oauth-authorization-server", views.show_server_metadata),
    path(".well-known/oauth-authorization-server/api/auth", views.show_server_metadata),
    *(path(f"api/auth/oauth2/{name}", view, name=f"oauth_{name}") for name, view in _ENDPOINTS.items()),
    *(path(f"mcp/oauth/{name}", view) for name, view in _ENDPOINTS.items()),
    path("api/auth/oauth2/consent", views.submit_consent, name="oauth_consent"),
    path("api/admin/mcp/clients", views.create_actions_client),
    path("account/connections", views.list_connections, name="connections"),
    path("account/connections/<slug:pk>", views.show_connection_activity, name="connection"),
    path("account/connections/<slug:pk>/disconnect", views.disconnect_client, name="disconnect"),
]

urlpatterns = _routes if settings.MCP_ENABLED else []
