from typing import Any

import django.db.models.deletion
from django.conf import settings
from django.db import migrations, models


def copy_from_meetings(apps: Any, schema_editor: Any) -> None:
    owner = apps.get_model("meetings", "Meeting").objects.filter(pk=models.OuterRef("meeting")).values("owner")
    jobs = apps.get_model("meetings", "Job").objects.using(schema_editor.connection.alias).exclude(meeting=None)
    jobs.update(owner=models.Subquery(owner), deduplication_key=models.F("meeting"))


class Migration(migrations.Migration):
    dependencies = [
        ("meetings", "0006_change_count"),
        # It writes the columns that this migration renames.
        ("summaries", "0003_uncorrected"),
        migrations.swappable_dependency(settings.AUTH_USER_MODEL),
    ]

    operations = [
        migrations.RemoveIndex("meeting", "meeting_newest"),
        migrations.RenameField("meeting", "stamp", "content_version"),
        migrations.AddIndex(
            "meeting",
            models.Index(
                fields=[
                    *("owner", "-recorded_at", "-id", "status", "private", "trashed_at", "folder"),
                    *("content_version", "archived", "turn_count", "analysed"),
                ],
                name="meeting_newest",
            ),
        ),
        migrations.RemoveIndex("job", "job_due"),
        migrations.RenameField("job", "lane", "queue"),
        migrations.AddIndex("job", models.Index(fields=["state", "queue", "due_at"], name="job_due")),
        migrations.AddField("job", "deduplication_key", models.CharField(blank=True, max_length=64)),
        migrations.AddIndex("job", models.Index(fields=["deduplication_key", "kind", "state"], name="job_duplicate")),
        migrations.AddField(
            "job",
            "owner",
            models.ForeignKey(
                db_index=False,
                null=True,
                on_delete=django.db.models.deletion.CASCADE,
                related_name="+",
                to=settings.AUTH_USER_MODEL,
            ),
        ),
        migrations.RunPython(copy_from_meetings, migrations.RunPython.noop),
    ]
