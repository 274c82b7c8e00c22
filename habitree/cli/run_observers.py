"""Attaches observers to a run: the trace, recording, video, viewer, printed tree and progress bar."""

import errno
import math
from collections.abc import Iterator
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path

import click
from tqdm import tqdm

from habitree.behaviours.runtime.decision_log import Decision
from habitree.cli.viewer_options import LiveView
from habitree.common.errors import InputError, LimitError
from habitree.scenario.loader import Scenario
from habitree.trees.executive import Executive
from habitree.trees.snapshot import format_text
from habitree.trees.telemetry.blocks import BlockWriter
from habitree.trees.telemetry.frames import FramePublisher
from habitree.trees.telemetry.scene_capture import (
    CaptureSchedule,
    FixedIntervalSchedule,
    GrowingIntervalSchedule,
    LiveViewSchedule,
    SceneCapture,
    SceneImage,
    has_scene,
)
from habitree.trees.telemetry.trace import TraceWriter

VIEWER_FRAME_RATE = 20.0  # frames per second
DEFAULT_VIDEO_INTERVAL = 0.2  # seconds


@contextmanager
def attach_observers(
    executive: Executive,
    scenario: Scenario,
    trace_path: Path | None,
    recording_path: Path | None,
    prints_tree: bool,
    video_path: Path | None,
    scene_interval: float | None,
    live_view: LiveView | None,
) -> Iterator[None]:
    """Attach the requested observers for the duration of the block.

    Args:
        executive: The executive to observe.
        scenario: Its scenario.
        trace_path: The CSV file with a row per decision, if any.
        recording_path: The MCAP recording, if any.
        prints_tree: Whether to print the tree at each change. Otherwise a terminal shows a progress bar.
        video_path: The GIF or MP4 video, if any.
        scene_interval: Seconds between scene images. None selects the default, and infinity records none.
        live_view: The viewer, if any.

    Raises:
        InputError: An output cannot be opened, or the world has no scene for the video.
        LimitError: The disk is full.
    """
    capture = SceneCapture(executive)
    outputs = {"--trace": trace_path, "--record": recording_path, "--film": video_path}
    with _translate_disk_full(outputs), ExitStack() as stack:
        if video_path:
            stack.enter_context(_record_video(video_path, scene_interval, executive, scenario, capture))
        _check_writable(outputs)
        if live_view:
            _publish_run(executive, live_view.run, capture, LiveViewSchedule(live_view.is_watched), VIEWER_FRAME_RATE)
        if trace_path:
            file = stack.enter_context(trace_path.open("w", buffering=1, encoding="utf-8", newline=""))
            executive.listeners.append(TraceWriter(file))
        if recording_path:
            from habitree.trees.telemetry.recorder import Recorder

            recorder = Recorder(stack.enter_context(recording_path.open("wb")), scenario.name)
            stack.callback(recorder.close)
            schedule = FixedIntervalSchedule(scene_interval) if scene_interval else GrowingIntervalSchedule()
            _publish_run(executive, recorder, capture, None if scene_interval == math.inf else schedule)
        stack.callback(capture.close)  # runs before its output files are closed
        if prints_tree:
            FramePublisher(
                executive, lambda frame: click.echo(f"{frame['time']:.3f} s\n{format_text(frame['tree'])}\n", err=True)
            )
        total, is_bar_hidden = scenario.settings.decisions, prints_tree or None
        bar = tqdm(desc=scenario.name, total=total, unit=" decisions", leave=False, disable=is_bar_hidden, miniters=1)

        def update_progress(decision: Decision) -> None:
            bar.set_postfix_str(f"reward {executive.summary.reward:,.6g}, by {decision.expert}", refresh=False)
            bar.update()

        if not stack.enter_context(bar).disable:
            executive.listeners.append(update_progress)
        yield


def _publish_run(
    executive: Executive,
    writer: BlockWriter,
    capture: SceneCapture,
    schedule: CaptureSchedule | None,
    rate: float = math.inf,
) -> None:
    """Send to `writer` at most `rate` frames per second, and the images of `schedule`, each with a frame."""
    publisher = FramePublisher(executive, writer.add_frame, rate)

    def add_image(image: SceneImage) -> None:
        writer.add_scene(image.time, image.jpeg)
        publisher.request_frame()

    if schedule:
        capture.add_sink(add_image, schedule)


@contextmanager
def _translate_disk_full(outputs: dict[str, Path | None]) -> Iterator[None]:
    try:
        yield
    except OSError as error:
        labels = [f"{flag} {path}" for flag, path in outputs.items() if path]
        if labels and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise LimitError(f"{' or '.join(labels)} could not be written: {error.strerror}") from None
        raise


@contextmanager
def _record_video(
    path: Path, interval: float | None, executive: Executive, scenario: Scenario, capture: SceneCapture
) -> Iterator[None]:
    from habitree.trees.telemetry.video import VideoWriter

    no_scene_error = InputError(f"--film: a {scenario.settings.world.kind} world has no scene to film")
    if not has_scene(executive.context.world):
        raise no_scene_error
    if interval == math.inf:
        raise InputError("--film needs scene images, but --scene-every inf disables them")
    interval = interval or DEFAULT_VIDEO_INTERVAL
    video, is_new = VideoWriter(path, interval), not path.exists()
    capture.add_sink(video, FixedIntervalSchedule(interval), is_required=True)
    try:
        with closing(video):
            yield
    finally:
        if video.is_empty and is_new:
            path.unlink(missing_ok=True)
    if video.is_empty:
        raise no_scene_error


def _check_writable(outputs: dict[str, Path | None]) -> None:
    """Check that every output is writable before any is truncated."""
    for flag, path in outputs.items():
        try:
            if path:
                path.open("ab").close()
        except OSError as error:
            raise InputError(f"{flag} {path}: {error.strerror}") from None
