from typing import Any

from django.db import migrations, models

from meetings.text import fold


def fold_names(apps: Any, schema_editor: Any) -> None:
    folders = apps.get_model("meetings", "Folder").objects.using(schema_editor.connection.alias)
    for pk, name in list(folders.values_list("pk", "name")):
        folders.filter(pk=pk).update(key=fold(name))


class Migration(migrations.Migration):
    dependencies = [("meetings", "0002_quicker_counts")]

    operations = [
        migrations.AddField("folder", "key", models.TextField(default=""), preserve_default=False),
        migrations.AddIndex("folder", models.Index(fields=["owner", "parent", "key"], name="folder_by_name")),
        migrations.AddIndex("meeting", models.Index(fields=["origin_id"], name="meeting_origin")),
        migrations.RunPython(fold_names, migrations.RunPython.noop),
    ]
