"""Importing several files at once: grouping, zip archives, `into`, and the media of an export."""

import json
import os
from io import BytesIO
from uuid import uuid4
from zipfile import ZipFile

import docx
import pytest

from accounts.access import Access
from audinote_common.exceptions import ServiceError
from meetings.library.exports.archive import iterate_export_files, stream_export_zip
from meetings.library.imports.discovery import find_sources
from meetings.library.imports.grouping import group_sources
from meetings.library.imports.pipeline import import_files
from meetings.library.services.documents import attach_file
from meetings.models import Job, Meeting
from meetings.recordings.models import Recording
from meetings.recordings.services import retry_transcription
from meetings.selectors.folders import FolderTree
from meetings.services.deletion import trash_meeting
from meetings.services.meetings import attach_text, create_draft
from meetings.storage import get_document_path
from tests.support.fake_speech import encode_media, encode_wav, generate_tone
from tests.support.imports import build_sources, build_vtt, build_zip, import_named_files, import_one_file, write_files
from tests.support.library import run_jobs

WAV = encode_wav(generate_tone(2))
ZOOM = "GMT20260918-080717_Recording"


def build_word_file(*paragraphs):
    document, file = docx.Document(), BytesIO()
    for paragraph in paragraphs:
        document.add_paragraph(paragraph)
    document.save(file)
    return file.getvalue()


@pytest.mark.parametrize(
    "groups",
    [
        ["Sync.vtt sync.mp3", "other.vtt", "third.mp3"],
        ["a/x.vtt", "b/x.mp3"],
        ["Plan.mp3", "Plan_recording.mp3"],
        ["talk.en.vtt talk.mp4", "call.mp3.srt call.mp3", "call2.srt"],
        [
            f"{ZOOM}.transcript.vtt {ZOOM}.cc.vtt {ZOOM}newChat.txt {ZOOM}_1920x1080.mp4 {ZOOM}.m4a",
            "GMT20260919-080717_Recording.m4a",
        ],
        ["closed_caption.txt chat.txt video1234.mp4 audio1234.m4a"],
        ["closed_caption.txt", "video1.mp4", "video2.mp4"],
        ["Plan-Transcript.docx Plan-Recording.mp4", "Plan-Recording2.mp4"],
    ],
)
def test_files_are_grouped_by_stem_or_by_zoom_naming(groups):
    names = " ".join(groups).split()
    files = {name: WAV if name.endswith(("mp3", "mp4", "m4a")) else build_vtt() for name in names}
    actual = [" ".join(str(s.path) for s in g.sources) for g in group_sources(build_sources(files))]
    assert sorted(actual) == sorted(groups)


def test_a_recording_with_its_transcript_is_one_meeting_and_needs_no_engine(access, settings):
    settings.AUDINOTE_SPEECH_MODEL = "off"
    video = encode_media("mp4", "aac", video="mpeg4")
    files = {
        f"{ZOOM}.m4a": encode_media("mp4", "aac"),
        f"{ZOOM}_640x360.mp4": video,
        f"{ZOOM}.transcript.vtt": build_vtt(),
    }
    (report,) = import_named_files(access, files)
    assert (report.outcome, report.turns, report.speakers, report.attached) == (
        "imported",
        1,
        1,
        [f"{ZOOM}_640x360.mp4"],
    )
    assert f"{ZOOM}.m4a was left out" in report.warnings[0]
    recording = Meeting.objects.get(status="ready").recording
    assert (recording.path.read_bytes(), recording.content_type) == (video, "video/mp4")
    assert not Job.objects.filter(kind="transcription").exists()
    assert [(report.outcome, report.attached) for report in import_named_files(access, files)] == [("duplicate", [])]


def test_zip_import_reports_each_file(access):
    trash_meeting(access, import_one_file(access, "old.vtt", build_vtt("Old.")).meeting.pk)
    files = {
        "Calls/Acme/งบ.vtt": build_vtt() + b"\n00:0x:03.000 --> 00:00:04.000\nKept all the same.\n",
        "Calls/Acme/งบ.wav": WAV,
        "Calls/../../old.vtt": build_vtt("Old."),
        "Calls/word.docx": build_word_file("Ana: We ship on Friday.", "Ben: Agreed.", "Ana: Good."),
        "Calls/photo.png": b"\x89PNG\r\n",
        "Calls/inner.zip": build_zip({"a.vtt": build_vtt("Inner.")}),
        "__MACOSX/Calls/._word.docx": b"\0",
    }
    reports = {
        report.name: report for report in import_named_files(access, {"Calls.zip": build_zip(files)}, folder="Work")
    }
    assert {name.removeprefix("Calls.zip/Calls/"): report.outcome for name, report in reports.items()} == {
        "Acme/งบ.vtt": "imported",
        "old.vtt": "restored",
        "word.docx": "imported",
        "photo.png": "failed",
        "inner.zip": "failed",
    }
    paired = reports["Calls.zip/Calls/Acme/งบ.vtt"]
    assert FolderTree.load_visible(access).get_path(paired.meeting.folder_id) == ["Work", "Acme"]
    assert (paired.attached, paired.turns, [note["line"] for note in paired.notes]) == (["งบ.wav"], 2, [6])
    assert "WebVTT" in reports["Calls.zip/Calls/photo.png"].error.message


def test_empty_corrupt_or_oversized_zip_is_rejected(access, monkeypatch):
    monkeypatch.setattr("meetings.library.imports.discovery.MAX_UNPACKED_BYTES", 10**6)
    for data, cause in [({}, "no files"), ({"a.vtt": bytes(10**6 + 1)}, "1 MB unpacked")]:
        assert cause in import_one_file(access, "a.zip", build_zip(data)).error.message
    assert "damaged" in import_one_file(access, "a.zip", build_zip({"a.vtt": build_vtt()})[:-30]).error.message


def test_a_transcripts_language_and_notes_are_kept(access):
    whisper = {"language": "th", "segments": [{"start": 0, "end": 1, "text": "สวัสดี"}]}
    assert import_one_file(access, "a.json", json.dumps(whisper).encode()).meeting.language == "th"
    markdown = "# Plan\n\n2026-09-18 08:00:00+00:00\n\nWe agreed.\n\n## Transcript\n\n`00:01` **Kai:** Yes.\n"
    assert import_one_file(access, "a.md", markdown.encode()).meeting.documents.get().text == "We agreed."


def test_draft_accepts_exactly_one_transcript(access, outsider):
    draft = create_draft(access, uuid4(), None)
    with pytest.raises(ServiceError, match="No such meeting"):
        import_named_files(Access.for_owner(outsider), {"a.vtt": build_vtt()}, into=draft)
    with pytest.raises(ServiceError, match="several"):
        import_named_files(access, {"a.vtt": build_vtt(), "b.vtt": build_vtt("Other.")}, into=draft)
    import_named_files(access, {"Pricing.vtt": build_vtt(), "Pricing.wav": WAV}, into=draft)
    run_jobs()
    meeting = Meeting.objects.get()
    assert (meeting.title, meeting.status, meeting.turn_count, meeting.recording.size) == (
        "Pricing",
        "ready",
        1,
        len(WAV),
    )
    assert meeting.revision > 0
    assert meeting.summaries.exists()
    assert import_one_file(access, "again.vtt", build_vtt(), into=draft).outcome == "duplicate"
    assert import_one_file(access, "b.vtt", build_vtt("Other."), into=draft).error.code == "conflict"


@pytest.fixture
def exported_files(access, meeting):
    import_one_file(access, "a.wav", WAV, into=meeting.pk)
    attach_text(meeting, "Only text", "No file.")
    attach_file(access, meeting.pk, "../plan?.md", b"# The plan")
    run_jobs()
    attach_file(access, meeting.pk, "late.txt", b"Not yet read")
    return {name: file.read() for name, file in iterate_export_files(access)}


@pytest.mark.parametrize("layout", ["directory", "exported zip", "zip of the directory"])
def test_an_export_restores_recordings_and_documents_once(exported_files, access, outsider, tmp_path, layout):
    write_files(tmp_path, exported_files)
    archive = b"".join(stream_export_zip(access))
    assert {name: ZipFile(BytesIO(archive)).read(str(name)) for name in exported_files} == exported_files
    batch = {
        "directory": list(find_sources(tmp_path)),
        "exported zip": build_sources({"a.zip": archive}),
        "zip of the directory": build_sources(
            {"a.zip": build_zip({f"out/{name}": data for name, data in exported_files.items()})}
        ),
    }[layout]
    first, second = (import_files(Access.for_owner(outsider), batch)[1:] for _ in range(2))
    assert [(report.outcome, len(report.attached)) for report in first + second] == [("imported", 3), ("duplicate", 0)]
    run_jobs()
    meeting = Meeting.objects.get(owner=outsider, folder=None)
    assert meeting.recording.path.read_bytes() == WAV
    assert [
        (document.text, document.has_file and get_document_path(meeting.pk, document.public_id).read_bytes())
        for document in meeting.documents.order_by("pk")
    ] == [("No file.", False), ("# The plan", b"# The plan"), ("Not yet read", b"Not yet read")]


def test_restoring_never_reads_outside_the_export(exported_files, outsider, tmp_path):
    write_files(tmp_path / "out", exported_files)
    recording = next((tmp_path / "out").rglob("recording.wav"))
    recording.rename(tmp_path / "elsewhere.wav")
    recording.symlink_to(tmp_path / "elsewhere.wav")
    os.mkfifo(tmp_path / "out" / "pipe")
    reports = import_files(Access.for_owner(outsider), list(find_sources(tmp_path / "out")))
    assert sorted(report.error.message[:14] for report in reports if report.error) == [
        "This is a link",
        "This is not a ",
        f"files/{recording.parent.name}"[:14],
    ]
    assert not Recording.objects.filter(meeting__owner=outsider).exists()


def test_an_untranscribed_recording_is_restored_at_no_cost_and_can_be_transcribed(access, outsider, endpoint):
    import_one_file(access, "a.wav", WAV)
    other_access = Access.for_owner(outsider)
    import_named_files(other_access, {"a.zip": b"".join(stream_export_zip(access))})
    meeting = Meeting.objects.get(owner=outsider, status="failed")
    assert not meeting.jobs.exists()
    retry_transcription(other_access, meeting.pk)
    run_jobs()
    assert Meeting.objects.get(owner=outsider, status="ready").duration_ms == 2000
