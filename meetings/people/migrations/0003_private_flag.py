from typing import Any

from django.db import migrations, models


def flag_private_people(apps: Any, schema_editor: Any) -> None:
    people = apps.get_model("people", "Person").objects.using(schema_editor.connection.alias)
    people.filter(appearances__meeting__private=True).update(private=True)


class Migration(migrations.Migration):
    dependencies = [("people", "0002_quicker_counts")]

    operations = [
        migrations.AddField("person", "private", models.BooleanField(default=False)),
        migrations.RunPython(flag_private_people, migrations.RunPython.noop),
    ]
