"""A property test of `Meeting.objects.visible_to`."""

from hypothesis import given, settings
from hypothesis import strategies as st

from accounts.access import Access
from apikeys.selectors import authenticate_key
from apikeys.services import revoke_all_keys
from meetings.constants import Status
from meetings.models import Meeting
from meetings.services.folders import ensure_folder
from tests.support.library import add_key

PATHS = ["/A", "/A/B", "/A/B/C", "/AB", "/D"]
# (is_own, folder path, private, status)
meeting_specs = st.tuples(st.booleans(), st.sampled_from(["", *PATHS]), st.booleans(), st.sampled_from(Status))


@settings(max_examples=40)
@given(library=st.lists(meeting_specs, max_size=10), folder_scope=st.none() | st.sets(st.sampled_from(PATHS)))
def test_key_sees_exactly_its_owners_non_private_meetings_in_its_folder_scope(owner, outsider, library, folder_scope):
    Meeting.objects.all().delete()
    revoke_all_keys(owner)
    for path in PATHS:
        ensure_folder(Access.for_owner(owner), path.split("/")[1:])
    expected = set()
    for is_own, path, private, status in library:
        member = owner if is_own else outsider
        folder_id = ensure_folder(Access.for_owner(member), path.split("/")[1:])
        meeting = Meeting.objects.create(owner=member, folder_id=folder_id, private=private, status=status)
        is_in_scope = folder_scope is None or any(
            f"{path}/".startswith(f"{granted_path}/") for granted_path in folder_scope
        )
        if is_own and is_in_scope and not private and status in ("draft", "processing", "ready", "failed"):
            expected.add(meeting)
    assert set(Meeting.objects.visible_to(authenticate_key(add_key(owner, folders=folder_scope)))) == expected
