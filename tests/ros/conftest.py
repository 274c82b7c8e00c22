"""Fixtures that give each test its own ROS domain on loopback. The product runs in child processes."""

import itertools
import os
from importlib.util import find_spec
from pathlib import Path
from unittest.mock import patch

import pytest

WORKER_INDEX = int(os.environ.get("PYTEST_XDIST_WORKER", "gw0").removeprefix("gw")) % 4
DOMAINS = itertools.cycle(range(20 + WORKER_INDEX, 100, 4))


@pytest.fixture
def graph(tmp_path):
    if not (find_spec("rclpy") and find_spec("habitree_interfaces")):
        pytest.skip("requires ROS 2 and habitree_interfaces, which scripts/test-ros installs")
    from tests.ros.graph import Graph, configure_loopback

    with patch.dict(os.environ):
        configure_loopback(os.environ, next(DOMAINS), tmp_path)
        graph = Graph(tmp_path)
        yield graph
        graph.close()
    for process in graph.processes:
        print(*process.args, "\n", process.output, process.log)  # shown if the test has failed


@pytest.fixture
def tf2_ros(graph):
    """Make tf2_ros importable in the processes that the test starts: the real package if installed, else a mock."""
    if not find_spec("tf2_msgs"):
        pytest.skip("tf2_msgs is not installed")
    if not find_spec("tf2_ros"):
        search_path = [str(Path(__file__).with_name("mocks")), os.environ["PYTHONPATH"]]
        os.environ["PYTHONPATH"] = os.pathsep.join(search_path)  # the graph fixture restores os.environ
