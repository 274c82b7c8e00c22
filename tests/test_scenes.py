"""Scene images: when and on which thread they are captured, and how videos and recordings store them."""

import json
import sys
import threading
from contextlib import closing
from io import BytesIO
from pathlib import Path

import av
import numpy as np
import pytest
from PIL import Image

import habitree
from habitree.trees.telemetry.recording import Recording
from habitree.trees.telemetry.scene_capture import (
    FixedIntervalSchedule,
    GrowingIntervalSchedule,
    LiveViewSchedule,
    SceneCapture,
    SceneImage,
)
from habitree.trees.telemetry.video import VideoWriter
from habitree.viewer.live_run import LiveRun
from habitree.viewer.run_history import RunHistory
from habitree.viewer.server import ViewerServer
from tests.paths import EXAMPLES

TROLLEY = EXAMPLES / "robot/trolley.yaml"


@pytest.fixture
def trolley(monkeypatch):
    monkeypatch.syspath_prepend(TROLLEY.parent)
    yield habitree.load(TROLLEY).executive()
    del sys.modules["trolley"]


def locate_trolley(pixels):
    """Return the position of the blue trolley in the image `pixels`, in metres."""
    red, _, blue = np.asarray(pixels, int)[65].T
    return (np.flatnonzero(blue - red > 100).mean() - 40) / 80


def test_example_robot_is_under_sixty_lines():
    assert len(TROLLEY.with_suffix(".py").read_text().splitlines()) < 60


@pytest.mark.parametrize("name", ["a run: 1.gif", "run.MP4"])
def test_video_shows_whole_run_at_four_times_speed(run_cli, tmp_path, name):
    summary = json.loads(run_cli("run", TROLLEY, "--film", name, "--json").stdout)
    with av.open(tmp_path / name) as video:
        positions = {frame.time: locate_trolley(frame.to_ndarray(format="rgb24")) for frame in video.decode(video=0)}
    assert max(positions) == pytest.approx(summary["clock_seconds"] / 4 + 1, abs=0.15)
    assert positions[0.5] == pytest.approx(2, abs=0.15)
    assert (max(positions.values()), positions[max(positions)]) == pytest.approx((5, 0), abs=0.1)


def test_video_accepts_odd_sizes_and_colours_absent_from_first_frame(tmp_path):
    with closing(VideoWriter(tmp_path / "late.gif", 1)) as video:
        for time, colour in enumerate([(10, 10, 10), (250, 5, 5)]):
            video(SceneImage(time, np.full((31, 33, 3), colour, np.uint8)))
    with Image.open(tmp_path / "late.gif") as gif:
        gif.seek(1)
        assert gif.convert("RGB").getpixel((9, 9)) == (255, 0, 0)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["clean-table", "--film", "run.gif"], "a symbolic world has no scene"),
        ([TROLLEY, "--film", "run.avi"], "must end in .gif or .mp4"),
        ([TROLLEY, "--film", "nowhere/run.gif"], "No such file"),
        ([TROLLEY, "--film", "run.gif", "--scene-every", "nan"], "must be a number"),
    ],
)
def test_invalid_video_request_is_rejected_before_run(run_cli, tmp_path, arguments, cause):
    result = run_cli("run", *arguments)
    assert (result.returncode, result.stdout, list(tmp_path.iterdir())) == (2, "", [])
    assert cause in result.stderr


def test_recording_interleaves_scenes_with_frames(run_cli, tmp_path):
    run_cli("run", TROLLEY, "--record", "run.mcap")
    history = RunHistory(Recording(tmp_path / "run.mcap"))
    moments = [history.get_moment(number) for number in range(history.get_status()["last"] + 1)]
    door_moment = next(moment for moment in moments if ["at(door)", True, True] in moment["facts"])
    assert 0 <= door_moment["time"] - door_moment["scene"]["time"] < 0.35
    assert locate_trolley(Image.open(BytesIO(history.get_scene(door_moment["number"])))) == pytest.approx(5, abs=0.25)
    image_count = sum(info.scene_count for info in history.source.list_blocks())
    assert sum(moment["scene"]["frame"] == moment["number"] for moment in moments) == image_count


def test_capture_does_not_affect_run_and_unwatched_viewer_gets_only_last_image(trolley):
    capture, viewer_images, video_images = SceneCapture(trolley), [], []
    with ViewerServer(LiveRun(trolley)) as viewer:
        capture.add_sink(viewer_images.append, LiveViewSchedule(viewer.is_watched))
    capture.add_sink(video_images.append, FixedIntervalSchedule(1))
    seconds = trolley.run().clock_seconds
    assert seconds == habitree.load(TROLLEY).executive().run().clock_seconds
    assert [image.time for image in viewer_images] == [seconds]
    assert [round(image.time) for image in video_images[:-1]] == list(range(int(seconds) + 1))


def test_long_recording_reduces_image_rate():
    schedule, times = GrowingIntervalSchedule(), []
    for time in np.arange(0, 7200, 0.05):
        if schedule.is_due(time):
            schedule.record_capture(time, 0)
            times.append(time)
    assert len(times) < 2100
    assert np.diff(times).max() < 5.1


def test_simulation_is_captured_only_on_tick_thread(trolley):
    threads = set()
    SceneCapture(trolley).add_sink(lambda _: threads.add(threading.current_thread()), FixedIntervalSchedule(1))
    trolley.tick()
    (stopper := threading.Thread(target=trolley.stop)).start()
    stopper.join()
    assert threads == {threading.current_thread()}


def test_real_robot_keeps_ticking_during_capture(trolley):
    world, run_ended, threads = trolley.context.world, threading.Event(), []
    world.simulated, render = False, world.picture
    world.picture = lambda: run_ended.wait(60) and render()
    capture = SceneCapture(trolley)
    capture.add_sink(lambda _: threads.append(threading.current_thread()), FixedIntervalSchedule(0.1))
    assert (trolley.run().missions_done, threads) == (1, [])
    run_ended.set()
    capture.close()
    assert threads[0] is threads[1] is not threading.current_thread()
    assert len(threads) == 2  # the first image and the final one


def test_camera_error_ends_run_only_if_capture_is_required(trolley, caplog):
    video_executive = habitree.load(TROLLEY).executive()
    for executive in (trolley, video_executive):
        executive.context.world.picture = lambda: 1 / 0
        SceneCapture(executive).add_sink(print, FixedIntervalSchedule(1), is_required=executive is video_executive)
    assert trolley.run().missions_done == 1
    assert caplog.messages == ["scene capture is disabled after an error: division by zero"]
    with pytest.raises(ZeroDivisionError):
        video_executive.run()


def test_gymnasium_world_renders_its_environment(load_scenario):
    world = load_scenario("decisions: 1\nworld: {kind: gymnasium, env: FrozenLake-v1}").executive().context.world
    world.reset()
    image = world.picture()
    assert (image.shape[2], image.dtype) == (3, np.uint8)
    assert image.std() > 10


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
@pytest.mark.parametrize("flag", ["--film", "--record", "--trace"])
def test_full_disk_is_reported_without_traceback(run_cli, tmp_path, flag):
    (tmp_path / "full.mp4").symlink_to("/dev/full")
    result = run_cli("run", TROLLEY, flag, "full.mp4")
    assert (result.returncode, result.stderr) == (3, f"{flag} full.mp4 could not be written: No space left on device\n")
