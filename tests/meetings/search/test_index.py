"""The index is a cache: it returns no stale text, leaks no invisible meeting, and can always be rebuilt."""

import gc
import random
import shutil
import subprocess
import weakref
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest
from django.db import connection
from hypothesis import given, settings
from hypothesis import strategies as st

from accounts.services.members import erase_member
from meetings.models import Meeting
from meetings.search.indexing import index, maintenance, segments
from meetings.search.selectors import get_index_directory
from meetings.services import deletion
from meetings.services.meetings import rename_meeting, set_meeting_private
from tests.meetings.search.support import SearchClient, build_filler_lines, clear_index_cache
from tests.support.library import add_meeting, build_key_access, run_jobs


def delete_meeting(access, meeting):
    deletion.claim_deletion(access, meeting.pk, deletion.preview_deletion(access, meeting.pk).token)
    deletion.finish_deletion(meeting.pk)


def list_segment_files():
    return sorted(get_index_directory().rglob("*.npz"))


def read_segment_files():
    return b"".join(path.read_bytes() for path in list_segment_files())


def read_index_and_database_files():
    paths = [path for path in get_index_directory().rglob("*") if path.is_file()]
    if connection.vendor == "sqlite":
        database = Path(connection.settings_dict["NAME"])
        paths += database.parent.glob(f"{database.name}*")
    # In a child process, because closing a live SQLite file here would drop this process's locks on it.
    return subprocess.run(["cat", *paths], input=b"", capture_output=True, check=True).stdout.lower()


def test_rename_replaces_the_indexed_title_immediately(access, meeting, searcher):
    assert searcher.search_titles("review") == ["Budget review"]
    rename_meeting(access, meeting.pk, "Budget review", 0, "Spring plan")
    assert (searcher.search_titles("review"), searcher.list_titles("spring plan")) == ([], ["Spring plan"])


def test_replaced_index_is_freed_without_garbage_collection(owner, access, meeting, searcher):
    searcher.search("review")
    old_vectors = weakref.ref(index._index_cache[owner.pk].vectors)
    rename_meeting(access, meeting.pk, "Budget review", 0, "Spring plan")
    gc.disable()
    try:
        searcher.search("review")
        assert old_vectors() is None
    finally:
        gc.enable()


def test_correction_and_speaker_rename_replace_the_indexed_tokens(meeting, searcher):
    assert searcher.search_titles("pricing") == searcher.list_titles("Cho") == ["Budget review"]
    searcher.call_tool(
        "correct_transcript", meeting_id=meeting.pk, expected_revision=0, find="pricing", replace="landing"
    )
    searcher.call_tool("set_speaker_name", meeting_id=meeting.pk, speaker_label="Ben Cho", name="Benedikt Aziz")
    assert (
        searcher.search_titles("pricing")
        == searcher.list_titles("Cho")
        == searcher.search_titles("travel", speaker="Cho")
        == []
    )
    assert "landing page" in searcher.search_matches("landing")[0]["text"]
    assert searcher.search_matches("twelve thousand", speaker="Aziz")[0]["speaker"] == "Benedikt Aziz"


def test_stale_index_returns_no_private_or_deleted_meeting(owner, access):
    scoped_searcher = SearchClient(build_key_access(owner.pk, folder_ids=None))
    _, hidden, deleted = (add_meeting(owner, title) for title in ("kept", "hidden", "deleted"))
    assert len(scoped_searcher.search_titles("travel")) == 3
    set_meeting_private(access, hidden.pk, True)
    delete_meeting(access, deleted)
    for _ in range(2):
        assert scoped_searcher.search_titles("travel") == scoped_searcher.list_titles("travel") == ["kept"]
        assert scoped_searcher.search("travel")["searched"]["meetings"] == 1
        clear_index_cache()


WORDS = ["battery", "batteries", "Kowalski", "Kowalsky", "Rechnung", "Rechnungen", "die", "und", "budget", "rubber"]
transcript_lines = st.lists(
    st.tuples(st.sampled_from(["Ana", "Ana Ruiz"]), st.lists(st.sampled_from(WORDS), min_size=1).map(" ".join)),
    min_size=1,
    max_size=3,
)


@settings(max_examples=10)
@given(
    visible=st.lists(transcript_lines, min_size=1, max_size=3),
    invisible=st.lists(transcript_lines, min_size=3, max_size=3),
    seed=st.integers(),
)
def test_invisible_meetings_affect_no_result(owner, outsider, visible, invisible, seed):
    Meeting.objects.all().delete()
    folder_ids = {add_meeting(owner, lines=lines, folder="Shared").folder_id for lines in visible}
    scoped_searcher, rng = (
        SearchClient(build_key_access(owner.pk, folder_ids=frozenset(folder_ids))),
        random.Random(seed),
    )
    queries = [*WORDS, *(" ".join(rng.sample([*WORDS, "Ruiz"], 3)) for _ in range(5))]

    def run_queries():
        return [
            (
                scoped_searcher.search(query),
                scoped_searcher.search(query, speaker="Ana"),
                scoped_searcher.call_tool("list_meetings", query=query),
            )
            for query in queries
        ]

    before = run_queries()
    add_meeting(owner, lines=invisible[0], folder="Shared", private=True)
    add_meeting(owner, lines=invisible[1], folder="Board")
    add_meeting(outsider, lines=invisible[2])
    clear_index_cache()
    assert run_queries() == before


def test_deleted_meetings_leave_no_tokens_on_disk(owner, access, searcher):
    meetings = []
    for number in range(110):
        word = f"{'gone' if number % 11 else 'kept'}word{number}x"
        meetings.append(
            (word, add_meeting(owner, f"T{word}", [(f"S{word}", f"We said {word}."), *build_filler_lines(5)]))
        )
        if number % 10 == 9:
            assert searcher.search_titles(word) == [f"T{word}"]
    assert len(list_segment_files()) <= segments.MAX_SMALL_SEGMENTS
    assert b"goneword" in read_segment_files()
    for word, meeting in meetings:
        if word.startswith("gone"):
            delete_meeting(access, meeting)
    run_jobs()
    assert b"goneword" not in read_index_and_database_files()
    clear_index_cache()
    for word, _ in meetings[::11]:
        assert searcher.search_matches(f'"said {word}"')[0]["speaker"] == f"S{word}"


def test_refresh_purges_outdated_tokens_and_member_erasure_deletes_the_directory(owner, outsider, access, searcher):
    meeting = add_meeting(owner, "Zeppelin")
    add_meeting(outsider, "Hangar")
    maintenance.refresh_indexes(build=True)
    rename_meeting(access, meeting.pk, "Zeppelin", 0, "Airship")
    maintenance.refresh_indexes(build=True)
    contents = read_segment_files()
    assert (b"zeppelin" in contents, b"airship" in contents, b"hangar" in contents) == (False, True, True)
    erase_member(owner)
    assert {path.stem for path in get_index_directory().iterdir()} == {str(outsider.pk)}


def test_segment_file_format_matches_its_version_suffix(meeting, searcher):
    searcher.search("forecast")
    (path,) = list_segment_files()
    assert path.name.endswith(".1.npz")
    with np.load(path) as archive:
        assert list(archive) == ["offsets", "places", "lines", "passages", "entries", "vocabulary"]
        assert archive["lines"].dtype.names == ("row", "start", "chars", "keys", "speaker", "voice", "joins")
        assert archive["passages"].dtype.names == ("digest", "lines", "keys", "source", "continues")


def flip_one_bit(path):
    data = bytearray(path.read_bytes())
    data[data.index(b"forecast")] ^= 1
    path.write_bytes(data)


def replace_with_file(directory):
    shutil.rmtree(directory)
    directory.write_text("no")


@pytest.mark.parametrize(
    "corrupt_index",
    [
        lambda path: shutil.rmtree(get_index_directory()),
        lambda path: replace_with_file(get_index_directory()),
        lambda path: replace_with_file(path.parent),
        lambda path: path.write_bytes(b""),
        lambda path: path.write_bytes(path.read_bytes()[:900]),
        lambda path: path.rename(path.with_name("older.0.npz")),
        flip_one_bit,
    ],
)
def test_missing_or_corrupt_index_is_rebuilt(owner, meeting, searcher, corrupt_index):
    before = searcher.search("forecast")
    corrupt_index(*list_segment_files())
    assert searcher.search("forecast") == before
    clear_index_cache()
    assert searcher.search("forecast") == before
    assert len(list_segment_files()) == 1


def test_searches_imports_and_purges_run_concurrently(owner, searcher):
    def import_and_search(number):
        try:
            add_meeting(owner, f"Meeting{number}")
            maintenance.refresh_indexes(build=number % 2 == 0)
            return searcher.search_titles(f"meeting{number}")
        finally:
            connection.close()

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(import_and_search, range(16))) == [[f"Meeting{number}"] for number in range(16)]
