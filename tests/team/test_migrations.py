from tests.upgrade.releases import RELEASES, restore_release

MIGRATED_VALUES_SQL = (
    "SELECT title FROM meetings_meeting WHERE analysed UNION SELECT key FROM meetings_folder ORDER BY 1"
)


def test_rows_of_the_first_release_migrate_on_postgresql(install, postgres):
    restore_release(RELEASES[0], install)
    install.environment["DATABASE_URL"] = postgres.create_database()
    install.run_command("move-to-postgresql")
    install.run_command("manage", "migrate", "meetings", "0001")
    install.run_command("jobs")
    assert install.run_query(MIGRATED_VALUES_SQL) == [("Renamed",), ("finance",), ("work",)]
