"""A failure of the decoder is logged and attributed to the server. A bad file is attributed to the file."""

import av
import pytest

from accounts import credits
from audinote_common.exceptions import ServiceError
from audinote_site import doctor
from audinote_site.logs import RedactingFormatter
from meetings.models import Meeting
from meetings.recordings import probe
from meetings.recordings.selectors import get_transcription_progress
from tests.support.fake_speech import encode_media, encode_wav, generate_tone
from tests.support.imports import import_one_file
from tests.support.library import assign_plan, run_jobs

CLIP = encode_wav(generate_tone(2))


@pytest.fixture
def break_decoder(tmp_path, monkeypatch):
    """Return a function that makes `av.open` run `statement` in child processes."""

    def patch_decoder(statement):
        source = f"import av, os, time\nTAG = 'zebrafish'\ndef fail(*args, **kwargs):\n    {statement}\nav.open = fail"
        (tmp_path / "sitecustomize.py").write_text(source)
        monkeypatch.setenv("PYTHONPATH", str(tmp_path))

    return patch_decoder


def format_log(caplog):
    return "\n".join(map(RedactingFormatter().format, caplog.records))


@pytest.mark.parametrize(
    ("statement", "expected_lines"),
    [
        ("raise TypeError(TAG)", ["in _open_container", "TypeError"]),
        ("raise av.error.MemoryError(12, TAG)", ["in _open_container", "MemoryError"]),
        ("os.abort()", ["in _open_container", "status -6"]),
        ("print(TAG, flush=True); os._exit(0)", ["JSONDecodeError"]),
    ],
)
def test_a_crash_during_import_is_a_logged_server_error(
    access, endpoint, break_decoder, caplog, statement, expected_lines
):
    break_decoder(statement)
    error = import_one_file(access, "a.wav", CLIP).error
    assert (error.status, error.field, "server's audio decoder" in error.message) == (503, None, True)
    assert [line for line in expected_lines if line not in format_log(caplog)] == []
    assert "zebrafish" not in format_log(caplog)
    assert not Meeting.objects.exists()


def test_a_timeout_is_a_server_error(tmp_path, break_decoder, monkeypatch, caplog):
    break_decoder("time.sleep(60)")
    monkeypatch.setattr(probe, "TIMEOUT_SECONDS", 0.1)
    (path := tmp_path / "a.wav").write_bytes(CLIP)
    with pytest.raises(ServiceError, match="server's audio decoder"):
        probe.probe_recording(path, measure=True)
    assert "TimeoutExpired" in format_log(caplog)


def test_a_damaged_file_is_not_a_server_error(access, endpoint, caplog):
    assert import_one_file(access, "a.wav", CLIP[:20]).error.code == "invalid_file"
    assert not caplog.records


@pytest.mark.parametrize("error", [TypeError("zebrafish"), av.error.MemoryError(12, "zebrafish")])
def test_a_crash_during_transcription_is_a_logged_server_error(owner, access, endpoint, monkeypatch, caplog, error):
    def fail(*args, **kwargs):
        raise error

    assign_plan(owner, monthly_minutes=5)
    import_one_file(access, "a.wav", CLIP)
    monkeypatch.setattr(av, "open", fail)
    run_jobs()
    meeting = Meeting.objects.get()
    failure = get_transcription_progress(meeting.pk, meeting.status).error
    assert (failure["code"], "The server failed" in failure["message"]) == ("operation_unavailable", True)
    assert ("in _open_container" in format_log(caplog), "zebrafish" in format_log(caplog)) == (True, False)
    assert (meeting.recording.path.read_bytes(), credits.get_balance(owner.pk).total) == (CLIP, 5)


def test_doctor_decodes_a_generated_clip(break_decoder):
    (check,) = [check for name, check, _ in doctor.list_checks("") if name == "Audio decoder"]
    check()
    break_decoder("raise TypeError")
    with pytest.raises(doctor.CheckError, match="Reinstall the audio extra"):
        check()


@pytest.mark.parametrize(("container", "codec"), [("wav", "pcm_s16le"), ("ogg", "libopus"), ("ipod", "aac")])
def test_a_recording_with_tags_that_are_not_utf8_is_transcribed(access, endpoint, container, codec):
    data = encode_media(container, codec, rate=48_000, title=b"R\xe9union".decode(errors="surrogateescape"))
    assert b"R\xe9union" in data
    import_one_file(access, "recording.bin", data)
    run_jobs()
    assert Meeting.objects.get().status == "ready"
