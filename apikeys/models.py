from django.db import models

from accounts.access import ActorType
from apikeys.constants import MAX_KEY_NAME_CHARS
from meetings.grants.models import Grant


class ApiKey(Grant):
    ACTOR_TYPE = ActorType.KEY

    name = models.CharField(max_length=MAX_KEY_NAME_CHARS, blank=True)
    digest = models.CharField(max_length=64, unique=True)
    # The secret's first characters, such as `aud_x7Kp`, shown so that the member can tell their keys apart.
    hint = models.CharField(max_length=12)
    can_upload = models.BooleanField(default=False)
