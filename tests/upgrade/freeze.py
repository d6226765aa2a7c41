"""Saves a data directory of this version, with one object of each type. Its people and secrets are fictional.

Run `python -m tests.upgrade.freeze` once for each release, and never edit its output.
"""

import shutil
import sqlite3
import tempfile
import wave
from contextlib import closing
from pathlib import Path

from audinote_site import __version__
from benchmarks.installation import Installation

EMAIL, PASSWORD = "mina@example.com", "tidal ox lantern"
TRANSCRIPT = "WEBVTT\n\n00:00.000 --> 00:00.100\n<v Speaker 1>งบประมาณ for the zebrafish tank is agreed.\n"


def populate_library():
    """Create the objects that no command creates. This runs in the installation's `manage shell`."""
    from accounts.access import Access
    from accounts.models import Member
    from benchmarks.fixtures import create_connection
    from meetings.library.services.documents import attach_file
    from meetings.models import Meeting
    from meetings.services.deletion import trash_meeting
    from meetings.summaries.services import create_template, set_summary_preference
    from tests.support.examples import EXAMPLE_ARGUMENTS, call_as_owner
    from tests.support.library import add_meeting

    member = Member.objects.get()
    access, meeting = Access.for_owner(member), add_meeting(member, folder="Work/Finance")
    writes = ("correct_transcript", "append_meeting_notes", "create_draft", "save_summary", "update_action_item")
    for name in (*writes, "get_person", "update_meeting"):
        call_as_owner(member, name, **EXAMPLE_ARGUMENTS[name](meeting))
    call_as_owner(member, "request_summary", meeting_id=Meeting.objects.get(title="call").pk)
    call_as_owner(member, "organize_meeting", meeting_id=meeting.pk, add_tags=["Sales"], archived=True)
    call_as_owner(member, "create_action_item", description="Book a room")
    attach_file(access, meeting.pk, "Agenda.txt", b"Travel, then pricing.")
    set_summary_preference(access, automatic=False, template_id=create_template(access, "Short", "", "One line.").pk)
    add_meeting(member, "Private", private=True)
    trash_meeting(access, add_meeting(member, "Trashed").pk)
    create_connection(member, folders=["Work"])


def main():
    output_directory = Path(__file__).with_name(__version__)
    with tempfile.TemporaryDirectory() as temp_directory:
        install = Installation(
            Path(temp_directory, "home"), AUDINOTE_SEARCH_MODEL="off", PYTHONPATH=str(Path(__file__).parents[2])
        )
        Path(temp_directory, "call.vtt").write_text(TRANSCRIPT)
        with wave.open(f"{temp_directory}/call.wav", "wb") as audio:
            audio.setparams((1, 2, 8000, 0, "NONE", ""))
            audio.writeframes(bytes(1600))
        install.run_command(
            "member", "add", EMAIL, "--admin", "--timezone", "Asia/Bangkok", "--password-stdin", stdin=PASSWORD
        )
        install.run_command("plan", "set", "Team", "--minutes", 100)
        install.run_command("plan", "assign", EMAIL, "Team")
        install.run_command("plan", "credit", EMAIL, 5)
        install.run_command("import", "call.vtt", "call.wav", "--folder", "Work")
        install.run_command("jobs", "--wait")
        install.run_command(
            "manage", "shell", "--command", "from tests.upgrade.freeze import populate_library; populate_library()"
        )
        key = install.run_command("key", "create", EMAIL, "--folder", "Work")
        install.run_command("jobs", "--wait")
        output_directory.mkdir()
        install.run_command("export", output_directory / "export")
        shutil.rmtree(output_directory / "export" / "markdown")
        shutil.copytree(install.home / "media", output_directory / "home" / "media")
        shutil.copy(install.home / "secret.key", output_directory / "home")
        (output_directory / "fictional-key.txt").write_text(key)
        with closing(sqlite3.connect(install.home / "audinote.sqlite3")) as database:
            (output_directory / "database.sql").write_text("\n".join(database.iterdump()))


if __name__ == "__main__":
    main()
