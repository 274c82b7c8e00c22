"""Captures images of the world's scene on demand, for the viewer, recordings and videos."""

import logging
import math
import threading
import time
from collections.abc import Callable
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from functools import cached_property
from io import BytesIO
from typing import Any, Protocol

from py_trees.behaviour import Behaviour

from habitree.robots.world import World
from habitree.trees.executive import Executive

JPEG_QUALITY = 80
MIN_LIVE_INTERVAL = 0.05  # minimum wall-clock seconds between two images of a live view

logger = logging.getLogger("habitree")


@dataclass
class SceneImage:
    """An image of the scene. `pixels` has rows of RGB values, and `time` is on the executive's clock."""

    time: float
    pixels: Any

    @cached_property
    def jpeg(self) -> bytes:
        """The image encoded as JPEG."""
        from PIL import Image

        Image.fromarray(self.pixels).save(file := BytesIO(), "JPEG", quality=JPEG_QUALITY)
        return file.getvalue()


class CaptureSchedule(Protocol):
    """Decides when images are captured."""

    def is_due(self, now: float) -> bool:
        """Return whether to capture an image at the time `now` of the executive's clock."""

    def record_capture(self, now: float, duration: float) -> None:
        """Record a capture at the time `now` that took `duration` seconds of wall-clock time."""


class FixedIntervalSchedule:
    """Captures one image in each interval of `seconds` on the executive's clock."""

    def __init__(self, seconds: float) -> None:
        self._seconds = seconds
        self._next_time = 0.0

    def is_due(self, now: float) -> bool:
        return now >= self._next_time

    def record_capture(self, now: float, duration: float) -> None:
        self._next_time = (math.floor(now / self._seconds + 1e-6) + 1 - 1e-6) * self._seconds


class GrowingIntervalSchedule(FixedIntervalSchedule):
    """Captures four images per second at first, slowing to one every five seconds in a long run."""

    def __init__(self) -> None:
        super().__init__(0.25)

    def record_capture(self, now: float, duration: float) -> None:
        self._next_time = now + min(max(self._seconds, now / 200), 5.0)


class LiveViewSchedule:
    """Captures only while `is_watched` returns true, and for at most a third of the wall-clock time."""

    def __init__(self, is_watched: Callable[[], bool]) -> None:
        self._is_watched = is_watched
        self._next_time = 0.0

    def is_due(self, now: float) -> bool:
        return self._is_watched() and time.monotonic() >= self._next_time

    def record_capture(self, now: float, duration: float) -> None:
        self._next_time = time.monotonic() + max(MIN_LIVE_INTERVAL, 2 * duration)


@dataclass
class _Subscriber:
    sink: Callable[[SceneImage], None]
    schedule: CaptureSchedule
    is_required: bool


def has_scene(world: World) -> bool:
    """Return whether `world` can render an image."""
    return type(world).picture is not World.picture


class SceneCapture:
    """Sends images to each sink on its own schedule, and a final one. It requests no ticks, so the run is unchanged.

    A simulation is rendered by the ticking thread, between ticks. Any other world is rendered by a worker thread, and
    an image that is due while the worker is busy is skipped. In both cases one thread renders all images, as OpenGL
    requires. Create this before the FramePublisher, so that a tick's image precedes its frame.
    """

    def __init__(self, executive: Executive) -> None:
        self._world, self._clock = executive.context.world, executive.clock
        self._subscribers: list[_Subscriber] = []
        self._worker = ThreadPoolExecutor(1, "habitree-scene-capture")
        self._capture_future: Future[None] | None = None
        self._tick_thread: int | None = None
        self._failure: Exception | None = None
        executive.root.observers.append(self._observe_tick)

    def add_sink(
        self, sink: Callable[[SceneImage], None], schedule: CaptureSchedule, is_required: bool = False
    ) -> None:
        """Subscribe a sink, if the world has a scene.

        Args:
            sink: Called with each image.
            schedule: Decides when `sink` gets an image.
            is_required: Whether a capture error is raised instead of logged. It is raised at once in a simulation, and
                otherwise by `close`, since it must not stop a robot. Any error ends all captures.
        """
        if has_scene(self._world):
            self._subscribers.append(_Subscriber(sink, schedule, is_required))

    def close(self) -> None:
        """Wait for the capture in progress, and raise the error of a required capture, if any."""
        self._worker.shutdown()
        if self._failure:
            raise self._failure

    def _observe_tick(self, visited: list[Behaviour]) -> None:
        if not self._subscribers:
            return
        now, self._tick_thread = self._clock.now(), self._tick_thread or (threading.get_ident() if visited else None)
        due = [subscriber for subscriber in self._subscribers if not visited or subscriber.schedule.is_due(now)]
        if not due:
            return
        if self._world.simulated:
            if self._tick_thread == threading.get_ident():  # `stop` and `pause` may come from any thread
                self._capture_image(due, now)
                failure, self._failure = self._failure, None
                if failure:
                    raise failure
        elif not visited or self._capture_future is None or self._capture_future.done():
            self._capture_future = self._worker.submit(self._capture_image, due, now)

    def _capture_image(self, subscribers: list[_Subscriber], now: float) -> None:
        try:
            start_time, pixels = time.monotonic(), self._world.picture()
            image, duration = SceneImage(now, pixels), time.monotonic() - start_time
            for subscriber in subscribers:
                subscriber.schedule.record_capture(now, duration)
                if pixels is not None:
                    subscriber.sink(image)
        except Exception as error:
            if any(subscriber.is_required for subscriber in self._subscribers):
                self._failure = error
            elif self._subscribers:
                logger.warning("scene capture is disabled after an error: %s", error)
            self._subscribers = []
