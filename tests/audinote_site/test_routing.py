import pytest
from django.db import OperationalError
from django.db.backends.base.base import BaseDatabaseWrapper

from audinote_site import routing
from mcp_gateway.transports import sse
from tests.support.clients import http


@pytest.mark.parametrize(
    ("proxies", "expected"), [([], "10.0.0.2"), (["10.0.1.0/24"], "10.0.0.2"), (["10.0.0.0/24"], "b")]
)
def test_forwarded_address_is_used_only_from_a_trusted_proxy(settings, monkeypatch, portal, proxies, expected):
    addresses = []

    async def record_address(scope, receive, send):
        addresses.append(scope["client"][0])

    settings.AUDINOTE_TRUSTED_PROXIES = proxies
    monkeypatch.setattr(sse, "open_stream", record_address)
    scope = {"type": "http", "path": "/mcp/sse", "client": ("10.0.0.2", 1), "headers": [(b"x-forwarded-for", b"a, b")]}
    portal.call(routing.build_application(), scope, None, None)
    assert addresses == [expected]


def test_pages_and_oauth_return_503_with_retry_after_during_an_outage(server, owner, monkeypatch):
    def fail_to_connect(*arguments):
        raise OperationalError("unable to open database file")

    refresh = {"grant_type": "refresh_token", "refresh_token": "audrt_a", "client_id": "a"}
    with monkeypatch.context() as patch:
        patch.setattr(BaseDatabaseWrapper, "cursor", fail_to_connect)
        page = http.get(server, headers={"Accept": "text/html", "Cookie": f"sessionid={'a' * 32}"})
        token, health = http.post(f"{server}/mcp/oauth/token", data=refresh), http.get(f"{server}/healthz")
    assert {(response.status_code, response.headers["retry-after"]) for response in (page, token, health)} == {
        (503, "5")
    }
    assert ("Try again" in page.text, token.json()) == (True, {"error": "temporarily_unavailable"})
    assert http.get(f"{server}/healthz").status_code == 200
