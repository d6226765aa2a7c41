import pytest

from tests.support.oauth import HttpBrowser, OAuthClient


@pytest.fixture(autouse=True)
def running_server(server, transactional_db):
    """Start the server for every test in this directory."""


@pytest.fixture
def owner_browser(owner):
    return HttpBrowser(owner)


@pytest.fixture
def outsider_browser(outsider):
    return HttpBrowser(outsider)


@pytest.fixture
def app():
    """A public client, registered dynamically."""
    return OAuthClient.register()


@pytest.fixture
def tokens(app, owner_browser):
    """The token response for a read-only connection of `owner` to `app`."""
    return app.obtain_tokens(owner_browser)
