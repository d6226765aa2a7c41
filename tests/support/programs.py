import os
import shutil

import pytest


def require_program(program, *directories, mode=os.X_OK):
    """Return the path of `program` in `directories` or PATH. If it is missing, skip the test, or fail it in CI."""
    path = shutil.which(program, mode, path=os.pathsep.join([*map(str, directories), os.environ["PATH"]]))
    if path is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{program} is not installed.")
    return path
