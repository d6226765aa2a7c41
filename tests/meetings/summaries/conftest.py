import pytest

from tests.support.fake_model import serve_fake_model


@pytest.fixture
def model(settings):
    with serve_fake_model(settings) as model:
        yield model
