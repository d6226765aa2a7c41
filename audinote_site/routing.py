"""The site's ASGI application, with the client address and scheme that its reverse proxy implies."""

from typing import Any, cast

from django.conf import settings
from starlette.types import ASGIApp, Receive, Scope, Send
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from actions_api.asgi import mount_endpoints


def build_application() -> ASGIApp:
    endpoints, scheme = mount_endpoints(), settings.AUDINOTE_URL.partition(":")[0]

    async def application(scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] == "http":
            # The proxy terminates TLS, and AUDINOTE_URL, unlike a header, can't be forged.
            scope["scheme"] = scheme
        await endpoints(scope, receive, send)

    if proxies := settings.AUDINOTE_TRUSTED_PROXIES:
        return cast(ASGIApp, ProxyHeadersMiddleware(cast(Any, application), proxies))
    return application
