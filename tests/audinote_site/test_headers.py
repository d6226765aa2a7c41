"""Security and caching headers of pages, error pages and static files."""

import re
import runpy
import warnings

import pytest
from django.test import Client

from audinote_site.settings import base, web
from tests.support.clients import http

PAGES = ["/account/", "/account/password/", "/account/two-step/", "/account/logins/", "/admin/", "/nowhere"]


@pytest.mark.parametrize("path", PAGES)
def test_signed_in_page_forbids_caching_framing_and_inline_code(outsider, client, path):
    assert client.get(path).status_code in (302, 404)
    client.force_login(outsider)
    response = client.get(path)
    policy = response["Content-Security-Policy"]
    assert "no-store" in response["Cache-Control"]
    assert ("frame-ancestors 'none'" in policy, "unsafe" in policy, "http" in policy) == (True, False, False)
    assert ("form-action" in policy) == (path != "/account/password/")
    assert not re.search(r"<style|\sstyle=|<script(?![^>]*\ssrc=)|\son\w+=", response.text)


@pytest.mark.parametrize("path", ["email/", "password/set/", "social/signup/", "social/google/login/token/"])
def test_unused_allauth_pages_are_not_routed(owner, client, path):
    client.force_login(owner)
    assert client.get(f"/account/{path}").status_code == 404


def test_error_pages_say_what_to_do(db):
    assert "AUDINOTE_URL" in Client().get("/account/login/", headers={"host": "other.example.com"}).text
    assert "reload the page" in Client(enforce_csrf_checks=True).post("/account/login/").text


def test_server_error_page_has_the_content_security_policy(db, monkeypatch):
    monkeypatch.setattr("accounts.selectors.is_signup_form_open", lambda: 1 / 0)
    response = Client(raise_request_exception=False).get("/account/login/")
    assert (response.status_code, "Something went wrong" in response.text) == (500, True)
    assert "default-src 'none'" in response["Content-Security-Policy"]


def test_https_install_enforces_https_except_for_the_health_check(db, client, settings, monkeypatch):
    monkeypatch.setattr(base, "AUDINOTE_URL", "https://notes.example.com")
    for name, value in runpy.run_path(web.__file__).items():
        if name.startswith(("SECURE_", "CSRF_", "SESSION_")):
            setattr(settings, name, value)
    assert client.get("/healthz", headers={"host": "web:8000"}).status_code == 200
    insecure = client.get("/account/login/", headers={"x-forwarded-proto": "https"})
    assert insecure.url == "https://notes.example.com/account/login/"
    secure = client.get("/account/login/", secure=True)
    assert (secure["Strict-Transport-Security"], secure.cookies["csrftoken"]["secure"]) == ("max-age=31536000", True)


def test_static_file_is_immutable_only_at_its_versioned_url(server, transactional_db):
    with warnings.catch_warnings(record=True) as caught_warnings:
        warnings.simplefilter("always")
        stylesheet_url = re.search(r"/static/css/audinote.css\?v=\w+", http.get(f"{server}/account/login/").text)[0]
        current, stale = http.get(server + stylesheet_url), http.get(f"{server}{stylesheet_url}0")
    assert ("immutable" in current.headers["cache-control"], stale.headers["cache-control"]) == (
        True,
        "max-age=60, public",
    )
    assert (current.headers["content-type"].startswith("text/css"), "--accent" in current.text) == (True, True)
    assert http.get(server + stylesheet_url, headers={"if-none-match": current.headers["etag"]}).status_code == 304
    assert not [warning for warning in caught_warnings if "synchronous" in str(warning.message)]
