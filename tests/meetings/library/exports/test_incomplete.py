"""Exports and backups report missing files, and stay consistent during concurrent deletions."""

import sqlite3
from contextlib import closing

import pytest
from django.urls import reverse

from audinote_common.exceptions import ServiceError
from audinote_site import backups
from meetings.constants import Status
from meetings.library.exports.archive import iterate_export_files
from meetings.library.exports.schemas import Manifest
from meetings.models import Meeting
from meetings.recordings.models import Recording
from meetings.services.purge import purge_meeting
from tests.support.fake_speech import encode_wav, generate_tone
from tests.support.imports import build_vtt, import_named_files
from tests.upgrade.releases import RELEASES, restore_release


@pytest.fixture
def recordings(access):
    for name in ("first", "second"):
        import_named_files(
            access,
            {f"{name}.vtt": build_vtt(f"The {name} call."), f"{name}.wav": encode_wav(generate_tone(len(name) / 10))},
        )
    return list(Recording.objects.order_by("pk"))


def delete_meeting(meeting_id):
    Meeting.objects.filter(pk=meeting_id).update(status=Status.DELETING)
    purge_meeting(meeting_id)


def read_files(directory):
    return {path.relative_to(directory): path.read_bytes() for path in directory.rglob("*") if path.is_file()}


def test_export_and_backup_finish_then_fail_and_name_a_missing_file(install, tmp_path):
    restore_release(RELEASES[-1], install)
    next(install.home.glob("media/*/recording")).unlink()
    for command in ("export", "backup"):
        result = install.try_command(command, command)
        missing, message = result.stderr.splitlines()
        assert (result.returncode, missing.split()[0], "/recording" in missing) == (1, "missing", True)
        assert f"The {command} is incomplete: 1 media file" in message
    assert len(list(tmp_path.glob("export/meetings/*.json"))) == 5
    assert [path.name for path in tmp_path.glob("export/files/*/*")] == ["1 Agenda.txt"]
    assert read_files(tmp_path / "backup" / "media") == read_files(install.home / "media") != {}


@pytest.mark.parametrize(
    "arguments",
    [("backup", "out"), ("export", "out"), ("import", "--sample"), ("member", "list"), ("key", "list")],
    ids=lambda arguments: arguments[0],
)
def test_a_mistyped_data_directory_is_an_error_and_is_not_created(install, tmp_path, arguments):
    result = install.try_command(*arguments)
    assert (result.returncode, "Check AUDINOTE_HOME" in result.stderr) == (1, True)
    assert list(tmp_path.iterdir()) == []


def test_account_page_and_zip_file_name_report_a_missing_file(owner, recordings, client):
    client.force_login(owner)
    assert "incomplete" not in client.get(reverse("account_data")).text
    recordings[0].path.unlink()
    assert "first: recording.wav" in client.get(reverse("account_data")).text
    assert "-incomplete.zip" in client.post(reverse("account_export"))["Content-Disposition"]


def test_a_meeting_deleted_during_an_export_is_not_reported_missing(access, recordings, monkeypatch):
    path = recordings[0].path
    original_open = type(path).open

    def delete_then_open(self, *args, **kwargs):
        if self == path:
            delete_meeting(recordings[0].meeting_id)
        return original_open(self, *args, **kwargs)

    monkeypatch.setattr(type(path), "open", delete_then_open)
    manifest = Manifest()
    names = [name.name for name, _ in iterate_export_files(access, manifest)]
    assert (names.count("recording.wav"), manifest.missing_files) == (1, [])


@pytest.mark.standalone  # PostgreSQL is backed up with pg_dump.
@pytest.mark.parametrize("deleted_count", [1, 2])
def test_a_backup_is_consistent_when_recordings_are_deleted_during_it(recordings, tmp_path, monkeypatch, deleted_count):
    copy_file, sources = backups._copy_file, []

    def delete_then_copy(source, destination):
        sources.append(source)
        if len(sources) == 2:
            # The second of these has been copied already.
            for path in sources[::-1][:deleted_count]:
                delete_meeting(path.parent.name)
        return copy_file(source, destination)

    monkeypatch.setattr(backups, "_copy_file", delete_then_copy)
    assert backups.create_backup(tmp_path / "backup") == []
    with closing(sqlite3.connect(next(tmp_path.glob("backup/*.sqlite3")))) as database:
        meeting_ids = [pk for (pk,) in database.execute("SELECT meeting_id FROM recordings_recording")]
    assert [path.parent.name for path in tmp_path.glob("backup/media/*/*")] == meeting_ids
    assert len(meeting_ids) == 2 - deleted_count


@pytest.mark.standalone  # PostgreSQL is backed up with pg_dump.
def test_backup_rejects_a_database_with_no_members(transactional_db, tmp_path):
    with pytest.raises(ServiceError, match="no members"):
        backups.create_backup(tmp_path / "backup")
    assert list(tmp_path.iterdir()) == []


@pytest.mark.standalone  # PostgreSQL is backed up with pg_dump.
def test_a_backup_replaces_an_interrupted_one_but_no_other_directory(owner, tmp_path):
    (tmp_path / "backup.partial" / "media").mkdir(parents=True)
    (other := tmp_path / "backup.partial" / "thesis.txt").write_text("Draft")
    with pytest.raises(ServiceError, match="not an interrupted backup"):
        backups.create_backup(tmp_path / "backup")
    other.unlink()
    backups.create_backup(tmp_path / "backup")
    assert [path.name for path in tmp_path.iterdir()] == ["backup"]
