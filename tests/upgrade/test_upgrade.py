"""The data directory and the export of each release open in this version without data loss."""

import json
import re
from pathlib import Path

import pytest

from audinote_site import __version__
from tests.upgrade.freeze import EMAIL, PASSWORD
from tests.upgrade.releases import RELEASES, restore_release


def is_json_superset(actual, expected):
    """Compare JSON values recursively. `actual` may have extra keys, and `version` is ignored."""
    if isinstance(expected, dict):
        return all(
            name in actual and is_json_superset(actual[name], value)
            for name, value in expected.items()
            if name != "version"
        )
    if isinstance(expected, list):
        return len(actual) == len(expected) and all(map(is_json_superset, actual, expected, strict=False))
    return actual == expected


def test_current_version_has_a_frozen_data_directory():
    assert __version__ in [release.name for release in RELEASES]


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_data_directory_of_a_release_migrates_without_data_loss(release, install, tmp_path, connect_to):
    tables = restore_release(release, install)
    row_counts = {table: install.run_query(f"SELECT count(*) FROM {table}") for table in tables}

    install.run_command("export", "export")
    assert all(install.run_query(f"SELECT count(*) FROM {table}") >= rows for table, rows in row_counts.items())
    for expected in filter(Path.is_file, (release / "export").rglob("*")):
        actual = tmp_path / expected.relative_to(release)
        if expected.suffix == ".json":
            assert is_json_superset(json.loads(actual.read_bytes()), json.loads(expected.read_bytes())), expected.name
        else:
            assert actual.read_bytes() == expected.read_bytes()

    check = f"print(Member.objects.get(email={EMAIL!r}).check_password({PASSWORD!r}))"
    assert install.run_command("manage", "shell", "--command", check).endswith("True")
    assistant = connect_to(install.start_server(), (release / "fictional-key.txt").read_text())
    assert [row["title"] for row in assistant.call("search_meetings", query="zebrafish")["meetings"]] == ["call"]
    assert (assistant.call("list_meetings")["total"], assistant.call("get_credits")["extra_minutes"]) == (2, 5)
    assert assistant.call("list_action_items")["meetings_not_analysed"] == 1
    folders = assistant.call("list_folders")
    assert "1 imported" in install.run_command("import", "--sample", "--folder", "WORK/finance/New")
    new_folders = [row for row in assistant.call("list_folders")["folders"] if row not in folders["folders"]]
    assert [row["name"] for row in new_folders] == ["New"]


@pytest.mark.parametrize("release", RELEASES, ids=lambda release: release.name)
def test_export_of_a_release_imports_without_data_loss(release, install, tmp_path):
    install.run_command("member", "add", EMAIL, "--timezone", "Asia/Bangkok")
    assert "5 imported" in install.run_command("import", release / "export")
    install.run_command("export", "export")

    def read_export(directory):
        # File names contain new IDs, so only the contents are compared, in path order.
        paths = [path for path in sorted(directory.rglob("*")) if path.is_file() and path.suffix != ".md"]
        paths = [path for path in paths if path.name != "audinote-manifest.json"]
        return [json.loads(path.read_bytes()) if path.suffix == ".json" else path.read_bytes() for path in paths]

    assert is_json_superset(read_export(tmp_path / "export"), read_export(release / "export"))


def test_erasing_the_member_of_a_migrated_data_directory_deletes_all_their_data(install, connect_to):
    tables = restore_release(RELEASES[-1], install)
    assistant = connect_to(install.start_server(), (RELEASES[-1] / "fictional-key.txt").read_text())
    assistant.call("search_meetings", query="tank")
    install.run_command("member", "erase", EMAIL, "--yes")
    install.run_command("jobs", "--wait")
    shared_tables = {"accounts_plan", "auth_permission", "django_content_type", "django_migrations", "sqlite_sequence"}
    non_empty_tables = {table for table in tables if install.run_query(f"SELECT 1 FROM {table}")}
    assert non_empty_tables - shared_tables == {"meetings_job", "oauth_provider_client"}
    assert not install.run_query("SELECT 1 FROM meetings_job WHERE meeting_id IS NOT NULL")
    files = [path for path in install.home.rglob("*") if path.is_file()]
    assert not [path for path in files if path.relative_to(install.home).parts[0] in ("media", "index")]
    assert not [path for path in files if re.search(rb"(?i)zebrafish|mina@|travel|Guest", path.read_bytes())]
