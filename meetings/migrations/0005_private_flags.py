from typing import Any

from django.db import migrations, models


def flag_private_rows(apps: Any, schema_editor: Any) -> None:
    folders, meetings, tags = (
        apps.get_model("meetings", name).objects.using(schema_editor.connection.alias)
        for name in ("Folder", "Meeting", "Tag")
    )
    # One level of ancestors per iteration.
    folder_ids = meetings.filter(private=True).values("folder")
    while folders.filter(pk__in=folder_ids, private=False).update(private=True):
        folder_ids = folders.filter(private=True).values("parent")
    # A folder's origin wasn't recorded, but only the owner writes a description.
    folders.filter(private=False).exclude(description="").update(manual=True)
    private_uses = tags.filter(owner=models.OuterRef("owner"), key=models.OuterRef("key"), meeting__private=True)
    tags.filter(models.Exists(private_uses), meeting=None).update(private=True)


class Migration(migrations.Migration):
    dependencies = [("meetings", "0004_title_source_import_key")]

    operations = [
        migrations.AddField("folder", "private", models.BooleanField(default=False)),
        migrations.AddField("folder", "manual", models.BooleanField(default=False)),
        migrations.AddField("tag", "private", models.BooleanField(default=False)),
        migrations.RunPython(flag_private_rows, migrations.RunPython.noop),
    ]
