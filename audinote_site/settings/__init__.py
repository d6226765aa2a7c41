"""The site's settings: the apps' defaults, overridden from environment variables."""

# ruff: noqa: F403
from audinote_common.defaults import *
from audinote_site.settings.backends import *
from audinote_site.settings.base import *
from audinote_site.settings.web import *
