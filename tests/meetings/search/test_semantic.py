"""Semantic search, with a real model from the hub."""

import random
import shutil
import subprocess
import sys

import pytest
from django.utils import timezone

from benchmarks.installation import find_free_port
from meetings.jobs import queue
from meetings.models import IS_PENDING, Job
from meetings.search import embeddings, ranking
from meetings.search.indexing import maintenance
from meetings.search.models import Vector
from tests.meetings.search.support import build_filler_lines, clear_index_cache
from tests.support.library import LINES, add_meeting, run_jobs

MODEL = "Xenova/all-MiniLM-L6-v2"
HEAVY_MODULES = {"numpy", "onnxruntime", "tokenizers", "tantivy", "huggingface_hub", "av", "faster_whisper"}
TRANSCRIPTS = {
    "first": [("Ana", "We need two more engineers, so let us post the job and interview candidates next week.")],
    "second": [("Ben", "The remote runs out of charge in a day, so we will fit a larger rechargeable cell.")],
    "third": LINES,
}


@pytest.fixture(autouse=True)
def search_model(settings):
    settings.AUDINOTE_SEARCH_MODEL = MODEL


@pytest.fixture
def library(owner):
    return {title: add_meeting(owner, title, lines) for title, lines in TRANSCRIPTS.items()}


def list_vector_ids():
    return set(Vector.objects.values_list("pk", flat=True))


def test_semantic_search_starts_after_the_embedding_job_and_keyword_search_before(library, searcher):
    assert (searcher.search_titles("engineers"), searcher.search_titles("hiring new staff")) == (["first"], [])
    assert searcher.search("engineers")["searched"] == {"meetings": 3, "semantic": False}
    assert Job.objects.filter(kind="embedding", queue="slow").count() == 1
    run_jobs()
    assert searcher.search_titles("hiring new staff") == ["first"]
    assert [match["speaker"] for match in searcher.search_matches("What did we decide about battery life?")] == ["Ben"]
    assert searcher.list_titles("hiring") == searcher.search_titles('"hiring new staff"') == []
    for unrelated_query in ["penguin migration in Antarctica", "What did we decide about the wedding?", "sourdough"]:
        assert searcher.search(unrelated_query) == {
            "meetings": [],
            "next_cursor": None,
            "searched": {"meetings": 3, "semantic": True},
        }


def test_hamming_prefilter_keeps_the_relevant_passage(owner, library, searcher, monkeypatch):
    add_meeting(owner, lines=build_filler_lines(250))
    run_jobs()
    monkeypatch.setattr(ranking, "MAX_EXACT_PASSAGES", 6)
    assert searcher.search_titles("hiring new staff") == ["first"]


def test_speaker_filter_ignores_the_similarity_of_other_speakers_text(owner, searcher):
    add_meeting(owner, lines=[*TRANSCRIPTS["first"], ("Kai", "Fine by me.")])
    run_jobs()
    assert (
        len(searcher.search_matches("hiring new staff", speaker="Ana")),
        searcher.search_titles("hiring new staff", speaker="Kai"),
    ) == (1, [])


def test_unsupported_language_falls_back_to_keyword_search(owner, library, searcher):
    thai = add_meeting(owner, "Plan", [("Kai", "งบประมาณปีหน้าจะเพิ่มขึ้น")])
    german = add_meeting(owner, "Haus", [("Kai", "Wir haben die Rechnung noch nicht bezahlt, und das ist nicht gut.")])
    run_jobs()
    for query, meeting_id, expected in [
        ("งบประมาณ", None, ["Plan"]),
        ("ข้าวผัด", None, []),
        ("Was ist mit der Rechnung?", None, ["Haus"]),
        ("Rechnung", german.pk, ["Haus"]),
        ("budget", thai.pk, []),
    ]:
        result = searcher.search(query, meeting_id=meeting_id)
        assert ([row["title"] for row in result["meetings"]], result["searched"]["semantic"]) == (expected, False)
    assert searcher.search_titles("Rechnung") == ["Haus"]


def test_edit_keeps_the_vectors_of_unchanged_passages(owner, searcher):
    meeting = add_meeting(owner, lines=[("Ana", "A typo."), *build_filler_lines(200), *TRANSCRIPTS["first"] * 4])
    run_jobs()
    before = list_vector_ids()
    searcher.call_tool("set_speaker_name", meeting_id=meeting.pk, speaker_label="Kai", name="Kai Lindqvist")
    run_jobs()
    assert list_vector_ids() == before
    searcher.call_tool(
        "correct_transcript", meeting_id=meeting.pk, expected_revision=1, find="typo", replace="much longer word"
    )
    result = searcher.search("hiring new staff")
    assert (len(result["meetings"]), result["searched"]["semantic"]) == (1, False)
    run_jobs()
    assert 1 <= len(before - list_vector_ids()) <= 3 < len(before) / 4
    assert searcher.search("hiring new staff")["searched"]["semantic"]


def test_incrementally_updated_index_matches_a_reloaded_one(owner, searcher):
    choose = random.Random(1).choice
    transcripts = [*TRANSCRIPTS.values()] * 3
    meetings = [
        add_meeting(owner, f"M{n}", [*build_filler_lines(n * 9), *lines]) for n, lines in enumerate(transcripts)
    ]

    def run_queries():
        return [
            searcher.search(query)
            for query in ("hiring new staff", "What did we decide about battery life?", "cost of trips")
        ]

    for iteration in range(12):
        searcher.call_tool("append_meeting_notes", meeting_id=choose(meetings).pk, text=f"Note {iteration}.")
        run_jobs()
        if iteration % 3 == 2:
            maintenance.refresh_indexes(build=False)
        results = run_queries()
        assert all(result["meetings"] and result["searched"]["semantic"] for result in results)
        if iteration % 2:
            clear_index_cache()
            assert run_queries() == results


def test_long_meeting_is_embedded_in_time_slices(owner, monkeypatch):
    monkeypatch.setattr(embeddings, "TIME_SLICE_SECONDS", 0)
    monkeypatch.setattr(embeddings, "INSERT_BATCH_SIZE", 2)
    add_meeting(owner, lines=build_filler_lines(80))
    Job.objects.update(due_at=timezone.now())
    queue.run_job(Job.objects.get(kind="embedding").pk)
    assert (len(list_vector_ids()), Job.objects.filter(IS_PENDING, kind="embedding").count()) == (2, 1)
    run_jobs()
    assert len(list_vector_ids()) > 4


def test_switching_to_a_local_model_reembeds_the_library(library, searcher, settings, tmp_path):
    run_jobs()
    before = list_vector_ids()
    settings.AUDINOTE_SEARCH_MODEL = str(tmp_path / "model")
    embeddings.enqueue_missing_embeddings()
    run_jobs()
    assert Job.objects.get(kind="embedding").error == "operation_unavailable"
    assert (searcher.search_titles("engineers"), searcher.search("engineers")["searched"]["semantic"]) == (
        ["first"],
        False,
    )
    shutil.copytree(embeddings._get_model_directory(MODEL, download=False), tmp_path / "model")
    embeddings.enqueue_missing_embeddings()
    run_jobs()
    assert (len(list_vector_ids()), list_vector_ids() & before) == (len(before), set())
    for _ in range(2):
        assert searcher.search_titles("hiring new staff") == ["first"]
        clear_index_cache()
    embeddings.enqueue_missing_embeddings()
    assert not Job.objects.exclude(state="done").exists()


@pytest.mark.standalone
def test_waiting_for_jobs_ends_when_the_hub_is_unreachable(install, tmp_path):
    closed_port_url = f"http://127.0.0.1:{find_free_port()}"
    install.environment |= {
        "AUDINOTE_SEARCH_MODEL": MODEL,
        "HF_ENDPOINT": closed_port_url,
        "HF_HUB_CACHE": str(tmp_path / "hub"),
    }
    install.run_command("member", "add", "mina@example.com")
    install.run_command("import", "--sample")
    assert install.run_command("jobs", "--wait").endswith("0 jobs pending, 1 failed.")


@pytest.mark.standalone
def test_startup_imports_no_heavy_library():
    code = (
        "import sys, django; django.setup(); import mcp_gateway.tools; "
        "import meetings.search.tasks, meetings.recordings.views; "
        f"print(sorted({HEAVY_MODULES} & set(sys.modules)))"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout.strip() == "[]"
