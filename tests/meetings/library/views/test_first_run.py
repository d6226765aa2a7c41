"""Creating the first account and signing in with two steps, in Chromium."""

from playwright.sync_api import expect

from accounts.models import Member
from accounts.services import links
from tests.accounts.conftest import PASSWORD, generate_totp_code


def click_button(page, name):
    page.get_by_role("button", name=name, exact=True).click()


def sign_in_with_code(page, code):
    click_button(page, "Sign out")
    page.get_by_label("Email").fill("mina@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    click_button(page, "Sign in")
    page.get_by_label("Code").fill(code)
    click_button(page, "Sign in")


def test_first_run_then_sign_out_then_two_step_sign_in(page):
    page.context.new_cdp_session(page).send("Emulation.setTimezoneOverride", {"timezoneId": "Asia/Bangkok"})
    page.context.grant_permissions(["clipboard-read", "clipboard-write"])
    page.goto(links.issue_first_run_url())
    page.get_by_label("Email").fill("mina@example.com")
    page.get_by_label("Password").fill(PASSWORD)
    click_button(page, "Create account")
    page.get_by_role("link", name="Account", exact=True).click()
    assert Member.objects.values_list("is_admin", "timezone").get() == (True, "Asia/Bangkok")

    page.get_by_role("link", name="Two-step sign-in").click()
    page.get_by_role("link", name="Set up").click()
    page.wait_for_load_state()
    click_button(page, "Copy")
    expect(page.get_by_role("button", name="Copied")).to_be_visible()
    secret = page.evaluate("navigator.clipboard.readText()")
    page.get_by_label("Code", exact=True).fill(generate_totp_code(secret))
    click_button(page, "Turn on")
    recovery_codes = page.locator("#recovery-codes").inner_text().split()
    page.reload()
    assert recovery_codes[0] not in page.content()

    for code in (generate_totp_code(secret, 1), recovery_codes[0]):
        sign_in_with_code(page, code)
    page.get_by_role("link", name="Admin").click()
    page.get_by_role("link", name="Members").click()
    page.get_by_role("link", name="mina@example.com").click()
    page.goto("/account/logins/")
    # Playwright dismisses a confirmation that has no handler.
    click_button(page, "Sign out everywhere")
    page.reload()
    page.once("dialog", lambda dialog: dialog.accept())
    click_button(page, "Sign out everywhere")
    expect(page.get_by_text("signed out everywhere")).to_be_visible()
