import shutil

import pytest

from meetings.search import embeddings
from meetings.search.selectors import get_index_directory
from tests.meetings.search.support import SearchClient, clear_index_cache


@pytest.fixture(autouse=True)
def empty_index():
    shutil.rmtree(get_index_directory(), ignore_errors=True)
    embeddings._next_download_times.clear()
    clear_index_cache()


@pytest.fixture
def searcher(access):
    return SearchClient(access)
