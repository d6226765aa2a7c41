import os
import struct
import threading
from functools import partial
from uuid import uuid4

import numpy as np
import pytest

from accounts import credits
from audinote_common.exceptions import ServiceError
from benchmarks.installation import wait_until
from meetings.jobs import queue
from meetings.jobs.queue import list_due_job_ids, run_job
from meetings.library.imports.discovery import find_sources
from meetings.library.imports.pipeline import import_files
from meetings.library.services.documents import attach_file
from meetings.models import Job, Meeting
from meetings.recordings import storage, tasks, transcription
from meetings.recordings.backends import base
from meetings.recordings.models import Part
from meetings.recordings.selectors import get_transcription_progress
from meetings.recordings.services import retry_transcription
from meetings.services.deletion import delete_meeting_as_owner, trash_meeting
from meetings.services.meetings import create_draft
from meetings.storage import get_meeting_directory
from meetings.transcripts.selectors import get_speaker_names, list_named_turns
from tests.support.concurrency import run_concurrently
from tests.support.fake_model import API_KEY, NO_RESPONSE, FakeEndpoint, FakeResponse, build_error_response
from tests.support.fake_speech import build_transcription_response, encode_media, encode_wav, generate_tone
from tests.support.imports import build_sources, build_vtt, import_one_file
from tests.support.library import assign_plan, run_jobs
from tests.support.whisper import get_whisper_model

SHORT_WAV, LONG_WAV = encode_wav(generate_tone(2)), encode_wav(generate_tone(61))


def run_jobs_and_reload(meeting):
    run_jobs()
    return Meeting.objects.get(pk=meeting.pk)


def get_balance_minutes(owner):
    return credits.get_balance(owner.pk).total


def test_recording_is_charged_once_by_decoded_duration_and_transcribed(owner, access, endpoint):
    assign_plan(owner, monthly_minutes=10)
    # Make the header claim a duration of one second.
    flac = bytearray(encode_media("flac", "flac", generate_tone(61)))
    flac[22:26] = struct.pack(">I", 16_000)
    reports = run_concurrently(*[partial(import_flac, access, bytes(flac))] * 2)
    assert sorted(report.outcome for report in reports) == ["duplicate", "imported"]
    assert (Meeting.objects.get().status, get_balance_minutes(owner)) == ("processing", 8)

    meeting = run_jobs_and_reload(reports[0].meeting)
    assert (meeting.status, meeting.language, meeting.duration_ms, get_balance_minutes(owner)) == (
        "ready",
        "en",
        61_000,
        8,
    )
    assert list_named_turns(meeting.pk) == [("", 0, 1000, "The zebrafish budget is approved.", False)]
    assert (meeting.speaker_count, meeting.summaries.count(), Part.objects.count()) == (0, 1, 0)
    assert meeting.recording.path.read_bytes() == flac
    (request,) = endpoint.requests
    assert request.headers["authorization"] == f"Bearer {API_KEY}"
    assert request.fields == {"model": "fake", "response_format": "verbose_json"}

    trash_meeting(access, meeting.pk)
    assert import_one_file(access, "renamed.bin", bytes(flac)).outcome == "restored"
    delete_meeting_as_owner(access, meeting.pk)
    assert not get_meeting_directory(meeting.pk).exists()


def import_flac(access, data):
    return import_files(access, build_sources({"call.flac": data}))[0]


def test_insufficient_credits_create_no_meeting_or_job(owner, access, endpoint):
    assign_plan(owner, monthly_minutes=1)
    assert import_one_file(access, "a.wav", LONG_WAV, folder="New").error.code == "insufficient_credits"
    assert (Meeting.objects.count(), Job.objects.count(), get_balance_minutes(owner)) == (0, 0, 1)


def test_failure_keeps_the_audio_and_refunds_and_a_retry_resumes(owner, access, endpoint, settings, caplog):
    assign_plan(owner, monthly_minutes=10)
    settings.AUDINOTE_SPEECH_MAX_MB = 1
    endpoint.set_responses(
        build_transcription_response((1, 2, "First.", "A"), (2, 3, "Second.", "Ana")), build_error_response(500)
    )
    meeting = run_jobs_and_reload(import_one_file(access, "a.wav", LONG_WAV, language="pt-BR").meeting)
    assert (meeting.status, get_balance_minutes(owner), meeting.recording.path.read_bytes()) == ("failed", 10, LONG_WAV)
    assert get_transcription_progress(meeting.pk, meeting.status).error["code"] == "engine_failed"
    assert "HTTP 500" in caplog.text
    assert API_KEY not in caplog.text
    first = endpoint.requests[0]
    endpoint.requests.clear()

    endpoint.set_responses(
        build_transcription_response((1, 2, "Third.", "A"), (2, 99, "Fourth.", "Ana")), build_transcription_response()
    )
    retry_transcription(access, meeting.pk)
    with pytest.raises(ServiceError, match="being transcribed"):
        retry_transcription(access, meeting.pk)
    meeting = run_jobs_and_reload(meeting)
    assert (meeting.status, meeting.language, get_balance_minutes(owner)) == ("ready", "pt-BR", 8)
    requests = [first, *endpoint.requests]
    assert np.array_equal(np.concatenate([request.samples for request in requests]), generate_tone(61))
    assert all(int(r.headers["content-length"]) <= 10**6 and r.fields["language"] == "pt" for r in requests)
    turns = list_named_turns(meeting.pk)
    assert [turn.speaker for turn in turns] == ["Speaker A", "Ana", "Speaker A (part 2)", "Ana"]
    assert (turns[2].start_ms, meeting.duration_ms) == (len(first.samples) // 16 + 1000, 61_000)
    assert get_speaker_names(meeting.pk) == {"Speaker A": "", "Ana": "Ana", "Speaker A (part 2)": ""}


@pytest.mark.parametrize(
    ("response", "code"),
    [
        (build_error_response(401), "engine_failed"),
        (FakeResponse("<html>"), "engine_failed"),
        (FakeResponse({"segments": [{"start": "soon"}]}), "engine_failed"),
        (FakeResponse({}, 307, {"Location": "/elsewhere"}), "engine_failed"),
        (build_transcription_response(), "no_transcript"),
    ],
)
def test_invalid_response_fails_the_job_and_reimporting_retries(access, endpoint, response, code):
    endpoint.set_responses(response, FakeResponse({"text": "No times came. Only words."}))
    meeting = run_jobs_and_reload(import_one_file(access, "a.wav", SHORT_WAV).meeting)
    assert (get_transcription_progress(meeting.pk, meeting.status).error["code"], len(endpoint.requests)) == (code, 1)
    assert import_one_file(access, "a.wav", SHORT_WAV).meeting.status == "processing"
    turns = list_named_turns(run_jobs_and_reload(meeting).pk)
    assert [turn[1:] for turn in turns] == [(0, 1120, "No times came.", True), (1120, 2000, "Only words.", True)]


def test_silence_is_not_sent_and_a_failed_meeting_accepts_a_transcript_file(access, endpoint):
    meeting = run_jobs_and_reload(import_one_file(access, "a.wav", encode_wav(generate_tone(5) * 0)).meeting)
    assert (meeting.status, endpoint.requests) == ("failed", [])
    assert import_one_file(access, "a.vtt", build_vtt(), into=meeting.pk).meeting.status == "ready"


def test_draft_accepts_a_recording_and_keeps_its_title(access, endpoint):
    draft = create_draft(access, uuid4(), "Kick-off")
    meeting = run_jobs_and_reload(
        import_one_file(access, "GMT20260918-080717_Recording.wav", SHORT_WAV, into=draft).meeting
    )
    assert (meeting.pk, meeting.title, meeting.status, meeting.date_source) == (draft, "Kick-off", "ready", "name")
    assert import_one_file(access, "b.wav", encode_wav(generate_tone(1)), into=draft).error.code == "conflict"


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        (encode_media("mp4", None, video="mpeg4"), "no audio"),
        (encode_media("mp4", "aac")[:500], "damaged"),
        (encode_wav(generate_tone(0)), "no audio"),
        (encode_wav(np.ones(24 * 3600 + 1, np.int16), rate=1), "24 hours"),
    ],
    ids=["video only", "truncated", "empty", "too long"],
)
def test_untranscribable_file_is_rejected_with_its_cause(access, endpoint, data, cause):
    assert cause in import_one_file(access, "a.mp4", data).error.message
    assert not Meeting.objects.exists()


def test_recording_over_4_gb_is_rejected(access, endpoint, tmp_path):
    (path := tmp_path / "a.wav").write_bytes(SHORT_WAV)
    os.truncate(path, 4 * 10**9 + 1)
    assert "4 GB" in import_files(access, list(find_sources(path)))[0].error.message


def test_missing_engine_error_includes_the_pip_command(access, monkeypatch):
    monkeypatch.setattr(base, "find_spec", lambda name: None)
    error = import_one_file(access, "a.wav", SHORT_WAV).error
    assert error.code == "engine_missing"
    assert "-m pip install " in error.message
    assert "[audio]" in error.message


def test_unloadable_model_fails_the_job(access, settings, tmp_path, caplog):
    settings.AUDINOTE_SPEECH_MODEL = str(tmp_path)
    assert run_jobs_and_reload(import_one_file(access, "a.wav", SHORT_WAV).meeting).recording.error == "engine_failed"
    assert "AUDINOTE_SPEECH_MODEL" in caplog.text


def test_cached_model_loads_without_contacting_the_hub(settings, monkeypatch, tmp_path):
    cached = tmp_path / "models--someone--whisper"
    (cached / "refs").mkdir(parents=True)
    (cached / "refs/main").write_text("0" * 40)
    (cached / "snapshots").mkdir()
    (cached / "snapshots" / ("0" * 40)).symlink_to(get_whisper_model())
    hub_requests = []
    with FakeEndpoint(None, None) as hub:
        hub.verify_request = lambda *_: hub_requests.append(1) or True
        monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path))
        monkeypatch.setattr("huggingface_hub.constants.ENDPOINT", hub.url)
        settings.AUDINOTE_SPEECH_MODEL = "someone/whisper"
        with transcription.load_speech_backend().open_transcriber():
            assert not hub_requests
        settings.AUDINOTE_SPEECH_MODEL = "someone/another"
        with pytest.raises(ServiceError, match="engine failed"), transcription.load_speech_backend().open_transcriber():
            pass
    assert hub_requests


def test_transcription_does_not_block_document_extraction(access, meeting, endpoint):
    extracted = threading.Event()
    endpoint.set_responses(
        lambda _: build_transcription_response((0, 1, "Last.")) if extracted.wait(10) else build_error_response(400)
    )
    recorded = import_one_file(access, "a.wav", SHORT_WAV).meeting
    attach_file(access, meeting.pk, "Agenda", b"Travel.")

    def drain_queue(queue):
        """Run one job at a time, oldest first, as a worker does."""
        for job_id in list_due_job_ids(queue):
            run_job(job_id)
        if meeting.documents.get().text == "Travel.":
            extracted.set()

    run_concurrently(*(partial(drain_queue, queue) for queue in queue.JobQueue))
    assert Meeting.objects.get(pk=recorded.pk).status == "ready"


def test_abandoned_spool_files_are_deleted():
    with storage.SpoolFile() as old, storage.SpoolFile() as recent:
        os.utime(old.path, (0, 0))
        tasks.delete_abandoned_spool_files()
        assert (old.path.exists(), recent.path.exists()) == (False, True)


def test_transcription_resumes_after_the_server_is_killed(install, endpoint, tmp_path):
    install.environment |= {
        "AUDINOTE_SPEECH_URL": endpoint.url,
        "AUDINOTE_SPEECH_MODEL": "x",
        "AUDINOTE_SPEECH_MAX_MB": "1",
    }
    endpoint.set_responses(
        build_transcription_response((0, 1, "Before.")), NO_RESPONSE, build_transcription_response((0, 1, "After."))
    )
    (tmp_path / "a.wav").write_bytes(encode_wav(generate_tone(40)))
    install.run_command("member", "add", "mina@example.com")
    assert "waiting for transcription" in install.run_command("import", "a.wav")
    install.start_server()
    wait_until(lambda: len(endpoint.requests) == 2)
    install.server.kill()
    install.start_server()
    wait_until(lambda: install.run_query("SELECT status FROM meetings_meeting") == [("ready",)])
    assert install.run_query("SELECT text FROM transcripts_turn ORDER BY position") == [("Before.",), ("After.",)]
