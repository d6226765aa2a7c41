from typing import Any

from django.db import migrations, models


def queue_wording_updates(apps: Any, schema_editor: Any) -> None:
    """Earlier releases left corrected words in summaries and to-dos, and old to-do wording in the search text."""
    database = schema_editor.connection.alias
    corrections = apps.get_model("transcripts", "Correction").objects.using(database)
    todos = apps.get_model("summaries", "Todo").objects.using(database)
    edited = todos.exclude(deleted=False, description=models.F("original"))
    meetings = apps.get_model("meetings", "Meeting").objects.using(database)
    affected = models.Q(pk__in=corrections.values("meeting")) | models.Q(pk__in=edited.values("meeting"))
    job_model = apps.get_model("meetings", "Job")
    job_model.objects.using(database).bulk_create(
        job_model(kind="summary_wording", lane="quick", meeting_id=meeting_id)
        for meeting_id in meetings.filter(affected).values_list("pk", flat=True)
    )


class Migration(migrations.Migration):
    dependencies = [("summaries", "0002_mark_analysed"), ("transcripts", "0001_initial")]

    operations = [
        migrations.AddField("summary", "uncorrected", models.JSONField(default=dict)),
        migrations.AddField("todo", "uncorrected", models.JSONField(default=dict)),
        migrations.RunPython(queue_wording_updates, migrations.RunPython.noop),
    ]
