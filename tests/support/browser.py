"""Playwright fixtures for Chromium. Any console error fails the test."""

import os
from pathlib import Path

import pytest
from django.conf import settings
from django.test import Client
from playwright.sync_api import sync_playwright

from tests.support.programs import require_program

AXE_DIRECTORY = Path(__file__).parents[1] / "axe" / "node_modules" / "axe-core"
CHROMIUM_ARGUMENTS = [
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-sync",
    "--disable-quic",
]


@pytest.fixture(scope="session")
def browser():
    # Playwright runs an event loop in the test's thread, so Django would reject synchronous queries.
    os.environ["DJANGO_ALLOW_ASYNC_UNSAFE"] = "true"
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=require_program("chromium"), args=CHROMIUM_ARGUMENTS)


@pytest.fixture
def page(transactional_db, server, browser):
    context = browser.new_context(base_url=server)
    context.set_default_timeout(20_000)
    page = context.new_page()
    page.errors = []

    def record_console_error(message):
        if message.type == "error":
            page.errors.append(message.text)

    page.on("console", record_console_error)
    page.on("pageerror", lambda error: page.errors.append(str(error)))
    yield page
    context.close()
    assert page.errors == []


def sign_in(page, member):
    """Set the session cookie of `member`, bypassing the sign-in form."""
    client = Client()
    client.force_login(member)
    name = settings.SESSION_COOKIE_NAME
    page.context.add_cookies([{"name": name, "value": client.cookies[name].value, "url": settings.AUDINOTE_URL}])


def list_accessibility_violations(page):
    """Return `(rule ID, HTML of each node)` for the serious and critical violations that axe-core finds."""
    require_program("axe.min.js", AXE_DIRECTORY, mode=os.R_OK)
    page.evaluate((AXE_DIRECTORY / "axe.min.js").read_text())
    return [
        (violation["id"], [node["html"] for node in violation["nodes"]])
        for violation in page.evaluate("axe.run()")["violations"]
        if violation["impact"] in ("serious", "critical")
    ]
