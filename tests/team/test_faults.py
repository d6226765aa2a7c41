"""A short run of `benchmarks.faults`."""

import pytest

from benchmarks import faults
from benchmarks.services import POSTGRES_DIRECTORIES
from tests.support.programs import require_program


@pytest.mark.parametrize("team", [False, True], ids=["embedded", "team"])
def test_invariants_hold_after_each_process_is_killed(team):
    if team:
        require_program("initdb", *POSTGRES_DIRECTORIES)
        require_program("redis-server")
    assert faults.run_fault_injection(team=team, rounds=1, seconds=1) == []
