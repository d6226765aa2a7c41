from typing import Any

from django.db import migrations


def mark_analysed(apps: Any, schema_editor: Any) -> None:
    database = schema_editor.connection.alias
    written = apps.get_model("summaries", "Summary").objects.using(database).exclude(engine="extractive")
    meetings = apps.get_model("meetings", "Meeting").objects.using(database)
    meetings.filter(pk__in=written.values("meeting")).update(analysed=True)


class Migration(migrations.Migration):
    dependencies = [("meetings", "0002_quicker_counts"), ("summaries", "0001_initial")]

    operations = [migrations.RunPython(mark_analysed, migrations.RunPython.noop)]
