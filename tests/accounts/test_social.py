from urllib.parse import parse_qs, urlsplit

import pytest
from allauth.socialaccount.models import SocialAccount
from django.test import Client

from accounts.models import Member
from accounts.selectors import get_member_by_email, is_verified_admin
from accounts.services import links, members
from audinote_site.settings.providers import read_social_providers
from tests.accounts.conftest import (
    NEW_PASSWORD,
    build_password_form,
    enable_two_step,
    generate_totp_code,
    get_signed_in_email,
    sign_in,
)
from tests.support.clients import http
from tests.support.library import snapshot_database


def sign_in_with_provider(provider, email, verified=True, *, browser=None, query=""):
    browser = browser or Client()
    provider.claims = {"sub": f"id-of-{email}", "email": email, "email_verified": verified, "name": "Kai Lund"}
    callback_url = urlsplit(http.get(browser.post(f"/account/social/oidc/{query}").url).headers["location"])
    browser.callback_response = browser.get(f"{callback_url.path}?{callback_url.query}")
    return browser


def test_social_sign_in_works_in_a_browser(owner, provider, page, settings):
    settings.AUDINOTE_SIGNUP = "example.com"
    provider.claims = {"sub": "1", "email": "Kai@example.com", "email_verified": True, "name": "Kai Lund"}
    page.goto("/account/logins/")
    page.get_by_role("button", name="Continue with Acme").click()
    page.get_by_text("This browser").wait_for()
    kai = Member.objects.get(email="kai@example.com")
    assert (kai.name, kai.is_admin, kai.has_usable_password()) == ("Kai Lund", False, False)
    assert "provider-token" not in str(snapshot_database())


@pytest.mark.parametrize(
    ("policy", "email", "verified", "admitted"),
    [
        ("closed", "kai@example.com", True, False),
        ("open", "kai@example.net", False, True),
        ("open", None, False, False),
        ("example.com", "kai@example.com", False, False),
        ("example.com", "kai@example.com", "false", False),
        ("example.com", "kai@example.net", True, False),
    ],
)
def test_signup_setting_applies_to_providers(owner, provider, settings, policy, email, verified, admitted):
    settings.AUDINOTE_SIGNUP = policy
    browser = sign_in_with_provider(provider, email, verified)
    assert (browser.callback_response.status_code, get_signed_in_email(browser)) == (
        (302, email) if admitted else (403, None)
    )
    assert Member.objects.count() == 1 + admitted


@pytest.mark.parametrize("provider_verified", [False, True])
@pytest.mark.parametrize("member_verified", [False, True])
def test_address_matches_a_member_only_if_both_sides_verified_it(
    db, provider, settings, member_verified, provider_verified
):
    settings.AUDINOTE_SIGNUP = "open"
    kai = members.create_member("kai@example.com", verified=member_verified)
    assert get_signed_in_email(sign_in_with_provider(provider, kai.email, provider_verified)) == (
        kai.email if member_verified and provider_verified else None
    )
    assert SocialAccount.objects.count() == (member_verified and provider_verified)


def test_trusted_domain_counts_as_verified(owner, provider, settings, monkeypatch):
    monkeypatch.setenv("AUDINOTE_OIDC_TRUSTED_DOMAINS", "example.com")
    settings.SOCIALACCOUNT_PROVIDERS = read_social_providers()
    assert get_signed_in_email(sign_in_with_provider(provider, owner.email, None)) == owner.email


def test_invitation_can_be_accepted_through_a_provider(owner, provider):
    url = links.invite_member("kai@example.com", is_admin=True).url
    assert get_signed_in_email(sign_in_with_provider(provider, "kai@example.com", False)) is None
    assert get_signed_in_email(sign_in_with_provider(provider, "kai@example.com")) == "kai@example.com"
    assert (is_verified_admin(Member.objects.get(name="Kai Lund")), Client().get(url).status_code) == (
        True,
        404,
    )


def test_provider_does_not_bypass_two_step_or_deactivation(owner, provider):
    secret = enable_two_step(owner)
    browser = sign_in_with_provider(provider, owner.email)
    assert get_signed_in_email(browser) is None
    browser.post("/account/login/code/", {"code": generate_totp_code(secret)})
    assert get_signed_in_email(browser) == owner.email
    members.deactivate_member(owner)
    assert sign_in_with_provider(provider, owner.email).callback_response.url == "/account/inactive/"


def test_member_can_link_and_unlink_only_their_own_accounts(member, outsider, provider, client):
    browser = sign_in_with_provider(
        provider, "other@example.net", False, browser=sign_in(member), query="?process=connect"
    )
    assert "Unlink" in browser.get(browser.callback_response.url).text
    assert get_signed_in_email(sign_in_with_provider(provider, "other@example.net", False)) == member.email
    unlink = f"/account/social/{SocialAccount.objects.get().pk}/unlink/"
    assert sign_in_with_provider(provider, outsider.email).post(unlink).status_code == 404
    browser.post(unlink)
    assert get_signed_in_email(sign_in_with_provider(provider, "other@example.net", False)) is None


def test_member_without_a_password_cannot_unlink_and_must_reauthenticate_to_set_one(owner, provider, settings):
    browser = sign_in_with_provider(provider, owner.email)
    browser.post(f"/account/social/{SocialAccount.objects.get().pk}/unlink/")
    assert SocialAccount.objects.exists()
    settings.ACCOUNT_REAUTHENTICATION_TIMEOUT = 0
    assert "Sign in again" in browser.post("/account/password/", build_password_form(), follow=True).text
    assert (get_signed_in_email(sign_in(owner, NEW_PASSWORD)), NEW_PASSWORD in str(dict(browser.session))) == (
        None,
        False,
    )
    settings.ACCOUNT_REAUTHENTICATION_TIMEOUT = 300
    browser.post("/account/password/", build_password_form())
    assert get_signed_in_email(sign_in(owner, NEW_PASSWORD)) == owner.email


def test_password_reset_evicts_an_unverified_claimant_of_the_address(owner, provider, settings, client):
    settings.AUDINOTE_SIGNUP = "open"
    claimant = sign_in_with_provider(provider, "kai@example.com", False)
    client.post(links.issue_reset_link(get_member_by_email("kai@example.com")).url, build_password_form())
    assert [
        get_signed_in_email(browser)
        for browser in (client, claimant, sign_in_with_provider(provider, "kai@example.com", False))
    ] == [
        "kai@example.com",
        None,
        None,
    ]


def test_provider_errors_return_an_error_status(db, provider, client):
    assert client.get("/account/social/oidc/callback/?code=c&state=made-up").status_code == 401
    assert [client.post(f"/account/social/{name}/").status_code for name in ("google", "other")] == [404, 404]
    provider.is_down = True
    assert client.post("/account/social/oidc/").status_code == 502


@pytest.mark.parametrize(
    ("name", "host"),
    [("google", "accounts.google.com"), ("microsoft", "login.microsoftonline.com"), ("github", "github.com")],
)
def test_each_built_in_provider_is_offered_and_receives_our_callback_url(db, client, settings, monkeypatch, name, host):
    for part in ("ID", "SECRET"):
        monkeypatch.setenv(f"AUDINOTE_{name.upper()}_CLIENT_{part}", "x")
    settings.SOCIALACCOUNT_PROVIDERS = read_social_providers()
    assert f"/account/social/{name}/" in client.get("/account/login/").text
    # The redirect is read, never followed.
    target = urlsplit(client.post(f"/account/social/{name}/").url)
    params = parse_qs(target.query)
    assert (target.netloc, params["code_challenge_method"]) == (host, ["S256"])
    assert params["redirect_uri"] == [f"http://testserver/account/social/{name}/callback/"]
