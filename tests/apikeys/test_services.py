import pytest

from accounts.access import Level
from apikeys.models import ApiKey
from apikeys.selectors import authenticate_key
from apikeys.services import create_key, revoke_key
from audinote_common.exceptions import ServiceError
from meetings.models import Meeting
from tests.support.library import add_key, add_meeting, snapshot_database


def test_new_key_is_read_only_and_its_secret_is_not_stored(owner):
    secret = add_key(owner)
    access = authenticate_key(secret)
    assert secret.startswith("aud_")
    assert (access.level, access.can_upload, access.is_owner) == (Level.READ, False, False)
    assert secret[8:] not in repr(snapshot_database())


def test_member_can_have_at_most_ten_active_keys(owner):
    for _ in range(10):
        add_key(owner)
    with pytest.raises(ServiceError, match="at most 10"):
        add_key(owner)
    revoke_key(owner, ApiKey.objects.first().pk)
    assert add_key(owner)


def test_another_member_cannot_revoke_a_key_or_use_the_owners_folders(owner, outsider):
    folder_id = add_meeting(owner, folder="Board").folder_id
    key, _ = create_key(owner)
    with pytest.raises(ServiceError, match="No such key"):
        revoke_key(outsider, key.pk)
    with pytest.raises(ServiceError, match="No such folder"):
        add_key(outsider, folders=[folder_id])
    assert ApiKey.objects.get().revoked_at is None


def test_folder_scope_includes_subfolders_created_later(owner):
    add_meeting(owner, folder="Clients")
    secret = add_key(owner, folders=["clients"])
    add_meeting(owner, folder="Clients/New"), add_meeting(owner, folder="Other")
    assert Meeting.objects.visible_to(authenticate_key(secret)).count() == 2
