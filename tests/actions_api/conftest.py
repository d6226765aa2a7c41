from tests.support.fake_speech import endpoint  # noqa: F401
