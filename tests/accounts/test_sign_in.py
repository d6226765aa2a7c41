from datetime import timedelta

import pytest
from allauth.usersessions.models import UserSession
from django.contrib.sessions.models import Session
from django.test import Client
from django.utils import timezone

from accounts.models import Link
from accounts.services import links, members
from accounts.tasks import delete_expired_records
from apikeys.models import ApiKey
from audinote_common.db.write_buffer import flush_write_buffers
from tests.accounts.conftest import (
    NEW_PASSWORD,
    PASSWORD,
    build_password_form,
    enable_two_step,
    generate_totp_code,
    get_signed_in_email,
    sign_in,
)
from tests.support.library import add_key, snapshot_database

FIREFOX = "Mozilla/5.0 (Windows NT 10.0; Win64; x64; rv:140.0) Gecko/20100101 Firefox/140.0"


@pytest.mark.parametrize(
    ("next_url", "expected_url"),
    [("/account/logins/", "/account/logins/"), ("//example.net", "/"), ("http://localhost/", "/")],
)
def test_sign_in_redirects_only_within_the_site(member, client, next_url, expected_url):
    response = client.post("/account/login/", {"login": " MINA@example.com", "password": PASSWORD, "next": next_url})
    assert (response.url, get_signed_in_email(client)) == (expected_url, member.email)


def test_repeated_wrong_passwords_block_sign_in(member):
    assert [get_signed_in_email(sign_in(member, "a wrong guess")) for _ in range(5)] == [None] * 5
    assert get_signed_in_email(sign_in(member)) is None


def test_rate_limited_sign_in_has_retry_after(member, client, settings):
    settings.ACCOUNT_RATE_LIMITS = {"login": "1/m/ip"}
    responses = [client.post("/account/login/") for _ in range(2)]
    assert [(r.status_code, r.get("Retry-After")) for r in responses] == [(200, None), (429, "60")]


def test_two_step_requires_a_valid_unused_code(member):
    code = generate_totp_code(enable_two_step(member))
    first, second = sign_in(member), sign_in(member)
    for bad in ({}, {"code": ""}, {"code": "ก\0"}, {"code": "12345"}):
        assert first.post("/account/login/code/", bad).status_code == 200
    assert get_signed_in_email(first) is None
    for browser in (first, second):
        browser.post("/account/login/code/", {"code": code})
    assert (get_signed_in_email(first), get_signed_in_email(second)) == (member.email, None)


def test_old_session_reauthenticates_before_changing_two_step(member, settings):
    browser = sign_in(member)
    assert browser.get("/account/two-step/app/activate/").status_code == 200
    session = browser.session
    session["signed_in_at"] -= 301
    session.save()
    redirect_url = browser.get("/account/two-step/app/activate/").url
    assert redirect_url.startswith("/account/confirm/")
    response = browser.post(redirect_url, {"password": PASSWORD}, follow=True)
    assert response.request["PATH_INFO"] == "/account/two-step/app/activate/"


@pytest.mark.parametrize("revoke", [False, True])
def test_password_change_ends_other_sessions_and_optionally_revokes_keys(member, outsider, signed_out_members, revoke):
    add_key(member), add_key(outsider)
    browser, other_browser, link = sign_in(member), sign_in(member), links.issue_reset_link(member).url
    browser.post("/account/password/", build_password_form(current=PASSWORD, revoke_keys=revoke))
    assert (get_signed_in_email(browser), get_signed_in_email(other_browser), signed_out_members) == (
        member.email,
        None,
        [member],
    )
    assert [login.session_key for login in UserSession.objects.all()] == [browser.session.session_key]
    assert Client().get(link).status_code == 404
    assert ApiKey.objects.filter(revoked_at=None).count() == (1 if revoke else 2)
    assert (get_signed_in_email(sign_in(member)), get_signed_in_email(sign_in(member, NEW_PASSWORD))) == (
        None,
        member.email,
    )


@pytest.mark.parametrize(
    ("change", "field"),
    [({"current": "not it"}, "current"), ({"again": "x"}, "again"), ({"password": "x", "again": "x"}, "password")],
)
def test_invalid_password_change_reports_the_field_and_changes_nothing(member, signed_out_members, change, field):
    response = sign_in(member).post("/account/password/", build_password_form(current=PASSWORD) | change)
    assert (list(response.context["form"].errors), signed_out_members, get_signed_in_email(sign_in(member))) == (
        [field],
        [],
        member.email,
    )


def test_only_the_member_can_list_and_end_their_sessions(member, outsider, client):
    browser, other_browser = sign_in(member), sign_in(member, user_agent=FIREFOX)
    other = UserSession.objects.get(user_agent=FIREFOX)
    get_signed_in_email(other_browser), flush_write_buffers()
    assert UserSession.objects.get(pk=other.pk).last_seen_at > other.last_seen_at
    assert "Firefox on Windows" in browser.get("/account/logins/").text
    client.force_login(outsider)
    assert client.post(f"/account/logins/{other.pk}/end/").status_code == 404
    browser.post(f"/account/logins/{other.pk}/end/")
    assert (get_signed_in_email(browser), get_signed_in_email(other_browser)) == (member.email, None)
    browser.post("/account/logout/")
    assert (get_signed_in_email(browser), UserSession.objects.count()) == (None, 0)


def test_sign_out_everywhere_ends_incomplete_sign_ins(member, outsider, client, signed_out_members):
    client.force_login(outsider)
    browser, other_browser = sign_in(member), sign_in(member)
    secret = enable_two_step(member)
    incomplete = sign_in(member)
    browser.post("/account/logins/end/")
    incomplete.post("/account/login/code/", {"code": generate_totp_code(secret)})
    assert [get_signed_in_email(session) for session in (browser, other_browser, incomplete, client)] == [
        None,
        None,
        None,
        outsider.email,
    ]
    assert signed_out_members == [member]


def test_reactivation_does_not_restore_sessions_or_links(member):
    browser = sign_in(member)
    urls = [links.issue_reset_link(member).url, links.invite_member("kai@example.com", invited_by=member).url]
    members.deactivate_member(member)
    response = Client().post("/account/login/", {"login": member.email, "password": PASSWORD}, follow=True)
    assert (response.status_code, "deactivated" in response.text) == (403, True)
    members.activate_member(member)
    assert (get_signed_in_email(browser), [Client().get(url).status_code for url in urls]) == (None, [404, 404])


def test_periodic_task_deletes_expired_sessions_and_links(member):
    old, fresh = sign_in(member), sign_in(member)
    expired, valid = links.issue_reset_link(member).link, links.issue_reset_link(member).link
    past = timezone.now() - timedelta(seconds=1)
    Session.objects.filter(pk=old.session.session_key).update(expire_date=past)
    Link.objects.filter(pk=expired.pk).update(expires_at=past)
    delete_expired_records()
    assert (Session.objects.count(), UserSession.objects.count(), Link.objects.get()) == (1, 1, valid)
    assert get_signed_in_email(fresh) == member.email


@pytest.mark.parametrize(
    ("preferences", "cookie", "expected"),
    [
        ({}, "Asia/Tokyo", ("Asia/Tokyo", "th")),
        ({}, "../etc", ("UTC", "th")),
        ({"timezone": "UTC", "locale": "en"}, "Asia/Tokyo", ("UTC", "en")),
    ],
)
def test_first_sign_in_takes_unset_preferences_from_the_browser(transactional_db, preferences, cookie, expected):
    kai = members.create_member("kai@example.com", password=PASSWORD, **preferences)
    for zone, language in [(cookie, "th-TH,en;q=0.8"), ("Europe/Oslo", "en")]:
        browser = Client(headers={"accept_language": language})
        browser.cookies["audinote_timezone"] = zone
        browser.post("/account/login/", {"login": kai.email, "password": PASSWORD})
    kai.refresh_from_db()
    assert (kai.timezone, kai.locale) == expected


def test_profile_sets_the_time_zone_and_language_of_every_page(member):
    browser = sign_in(member)
    before = snapshot_database()
    bad = browser.post("/account/", {"name": "x" * 201, "timezone": "Mars", "locale": "xx"})
    assert (len(bad.context["form"].errors), snapshot_database()) == (3, before)
    browser.post("/account/", {"name": "<b>Mina</b>", "timezone": "Asia/Kathmandu", "locale": "th", "is_admin": "on"})
    UserSession.objects.update(created_at="2026-01-05T00:00:00Z")
    page = browser.get("/account/logins/").text
    assert ('lang="th"' in page, "05:45" in page, "<b>" in browser.get("/account/").text) == (True, True, False)
    assert browser.get("/admin/", follow=True).status_code == 403
    assert browser.get("/account/").text.count('<option value="Asia/Kathmandu" selected>') == 1
