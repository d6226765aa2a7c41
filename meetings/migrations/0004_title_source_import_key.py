import re
from typing import Any

from django.db import migrations, models

# Earlier releases didn't record who set a title. These are the names that tools write, in their exact case; any other
# title may have been typed, so it stays `given`.
GENERIC_TITLE = re.compile(
    r"transcript|captions?|chat|recording|audio_only(_\d+)?|(audio|video|zoom_)\d*|(meeting_saved_)?closed_caption"
    r"|meeting_saved_(new_)?chat|GMT\d{8}-\d{6}_Recording[\w.]*|Untitled"
)
DRAFT_TITLES = ("New meeting", "การประชุมใหม่")


def mark_default_titles(apps: Any, schema_editor: Any) -> None:
    meetings = apps.get_model("meetings", "Meeting").objects.using(schema_editor.connection.alias)
    for pk, title in list(meetings.values_list("pk", "title")):
        if title in DRAFT_TITLES or GENERIC_TITLE.fullmatch(title):
            meetings.filter(pk=pk).update(title_source="default")


class Migration(migrations.Migration):
    dependencies = [("meetings", "0003_folder_key")]

    operations = [
        migrations.AddField(
            "meeting",
            "title_source",
            models.CharField(
                choices=[(source, source.title()) for source in ("given", "content", "name", "directory", "default")],
                default="given",
                max_length=10,
            ),
        ),
        migrations.CreateModel(
            "ImportKey",
            [
                ("id", models.BigAutoField(auto_created=True, primary_key=True, serialize=False, verbose_name="ID")),
                ("digest", models.CharField(max_length=64)),
                ("meeting", models.ForeignKey("meetings.meeting", models.CASCADE, related_name="import_keys")),
            ],
            {"constraints": [models.UniqueConstraint(fields=("digest", "meeting"), name="import_key_unique")]},
        ),
        migrations.RunPython(mark_default_titles, migrations.RunPython.noop),
    ]
