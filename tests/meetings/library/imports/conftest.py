from tests.recordings.conftest import endpoint  # noqa: F401
