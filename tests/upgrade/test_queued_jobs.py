"""Jobs and Celery messages that version 0.2.0 left in its queues still run after an upgrade."""

import json
from types import SimpleNamespace

from audinote_site.celery import app as celery_app
from tests.support.fake_model import build_summary_response, serve_fake_model
from tests.support.fake_speech import encode_wav, generate_tone, serve_fake_speech_endpoint
from tests.upgrade.releases import RELEASES_DIRECTORY, restore_release

# IDs in 0.2.0/database.sql.
DELETING_ID, SUMMARISED_ID, DRAFT_ID = "t2c2tajzm308jaq5", "b7t11z9sgqypbj24", "wdbwj77c59fzy7x8"
PRIVATE_ID, TRASHED_ID = "zmsqfn08nyb2h3de", "en5mh64nthkb6y90"
MODEL_OPTIONS = {"template_id": "d5ecfnf7np2ry3kv", "automatic": False, "may_be_private": False, "replaces": 2}

# (kind, queue, meeting ID, options), for each way in which 0.2.0 queued a job.
JOBS = [
    ("summary", "quick", PRIVATE_ID, {}),
    ("summary", "slow", SUMMARISED_ID, MODEL_OPTIONS),
    ("summary_refresh", "quick", TRASHED_ID, {}),
    ("extraction", "slow", SUMMARISED_ID, {"document": "7y4h6f92rw84yjjs"}),
    ("transcription", "audio", DRAFT_ID, {}),
    ("removal", "quick", DELETING_ID, {}),
    ("erasure", "slow", None, {"member": 2}),
    ("scrub", "quick", None, {}),
    ("index_purge", "quick", None, {}),
    ("embedding", "slow", None, {}),
]
# Puts the rows of those jobs in the state in which 0.2.0 left them until the job ran.
PENDING_STATE_SQL = f"""
DELETE FROM summaries_summary WHERE meeting_id = '{PRIVATE_ID}';
UPDATE summaries_summary SET text = 'Outdated.' WHERE meeting_id = '{TRASHED_ID}';
UPDATE meetings_document SET state = 'pending', text = '', chars = 0;
UPDATE meetings_meeting SET status = 'processing', duration_ms = 2000 WHERE id = '{DRAFT_ID}';
INSERT INTO recordings_recording VALUES (2, '{"0" * 64}', 64044, 'wav', 2000, '', '{DRAFT_ID}');
UPDATE meetings_meeting SET status = 'deleting' WHERE id = '{DELETING_ID}';
INSERT INTO accounts_member
  VALUES (2, '!', NULL, 'kai@example.com', '', 'UTC', 'en', 0, 0, 0, 0, 1, '2026-01-01', NULL);
"""
CELERY_TASK_NAMES = {
    "accounts.tasks.tidy",
    "apikeys.tasks.tidy",
    "meetings.recordings.tasks.tidy",
    "meetings.search.tasks.find_missing_vectors",
    "meetings.search.tasks.tend_indexes",
    "meetings.tasks.run_job",
    "meetings.tasks.sweep",
    "meetings.tasks.tidy",
    "oauth_provider.tasks.tidy",
}


def build_insert_job_sql(job_id, kind, queue, meeting_id, options):
    meeting_sql = f"'{meeting_id}'" if meeting_id else "NULL"
    # `created_at` is current, because the worker deletes finished jobs that are older than their retention.
    return (
        f"INSERT INTO meetings_job VALUES ('{job_id}', '{kind}', '{queue}', '{json.dumps(options)}', "
        f"'queued', 0, 0, '2026-01-01 00:00:00', '', datetime('now'), {meeting_sql});"
    )


def test_every_kind_of_job_queued_by_version_0_2_0_runs(install):
    job_sql = "".join(build_insert_job_sql(f"old{index}", *job) for index, job in enumerate(JOBS))
    restore_release(RELEASES_DIRECTORY / "0.2.0", install, PENDING_STATE_SQL + job_sql)
    media_directory = install.home / "media"
    (media_directory / DRAFT_ID).mkdir()
    (media_directory / DRAFT_ID / "recording").write_bytes(encode_wav(generate_tone(2)))
    assert (media_directory / DELETING_ID / "recording").exists()

    settings = SimpleNamespace()
    with serve_fake_model(settings) as model, serve_fake_speech_endpoint(settings):
        model.set_responses(build_summary_response("Written by the model."))
        assert install.run_command("jobs", "--wait", **vars(settings)).endswith("0 jobs pending, 0 failed.")

    def get_value(sql):
        ((value,),) = install.run_query(sql)
        return value

    def get_latest_summary(meeting_id):
        return get_value(f"SELECT text FROM summaries_summary WHERE meeting_id = '{meeting_id}' ORDER BY -id LIMIT 1")

    # The removal job's row is deleted with its meeting.
    job_states = install.run_query("SELECT kind, state FROM meetings_job WHERE id LIKE 'old%' ORDER BY id")
    assert job_states == [(kind, "done") for kind, *_ in JOBS if kind != "removal"]
    assert "travel budget" in get_latest_summary(PRIVATE_ID)
    assert "travel budget" in get_latest_summary(TRASHED_ID)
    assert get_latest_summary(SUMMARISED_ID) == "Written by the model."
    assert "One line." in model.requests[0].instructions
    assert get_value("SELECT text FROM meetings_document") == "Travel, then pricing."
    assert "zebrafish budget" in get_value(f"SELECT snippet FROM meetings_meeting WHERE id = '{DRAFT_ID}'")
    assert get_value(f"SELECT count(*) FROM meetings_meeting WHERE id = '{DELETING_ID}'") == 0
    assert not (media_directory / DELETING_ID).exists()
    assert get_value("SELECT email FROM accounts_member") == "mina@example.com"


def test_celery_task_names_of_version_0_2_0_are_still_registered(transactional_db):
    celery_app.loader.import_default_modules()
    assert CELERY_TASK_NAMES - celery_app.tasks.keys() == set()
