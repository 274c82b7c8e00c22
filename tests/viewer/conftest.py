import subprocess
import sys
from contextlib import ExitStack, closing
from threading import Thread

import pytest

from habitree.trees.telemetry.frames import FramePublisher
from habitree.trees.telemetry.recorder import Recorder
from habitree.trees.telemetry.recording import Recording
from habitree.viewer import server
from habitree.viewer.control import RunControl
from habitree.viewer.live_run import LiveRun


@pytest.fixture
def start_cli(tmp_path):
    """Return a function that starts `habitree` in the background. The processes are killed after the test."""
    processes = []

    def start_cli(*arguments):
        command = [sys.executable, "-m", "habitree", *map(str, arguments)]
        pipe = subprocess.PIPE
        processes.append(subprocess.Popen(command, cwd=tmp_path, stdout=pipe, stderr=pipe, text=True))
        return processes[-1]

    yield start_cli
    for process in processes:
        process.kill()
        process.communicate()


@pytest.fixture
def record_run(tmp_path):
    """Return a function that records `run` of an executive, by default the whole run, and returns the file's path."""

    def record_run(executive, run=None):
        path = tmp_path / "run.mcap"
        with path.open("wb") as file, closing(Recorder(file, executive.summary.name)) as recorder:
            FramePublisher(executive, recorder.add_frame)
            (run or executive.run)()
        return path

    return record_run


@pytest.fixture
def exit_stack(monkeypatch):
    monkeypatch.setattr(server, "FAREWELL_TIMEOUT", 0)
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def serve_live(exit_stack):
    """Return a function that serves an executive, and optionally runs it in a thread until the end of the test."""

    def serve_live(executive, has_control=False, is_started=False, port=0):
        FramePublisher(executive, (live_run := LiveRun(executive)).add_frame)
        control = RunControl(executive) if has_control else None
        viewer = exit_stack.enter_context(server.ViewerServer(live_run, port=port, control=control))
        if is_started:
            (thread := Thread(target=executive.run)).start()
            exit_stack.callback(thread.join)
        exit_stack.callback(executive.stop)
        return viewer

    return serve_live


@pytest.fixture(params=["live", "replay"])
def serve_run(request, exit_stack, serve_live, record_run):
    """Return a function that calls `run` of an executive, and returns the URL of its live view or of its replay."""

    def serve_run(executive, run=None):
        if request.param == "replay":
            return exit_stack.enter_context(server.ViewerServer(Recording(record_run(executive, run)))).url
        url = serve_live(executive).url
        (run or executive.run)()
        return url

    return serve_run
