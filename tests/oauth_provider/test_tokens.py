"""The token, revocation and userinfo endpoints."""

from datetime import timedelta

import pytest
from django.conf import settings
from django.db.models import F
from django.utils import timezone
from hypothesis import given
from hypothesis import settings as hypothesis_settings
from hypothesis import strategies as st

from accounts.access import Level
from benchmarks.fixtures import create_connection
from mcp_gateway.authentication import find_access_for_secret
from oauth_provider.models import AccessToken, AuthorizationCode, Connection, RefreshToken
from oauth_provider.selectors import find_authorization_code, find_refresh_token
from oauth_provider.services import tokens as token_services
from oauth_provider.services.tokens import rotate_refresh_token
from oauth_provider.tasks import purge_expired_oauth_data
from tests.support.clients import build_auth_headers, http, post_rpc
from tests.support.concurrency import run_concurrently
from tests.support.library import add_key, assign_plan
from tests.support.oauth import (
    ALIAS_PREFIX,
    ALL_SCOPES,
    OAUTH_PREFIX,
    OAuthClient,
    get_status_and_error,
    is_access_token_valid,
    parse_redirect,
)

INVALID_GRANT = (400, "invalid_grant")


def backdate_field(model, field, **age):
    model.objects.update(**{field: F(field) - timedelta(**age)})


def test_code_expires_after_five_minutes_and_access_token_after_ten(app, owner_browser):
    expired_code = app.obtain_code(owner_browser)
    backdate_field(AuthorizationCode, "expires", minutes=1)
    code = app.obtain_code(owner_browser)
    backdate_field(AuthorizationCode, "expires", minutes=4)
    assert get_status_and_error(app.exchange_code(expired_code)) == INVALID_GRANT
    response = app.exchange_code(code)
    tokens = response.json()
    assert (tokens["token_type"], tokens["expires_in"], tokens["scope"]) == ("Bearer", 600, "mcp:read offline_access")
    assert response.headers["cache-control"] == "no-store"
    backdate_field(AccessToken, "expires", minutes=9)
    assert is_access_token_valid(tokens)
    backdate_field(AccessToken, "expires", minutes=1)
    assert not is_access_token_valid(tokens)


def test_refresh_token_expires_after_thirty_days(app, tokens):
    backdate_field(RefreshToken, "created", days=29)
    renewed = app.refresh(tokens).json()
    assert is_access_token_valid(renewed)
    backdate_field(RefreshToken, "created", days=30)
    assert get_status_and_error(app.refresh(renewed)) == INVALID_GRANT


def test_code_requires_matching_client_verifier_and_redirect_uri(app, owner_browser):
    code, other = app.obtain_code(owner_browser), OAuthClient.register()
    invalid_cases = [{"code_verifier": "v" * 43}, {"code_verifier": "é"}, {"client_id": other.client_id}]
    for overrides in [*invalid_cases, {"redirect_uri": "https://other.example/"}, {"code": "audac_unknown"}]:
        assert get_status_and_error(app.exchange_code(code, **overrides)) == INVALID_GRANT, overrides
    assert get_status_and_error(app.exchange_code(code, code_verifier=None)) == (400, "invalid_request")
    tokens = app.exchange_code(code).json()
    assert get_status_and_error(other.refresh(tokens)) == INVALID_GRANT
    assert other.post("revoke", token=tokens["refresh_token"]).status_code == 200
    assert is_access_token_valid(tokens)


def test_a_replayed_code_revokes_its_tokens_only_when_client_and_verifier_match(app, owner_browser):
    code = app.obtain_code(owner_browser)
    tokens = app.exchange_code(code).json()
    for overrides in ({"code_verifier": "v" * 43}, {"client_id": OAuthClient.register().client_id}):
        assert get_status_and_error(app.exchange_code(code, **overrides)) == INVALID_GRANT
        assert is_access_token_valid(tokens)
    assert get_status_and_error(app.exchange_code(code)) == get_status_and_error(app.refresh(tokens)) == INVALID_GRANT
    assert not is_access_token_valid(tokens)


def test_concurrent_requests_redeem_a_code_once(app, owner_browser):
    code = app.obtain_code(owner_browser)
    assert sorted(response.status_code for response in run_concurrently(*[lambda: app.exchange_code(code)] * 4)) == [
        200,
        400,
        400,
        400,
    ]


def test_other_grant_types_are_unsupported(app):
    for grant in ("password", "client_credentials", "openid", "urn:ietf:params:oauth:grant-type:device_code"):
        assert get_status_and_error(app.post("token", grant_type=grant)) == (400, "unsupported_grant_type")


def test_malformed_token_request_is_a_client_error(server, app, owner_browser):
    code, url = app.obtain_code(owner_browser), f"{server}{OAUTH_PREFIX}/token"
    for overrides in (
        {"code": "a\0b"},
        {"code": [code, code]},
        {"client_id": "\0"},
        {"grant_type": None},
        {"code": None},
    ):
        assert get_status_and_error(app.exchange_code(code, **overrides)) == (400, "invalid_request"), overrides
    for resource in ("http://[bad", "http://localhost:99999/mcp", "\0"):
        assert get_status_and_error(app.exchange_code(code, resource=resource)) == (400, "invalid_target")
    assert get_status_and_error(http.post(url, json={"grant_type": "authorization_code"})) == (400, "invalid_request")
    assert get_status_and_error(http.get(url)) == (405, "invalid_request")
    for header in (b"Basic !!", b"Basic \xe9", b"Basic AAA6AA==", b"Basic /w==", b"Basic"):
        form = {"grant_type": "authorization_code", "code": code}
        assert http.post(url, data=form, headers={b"Authorization": header}).status_code in (400, 401)
    assert is_access_token_valid(app.exchange_code(code, user="1", client="x", scopes=ALL_SCOPES).json())


def test_no_combination_of_parameters_causes_a_server_error(server, app, owner_browser):
    code, tokens = app.obtain_code(owner_browser), app.obtain_tokens(owner_browser)
    valid_parameters = app.build_parameters(
        code=code, code_verifier=app.verifier, refresh_token=tokens["refresh_token"], token="t"
    )
    values = st.none() | st.text(max_size=8) | st.sampled_from([*map(str, valid_parameters.values())])
    names = st.sampled_from([*valid_parameters, "client_secret", "token_type_hint"])

    @hypothesis_settings(max_examples=30)
    @given(st.sampled_from(["authorization_code", "refresh_token"]), st.dictionaries(names, values, max_size=3))
    def check_parameters(grant, changes):
        for endpoint in ("token", "revoke"):
            assert app.post(endpoint, grant_type=grant, **valid_parameters | changes).status_code in (200, 400, 401)
        assert app.authorize(owner_browser, **changes).status_code in (200, 302, 400)

    check_parameters()


def test_resource_parameter_is_normalized_and_optional(server, app, owner_browser):
    variants = [f"{server}/mcp/", f"{server.upper()}/mcp", f"{server}/mcp/sse", None]
    for authorize_resource, token_resource in zip(variants, reversed(variants), strict=True):
        code = parse_redirect(owner_browser.submit_consent(app.authorize(owner_browser, resource=authorize_resource)))[
            "code"
        ]
        assert is_access_token_valid(tokens := app.exchange_code(code, resource=token_resource).json())
    for other in (
        server,
        f"{server}/api",
        f"{server}/mcp?a",
        f"{server}/mcp#a",
        [app.resource, "https://a.example/mcp"],
    ):
        assert get_status_and_error(app.refresh(tokens, resource=other)) == (400, "invalid_target")


def test_a_token_is_bound_to_this_server_even_when_no_resource_was_named(app, owner_browser, settings):
    app.resource = None
    tokens, code = app.obtain_tokens(owner_browser), app.obtain_code(owner_browser)
    settings.AUDINOTE_URL = "https://moved.example"
    assert find_access_for_secret(tokens["access_token"]) is None
    assert find_refresh_token(tokens["refresh_token"]) is find_authorization_code(code) is None


def test_refresh_can_lower_the_level_but_never_exceed_the_grant(app, owner_browser):
    tokens = app.obtain_tokens(owner_browser, level="append")
    for scope, level in (
        (ALL_SCOPES, Level.APPEND),
        ("mcp:read", Level.READ),
        (None, Level.APPEND),
        ("openid", Level.APPEND),
    ):
        tokens = app.refresh(tokens, scope=scope).json()
        assert tokens["scope"].split() == [*level.scopes, "offline_access"]
        assert find_access_for_secret(tokens["access_token"]).level == level


def test_concurrent_refreshes_all_get_valid_tokens(app, tokens):
    responses = run_concurrently(*[lambda: app.refresh(tokens)] * 8)
    pairs = [response.json() for response in responses]
    assert [response.status_code for response in responses] == [200] * 8
    assert len({pair["refresh_token"] for pair in [tokens, *pairs]}) == 9
    assert all(map(is_access_token_valid, [tokens, *pairs]))
    backdate_field(RefreshToken, "revoked", minutes=9)
    assert all(is_access_token_valid(app.refresh(pair).json()) for pair in pairs)


def test_refresh_token_reuse_after_the_grace_period_revokes_the_connection(app, tokens):
    rotated_tokens = app.refresh(tokens).json()
    backdate_field(RefreshToken, "revoked", seconds=90)
    parallel_tokens = app.refresh(tokens).json()
    assert is_access_token_valid(parallel_tokens)
    backdate_field(RefreshToken, "revoked", seconds=31)
    assert get_status_and_error(app.refresh(tokens)) == INVALID_GRANT
    for pair in (tokens, rotated_tokens, parallel_tokens):
        assert (is_access_token_valid(pair), get_status_and_error(app.refresh(pair))) == (False, INVALID_GRANT)


def test_exceeding_the_refresh_token_use_limit_does_not_revoke_the_connection(app, tokens, monkeypatch):
    monkeypatch.setattr(token_services, "MAX_REFRESH_TOKEN_USES", 2)
    responses = [app.refresh(tokens) for _ in range(3)]
    assert [response.status_code for response in responses] == [200, 200, 429]
    assert is_access_token_valid(app.refresh(responses[0].json()).json())


@pytest.mark.parametrize("repetition", range(5))
def test_disconnect_invalidates_tokens_from_a_concurrent_refresh(app, owner_browser, tokens, repetition):
    path = f"/account/connections/{Connection.objects.get().pk}/disconnect"
    disconnected, *refreshes = run_concurrently(lambda: owner_browser.post(path), *[lambda: app.refresh(tokens)] * 3)
    assert disconnected.status_code == 302
    for response in refreshes:
        if response.status_code == 200:
            assert not is_access_token_valid(response.json())
            response = app.refresh(response.json())
        assert get_status_and_error(response) == INVALID_GRANT


def test_revocation_between_validation_and_rotation_prevents_new_tokens(app, tokens):
    validated = find_refresh_token(tokens["refresh_token"])
    app.post("revoke", token=tokens["access_token"])
    assert rotate_refresh_token(validated, "") is None


@pytest.mark.parametrize("kind", ["access_token", "refresh_token"])
def test_revoking_a_rotated_token_revokes_the_connection(app, tokens, kind):
    rotated_tokens = app.refresh(tokens).json()
    assert app.post("revoke", token="unknown").status_code == 200
    assert get_status_and_error(app.post("revoke", token=tokens[kind], client_id="unknown")) == (401, "invalid_client")
    assert is_access_token_valid(rotated_tokens)
    assert app.post("revoke", token=tokens[kind], token_type_hint="access_token").status_code == 200
    assert not is_access_token_valid(rotated_tokens)
    assert get_status_and_error(app.refresh(rotated_tokens)) == INVALID_GRANT


def test_userinfo_accepts_only_an_access_token(server, owner, owner_browser, tokens):
    for prefix in (OAUTH_PREFIX, ALIAS_PREFIX):
        info = http.get(f"{server}{prefix}/userinfo", headers=build_auth_headers(tokens["access_token"]))
        assert info.json() == {"sub": str(owner.pk), "scope": "mcp:read offline_access"}
    for headers in (
        build_auth_headers(tokens["refresh_token"]),
        build_auth_headers(add_key(owner)),
        owner_browser.cookie_header,
    ):
        assert http.get(f"{server}{ALIAS_PREFIX}/userinfo", headers=headers).status_code == 401


def test_access_token_is_authenticated_in_one_uncached_query(owner, django_assert_num_queries):
    connection, tokens = create_connection(owner, Level.WRITE)
    with django_assert_num_queries(1):
        access = find_access_for_secret(tokens["access_token"])
    assert (access.level, access.credential) == (Level.WRITE, connection.credential)
    assert (access.is_owner, access.can_upload, access.plan_allows_assistants) == (False, False, True)
    assign_plan(owner, allows_assistants=False)
    assert not find_access_for_secret(tokens["access_token"]).plan_allows_assistants
    Connection.objects.update(scopes="mcp:admin")
    assert find_access_for_secret(tokens["access_token"]) is None


def test_valid_token_is_exempt_from_ip_address_rate_limits(server, app, tokens, rate_limits, monkeypatch):
    monkeypatch.setitem(settings.AUDINOTE_RATES, "token", "2/minute")
    monkeypatch.setitem(settings.AUDINOTE_RATES, "invalid", "2/minute")
    assert [app.refresh({"refresh_token": "wrong"}).status_code for _ in range(3)] == [400, 400, 429]
    assert [post_rpc(server, "audat_wrong").status_code for _ in range(3)] == [401, 401, 429]
    assert is_access_token_valid(app.refresh(tokens).json())


def test_purge_deletes_expired_rows_and_keeps_rotated_refresh_tokens(app, tokens):
    renewed = app.refresh(tokens).json()
    backdate_field(AccessToken, "expires", hours=1), backdate_field(AuthorizationCode, "expires", days=2)
    purge_expired_oauth_data()
    assert [model.objects.count() for model in (AuthorizationCode, AccessToken, RefreshToken)] == [0, 0, 2]
    assert is_access_token_valid(app.refresh(renewed).json())
    Connection.objects.update(approved_at=timezone.now() - timedelta(days=400))
    purge_expired_oauth_data()
    assert [model.objects.count() for model in (AccessToken, RefreshToken, Connection)] == [0, 0, 1]
    backdate_field(Connection, "revoked_at", days=91)
    purge_expired_oauth_data()
    assert not Connection.objects.exists()
