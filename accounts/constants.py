from django.db.models import TextChoices


class Locale(TextChoices):
    ENGLISH = "en", "English"
    THAI = "th", "ไทย"


class LinkKind(TextChoices):
    FIRST_RUN = "first_run"
    INVITATION = "invitation"
    SIGN_UP = "sign_up"
    RESET = "reset"
