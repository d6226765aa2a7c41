#!/usr/bin/env python
"""Django's management commands, on a data directory that is created and migrated first."""

import sys

from audinote_site.startup import run_management_command

if __name__ == "__main__":
    run_management_command(sys.argv[1:])
