import pytest

import habitree
from tests.executive.mock_robot import MockRobot


@pytest.fixture
def bench(write_file):
    """Return a factory of MockRobot instances for a scenario's text."""

    def create_robot(text, procedures=(), **overrides):
        return MockRobot(write_file(text), procedures, overrides)

    return create_robot


@pytest.fixture
def start(write_file):
    """Return a factory of executives for a scenario's text, on a simulated clock unless `clock` is given."""

    def create_executive(text, clock=None, **options):
        return habitree.load(write_file(text), **options).executive(clock=clock or habitree.SimulatedClock())

    return create_executive
