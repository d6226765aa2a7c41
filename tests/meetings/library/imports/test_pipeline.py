"""The files of one call become one meeting, in any directory layout and in any order of import."""

import json
import random
from collections import Counter
from datetime import UTC, datetime
from importlib import import_module
from types import SimpleNamespace
from uuid import uuid4

import pytest
from django.apps import apps
from django.db import connection

from accounts.access import Access, Level
from apikeys.selectors import authenticate_key
from audinote_common.exceptions import ServiceError
from meetings.library.exports.archive import iterate_export_files
from meetings.library.imports.discovery import find_sources
from meetings.library.imports.grouping import group_sources
from meetings.library.imports.metadata import ImportOptions
from meetings.library.imports.pipeline import import_files
from meetings.models import IS_PENDING, Job, Meeting
from meetings.selectors.folders import FolderTree
from meetings.services.folders import ensure_folder
from meetings.services.meetings import create_draft, organize_meeting, rename_meeting, set_meeting_private
from meetings.transcripts import content
from meetings.transcripts.parsers.dispatch import parse_transcript
from meetings.transcripts.selectors import list_labelled_turns
from tests.support.fake_speech import encode_wav, generate_tone
from tests.support.imports import (
    ZOOM_CHAT,
    build_sources,
    build_vtt,
    build_zip,
    import_named_files,
    import_one_file,
    write_files,
)
from tests.support.library import add_key, add_meeting, assign_plan, run_jobs, snapshot_database

WAV = encode_wav(generate_tone(2))
LOCAL = "2026-05-14 10.00.02 Weekly sync 81234567890"
CLOUD = "GMT20260918-080717_Recording"
SPEECH = "The glaze needs another week before we can fire the second batch."
CAPTIONS = f"[Ilse Varga] 10:00:30\n{SPEECH}\n\n[Tomas Oake] 10:00:40\nAgreed.\n".encode()
LOCAL_CHAT = (
    b"10:01:00 From Ilse Varga to Everyone:\n\tThe kiln is booked.\n"
    b"10:01:10 From Ilse Varga to Tomas Oake(Direct Message):\n\tKeep this between us.\n"
)
SERIES = {
    "kiln/2026-02-05_174/transcript.vtt": build_vtt("First."),
    "kiln/2026-02-05_174/chat.txt": ZOOM_CHAT,
    "kiln/2026-02-19_175/transcript.vtt": build_vtt("Second."),
    "glaze/2026-02-05_001/transcript.vtt": build_vtt("Third."),
    "glaze/2026-02-05_001/chat.txt": ZOOM_CHAT,
}


@pytest.fixture
def import_tree(access, tmp_path):
    """Write `files`, then import `path` in their directory."""

    def run_import(files, path="", **options):
        write_files(tmp_path / "Zoom", files)
        return import_files(access, list(find_sources(tmp_path / "Zoom" / path)), ImportOptions(**options))

    return run_import


def list_meetings(access):
    tree = FolderTree.load_visible(access)
    return sorted(
        (
            "/".join(tree.get_path(meeting.folder_id)),
            meeting.title,
            f"{meeting.recorded_at.astimezone(access.zone):%Y-%m-%d}" if meeting.date_source == "name" else None,
            meeting.chat_messages.count(),
        )
        for meeting in Meeting.objects.visible_to(access)
    )


def list_outcomes(reports):
    return [report.error.message if report.error else report.outcome for report in reports]


@pytest.mark.parametrize("layout", ["directory", "zip of the directory", "zip of its content"])
def test_a_series_is_a_folder_and_each_call_one_meeting(access, import_tree, layout):
    files = SERIES | {
        f"{name}/old/transcript.vtt": b"\0" for name in ("@eaDir", "#recycle", "$RECYCLE.BIN", "__MACOSX")
    }
    if layout != "directory":
        prefix = "meetings/" if layout == "zip of the directory" else ""
        files = {"backup.zip": build_zip({prefix + name: data for name, data in files.items()})}
    reports = import_tree(files)
    assert list_outcomes(reports) == ["imported"] * 3
    assert (sum(r.chat_count for r in reports), sum(r.reaction_count for r in reports)) == (2, 2)
    assert list_meetings(access) == [
        ("glaze", "glaze 1", "2026-02-05", 2),
        ("kiln", "kiln 174", "2026-02-05", 2),
        ("kiln", "kiln 175", "2026-02-19", 0),
    ]
    assert len(FolderTree.load_visible(access).nodes) == 2
    before = snapshot_database()
    assert list_outcomes(import_tree({})) == ["duplicate"] * 3
    assert snapshot_database() == before


@pytest.mark.parametrize(
    ("path", "expected"),
    [
        (f"{LOCAL}/meeting_saved_closed_caption.txt", ("", "Weekly sync", "2026-05-14")),
        ("Clients/Acme kickoff/transcript.vtt", ("Clients", "Acme kickoff", None)),
        ("Clients/2026-03-04 Acme kickoff/transcript.vtt", ("Clients", "Acme kickoff", "2026-03-04")),
        ("Board/2026-03-04/transcript.en.vtt", ("Board", "Board 2026-03-04", "2026-03-04")),
        ("Board/2026-03-04/Budget.vtt", ("Board", "Budget", "2026-03-04")),
        ("2026-03-04/Budget/transcript.vtt", ("2026-03-04", "Budget", "2026-03-04")),
        ("Board/Budget.vtt", ("Board", "Budget", None)),
        (f"Board/{CLOUD}.transcript.vtt", ("Board", "Board 2026-09-18 15:07", "2026-09-18")),
        ("transcript.vtt", ("", "transcript", None)),
    ],
)
def test_a_generic_name_takes_its_title_and_date_from_directories(access, import_tree, path, expected):
    import_tree({path: build_vtt()})
    assert list_meetings(access) == [(*expected, 0)]


def test_a_local_recording_is_one_meeting_without_direct_messages(access, import_tree):
    files = {
        "closed_caption.txt": CAPTIONS,
        "meeting_saved_closed_caption.txt": CAPTIONS,
        "meeting_saved_new_chat.txt": LOCAL_CHAT,
        "audio1234.m4a": WAV,
        "Audio Record/audioIlseVarga11234.m4a": encode_wav(generate_tone(1)),
        "recording.conf": b"{}",
        "playback1234.m3u": b"video1234.mp4",
    }
    (report,) = import_tree({f"{LOCAL}/{name}": data for name, data in files.items()})
    assert (report.attached, report.direct_message_count) == (["meeting_saved_new_chat.txt", "audio1234.m4a"], 1)
    assert any("direct messages were left out: 1" in warning for warning in report.warnings)
    assert list(report.meeting.chat_messages.values_list("start_ms", "text")) == [(30_000, "The kiln is booked.")]
    assert (list_meetings(access), report.speakers) == ([("", "Weekly sync", "2026-05-14", 1)], 2)


def test_a_chat_in_an_unknown_language_fails_and_its_call_is_imported(access, import_tree):
    chat = "10:01:00 จาก มาลี ถึง ทุกคน:\n\tสวัสดี\n10:01:10 จาก มาลี ถึง Tomas(ส่วนตัว):\n\tKeep this between us.\n"
    reports = import_tree({f"{LOCAL}/closed_caption.txt": CAPTIONS, f"{LOCAL}/chat.txt": chat.encode()})
    assert [report.outcome for report in reports] == ["failed", "imported"]
    assert reports[1].format == "zoom"
    assert "between us" not in str(snapshot_database())


def test_a_chat_is_attached_to_the_transcript_with_its_stem(access, import_tree):
    import_tree(
        {"talk.al.vtt": build_vtt(SPEECH), "talk.jo.vtt": build_vtt("Nothing in common."), "talk.jo.txt": ZOOM_CHAT}
    )
    assert list_meetings(access) == [("", "talk.al", None, 0), ("", "talk.jo", None, 2)]


def test_another_text_in_a_call_directory_takes_its_date(access, import_tree):
    import_tree(
        {"kiln/2026-02-05_174/transcript.vtt": build_vtt(SPEECH), "kiln/2026-02-05_174/Prep.vtt": build_vtt("Other.")}
    )
    assert list_meetings(access) == [("kiln", "Prep", "2026-02-05", 0), ("kiln", "kiln 174", "2026-02-05", 0)]


@pytest.mark.parametrize(
    ("name", "expected_count"), [("agenda.md", 2), ("Budget.vtt", 1), ("Budget - Transcript.txt", 1)]
)
def test_a_generic_recording_joins_only_a_text_that_is_named_as_a_transcript(tmp_path, name, expected_count):
    write_files(tmp_path / "2026-02-05_174", {"recording.wav": WAV, name: build_vtt()})
    assert len(group_sources(list(find_sources(tmp_path)))) == expected_count


def test_a_late_chat_finds_a_call_that_has_an_agenda(access, import_tree):
    import_tree(
        {"kiln/2026-02-05_174/transcript.vtt": build_vtt(SPEECH), "kiln/2026-02-05_174/agenda.txt": b"Book the kiln."}
    )
    import_tree({"kiln/2026-02-05_174/chat.txt": ZOOM_CHAT}, "kiln/2026-02-05_174/chat.txt")
    assert list_meetings(access) == [("kiln", "agenda", "2026-02-05", 0), ("kiln", "kiln 174", "2026-02-05", 2)]


def test_a_restarted_recording_keeps_each_part(access, import_tree, endpoint):
    files = {
        "audio11.m4a": WAV,
        "audio22.m4a": encode_wav(generate_tone(3)),
        "closed_caption.txt": CAPTIONS,
        "chat.txt": ZOOM_CHAT,
    }
    import_tree({f"{LOCAL}/{name}": data for name, data in files.items()})
    assert list_meetings(access) == [
        ("", "Weekly sync", "2026-05-14", 2),
        ("", "Weekly sync (part 2)", "2026-05-14", 0),
    ]
    assert list_outcomes(import_tree({})) == ["duplicate"] * 2


def test_a_late_transcript_refunds_the_unfinished_transcription(owner, endpoint):
    assign_plan(owner, monthly_minutes=1)
    access = Access.for_owner(owner)
    import_one_file(access, "2026-03-04 sync.wav", WAV)
    assert import_one_file(access, "other.wav", encode_wav(generate_tone(3))).outcome == "failed"
    assert import_one_file(access, "2026-03-04 sync.vtt", build_vtt()).outcome == "updated"
    assert import_one_file(access, "other.wav", encode_wav(generate_tone(3))).outcome == "imported"


def test_whisper_outputs_are_one_meeting_but_another_text_of_that_name_is_kept(access, import_tree):
    segments = {"language": "en", "segments": [{"start": 1, "end": 2, "text": SPEECH}]}
    files = {
        "call.vtt": f"WEBVTT\n\n00:01.000 --> 00:02.000\n{SPEECH}\n",
        "call.srt": f"1\n00:00:01,000 --> 00:00:02,000\n{SPEECH}\n",
        "call.json": json.dumps(segments),
        "call.tsv": f"start\tend\ttext\n1000\t2000\t{SPEECH}\n",
        "call.txt": f"{SPEECH}\n",
        "call.md": "Ana: Shall we move the fair to June?\nBen: Yes.\nAna: Good.\n",
    }
    call, other = import_tree({name: text.encode() for name, text in files.items()})
    assert (call.format, call.meeting.language, len(call.warnings), other.turns) == ("vtt", "en", 4, 3)
    assert [list_outcomes(import_tree({}, name)) for name in files] == [["duplicate"]] * 6


@pytest.mark.parametrize("together", [True, False], ids=["whole directory", "only the new file"])
@pytest.mark.parametrize(
    "names",
    [
        (f"{CLOUD}.m4a", f"{CLOUD}.transcript.vtt", f"{CLOUD}newChat.txt"),
        (f"{LOCAL}/audio12.m4a", f"{LOCAL}/closed_caption.txt", f"{LOCAL}/chat.txt"),
    ],
    ids=["cloud", "local"],
)
@pytest.mark.parametrize("order", [(0, 1, 2), (1, 2, 0), (2, 0, 1), (2, 1, 0)], ids=str)
def test_files_that_arrive_in_any_order_make_one_meeting(import_tree, endpoint, names, order, together):
    contents = (WAV, build_vtt(), ZOOM_CHAT)
    reports = [import_tree({names[i]: contents[i]}, "" if together else names[i]) for i in order]
    assert list(map(list_outcomes, reports)) == [["imported"], ["updated"], ["updated"]]
    meeting = Meeting.objects.get()
    assert (meeting.status, meeting.transcript_type, meeting.chat_messages.count()) == ("ready", "vtt", 2)
    assert meeting.recording.path.read_bytes() == WAV
    assert not Job.objects.filter(IS_PENDING, kind="transcription").exists()
    assert list_outcomes(import_tree({})) == ["duplicate"]


@pytest.mark.parametrize("edited", [False, True])
def test_a_transcript_replaces_a_machine_transcription_unless_that_was_edited(access, import_tree, endpoint, edited):
    (first,) = import_tree({"sync.wav": WAV})
    run_jobs()
    transcribed = list_labelled_turns(first.meeting.pk)
    if edited:
        Meeting.objects.update(analysed=True)
    assert list_outcomes(import_tree({"sync.vtt": build_vtt(SPEECH)}, "sync.vtt")) == ["updated"]
    run_jobs()
    meeting = Meeting.objects.get()
    texts = [turn.text for turn in list_labelled_turns(meeting.pk)]
    documents = list(meeting.documents.values_list("text", flat=True))
    assert (texts, documents) == (([t.text for t in transcribed], [f"Kai: {SPEECH}"]) if edited else ([SPEECH], []))
    assert list_outcomes(import_tree({})) == ["duplicate"]


def test_captions_that_were_saved_again_later_extend_their_meeting(access, import_tree):
    name, later = f"{LOCAL}/closed_caption.txt", b"\n[Ilse Varga] 10:05:00\nThen the fair moves to the first of June.\n"
    reports = [import_tree({name: data}) for data in (CAPTIONS, CAPTIONS + later, CAPTIONS)]
    assert list(map(list_outcomes, reports)) == [["imported"], ["updated"], ["duplicate"]]
    assert (Meeting.objects.get().turn_count, Meeting.objects.get().turns.count()) == (3, 3)


def test_reused_undated_file_name_does_not_merge_different_calls(access, endpoint):
    import_one_file(access, "sync.wav", encode_wav(generate_tone(6)))
    assert (
        list_outcomes([import_one_file(access, "sync.vtt", build_vtt(text)) for text in (SPEECH, "Other.")])
        == ["imported"] * 2
    )


def test_a_chat_alone_is_a_meeting_and_survives_a_recording_that_fails(access, import_tree, settings):
    settings.AUDINOTE_SPEECH_MODEL = "off"
    failed, chat = import_tree({f"{LOCAL}/chat.txt": ZOOM_CHAT, f"{LOCAL}/audio1.m4a": WAV})
    assert (failed.outcome, chat.outcome, chat.format, chat.speakers) == ("failed", "imported", "chat", 0)
    assert list_meetings(access) == [("", "Weekly sync", "2026-05-14", 2)]
    assert import_one_file(access, "chat.txt", ZOOM_CHAT).outcome == "duplicate"


def test_repeated_import_replaces_only_a_fallback_title_and_date(access):
    meeting = import_one_file(access, "transcript.vtt", build_vtt()).meeting
    report = import_one_file(access, "2026-03-04 Budget.vtt", build_vtt())
    assert (report.outcome, report.updated_fields) == ("updated", ["title", "recorded_at"])
    assert import_one_file(access, "2026-03-05 Other.vtt", build_vtt()).outcome == "duplicate"
    assert list_meetings(access) == [("", "2026-03-04 Budget", "2026-03-04", 0)]

    explicit_date = datetime(2020, 1, 1, tzinfo=UTC)
    rename_meeting(access, meeting.pk, "2026-03-04 Budget", report.meeting.revision, "transcript")
    organize_meeting(access, meeting.pk, recorded_at=explicit_date)
    report = import_one_file(access, "a.vtt", build_vtt(), title="Given", date=datetime(2021, 1, 1, tzinfo=UTC))
    assert (report.outcome, report.meeting.title, report.meeting.recorded_at) == (
        "duplicate",
        "transcript",
        explicit_date,
    )


def test_repeated_import_completes_meetings_created_by_version_0_2(owner, access, import_tree):
    def add_legacy_meeting(title, data, call):
        turns = parse_transcript(data.decode()).turns
        meeting = add_meeting(owner, title, turns=turns, folder=call, date_source="modified")
        Meeting.objects.filter(pk=meeting.pk).update(
            fingerprint=content.compute_transcript_fingerprint(turns), title_source="given"
        )
        return meeting

    call = "kiln/2026-02-05_174"
    add_legacy_meeting("transcript", build_vtt("First."), call)
    add_legacy_meeting("Transcript review", build_vtt("Second."), "kiln/2026-02-19_175")
    chat = add_legacy_meeting("chat", ZOOM_CHAT, call)
    migration = import_module("meetings.migrations.0004_title_source_import_key")
    migration.mark_default_titles(apps, SimpleNamespace(connection=connection))
    assert import_one_file(access, "chat.txt", ZOOM_CHAT).outcome == "duplicate"
    files = {name: data for name, data in SERIES.items() if name.startswith("kiln")}

    set_meeting_private(access, chat.pk, True)
    assert "private meeting" in import_tree(files)[0].warnings[0]
    assert not any(row[3] for row in list_meetings(access))
    set_meeting_private(access, chat.pk, False)
    assert f"{chat.pk}, now in the trash" in import_tree(files)[0].warnings[0]
    assert list_meetings(access) == [
        (call, "kiln 174", "2026-02-05", 2),
        ("kiln/2026-02-19_175", "Transcript review", "2026-02-19", 0),
    ]


def test_a_dry_run_predicts_the_import_and_writes_nothing(access, import_tree, endpoint, settings):
    import_one_file(access, "transcript.vtt", build_vtt("First."))
    files = SERIES | {"copy.vtt": build_vtt("Second."), "memo.wav": WAV, "empty.vtt": b""}
    before = snapshot_database(), set(settings.AUDINOTE_MEDIA.rglob("*"))
    predicted = import_tree(files, dry_run=True, folder="New")
    assert (snapshot_database(), set(settings.AUDINOTE_MEDIA.rglob("*"))) == before

    def summarize_reports(reports):
        return [(r.name, r.outcome, r.attached, r.folder, r.outcome == "imported" and r.meeting.title) for r in reports]

    actual = import_tree({}, folder="New")
    assert summarize_reports(predicted) == summarize_reports(actual)
    assert Counter(report.outcome for report in actual) == {"imported": 3, "updated": 2, "failed": 1}


@pytest.mark.parametrize("zip_name", ["", "calls.zip"])
def test_excluded_files_and_directories_are_skipped(access, import_tree, zip_name):
    files = {zip_name: build_zip(SERIES)} if zip_name else SERIES
    import_tree(files, exclude=("glaze", "chat.*", "kiln/*_175/"))
    assert list_meetings(access) == [("kiln", "kiln 174", "2026-02-05", 0)]
    with pytest.raises(ServiceError, match="no files"):
        import_tree({}, exclude=("*",))


def test_grouping_puts_every_file_in_exactly_one_group():
    stems = ["transcript", "chat", "audio1", "video1", "video2", "zoom_0", "audio_only", "a", "a.en", "a - Chat", CLOUD]
    rng = random.Random(13)
    for _ in range(300):
        directory = rng.choice(["", f"{LOCAL}/", "s/2026-01-02_3/", "Acme/"])
        names = {f"{directory}{rng.choice(stems)}.{rng.choice(['vtt', 'txt', 'mp4', 'm4a'])}" for _ in range(5)}
        files = build_sources({name: WAV[:64] if name.endswith(("mp4", "m4a")) else b"text" for name in sorted(names)})
        assert sorted(str(s.path) for group in group_sources(files) for s in group.sources) == sorted(names)


@pytest.mark.parametrize(
    ("name", "data"), [("a.vtt", build_vtt()), ("a.wav", WAV), ("a.txt", ZOOM_CHAT)], ids=["vtt", "wav", "chat"]
)
def test_uploading_private_content_again_makes_no_copy_and_reveals_nothing(owner, access, endpoint, name, data):
    key = authenticate_key(add_key(owner, Level.WRITE, can_upload=True))

    def describe_report(report):
        fields = ("title", "status", "recorded_at", "duration_ms", "turn_count", "speaker_count", "language")
        return report.outcome, report.format, report.warnings, [getattr(report.meeting, field) for field in fields]

    date = datetime(2026, 1, 2, tzinfo=UTC)
    first = import_one_file(key, name, data, date=date)
    expected = describe_report(first)
    assert import_one_file(access, name, data, private=True, title="Secret").updated_fields == ["private", "title"]
    before = snapshot_database()
    second = import_one_file(key, name, data, date=date)
    assert (describe_report(second), snapshot_database()) == (expected, before)
    assert second.meeting.pk != first.meeting.pk


def test_private_content_does_not_complete_a_visible_meeting_of_the_same_name(owner, access):
    key = authenticate_key(add_key(owner, Level.WRITE, can_upload=True))
    import_one_file(access, "secret.vtt", build_vtt(), private=True)
    import_one_file(key, f"{CLOUD}newChat.txt", ZOOM_CHAT)
    import_one_file(key, f"{CLOUD}.transcript.vtt", build_vtt())
    assert Meeting.objects.get(private=False).turn_count == 0
    assert import_one_file(key, f"{CLOUD}.transcript.vtt", build_vtt(SPEECH)).outcome == "updated"


def test_private_hides_every_copy_and_a_read_only_key_changes_nothing(owner, access):
    ensure_folder(access, ["Shared"])
    import_one_file(access, "transcript.vtt", build_vtt())
    assert (
        import_one_file(authenticate_key(add_key(owner, can_upload=True)), "Better.vtt", build_vtt()).meeting.title
        == "transcript"
    )
    import_one_file(authenticate_key(add_key(owner, can_upload=True, folders=["Shared"])), "a.vtt", build_vtt())
    import_one_file(access, "a.vtt", build_vtt(), private=True)
    assert list(Meeting.objects.values_list("private", flat=True)) == [True, True]


@pytest.mark.parametrize(
    ("has_transcript", "name", "data"),
    [(True, "a.wav", WAV), (True, "chat.txt", ZOOM_CHAT), (False, "a.wav", WAV), (False, "a.vtt", build_vtt())],
    ids=["playback", "chat", "transcription", "transcript"],
)
def test_private_applies_with_into(owner, access, endpoint, has_transcript, name, data):
    meeting_id = add_meeting(owner).pk if has_transcript else create_draft(access, uuid4(), None)
    report = import_one_file(access, name, data, into=meeting_id, private=True)
    assert report.outcome == ("updated" if name == "chat.txt" else "imported")
    assert Meeting.objects.get().private


def test_an_export_reports_only_its_meetings_and_an_unfinished_one_imports_nothing(owner, access, outsider):
    for number in range(32):
        add_meeting(owner, f"Call {number}")
    files = {f"out/{name}": file.read() for name, file in iterate_export_files(access)}
    other = Access.for_owner(outsider)
    unfinished = {name: data for name, data in files.items() if "manifest" not in name}
    unfinished["out/audinote-library.json"] = b'{"format":"audinote-library","version":2}'
    (failure,) = import_named_files(other, unfinished)
    assert "incomplete" in failure.error.message
    assert Counter(list_outcomes(import_named_files(other, files))) == {"library": 1, "imported": 32}
    assert Counter(list_outcomes(import_named_files(other, files))) == {"library": 1, "duplicate": 32}


@pytest.mark.parametrize("dry_run", [False, True])
def test_recording_added_with_into_is_imported_once(access, meeting, dry_run):
    report = import_one_file(access, "a.wav", WAV, into=meeting.pk, dry_run=dry_run)
    assert (report.outcome, report.attached) == ("imported", [])
    assert import_one_file(access, "a.wav", WAV, into=meeting.pk).outcome == ("imported" if dry_run else "duplicate")
