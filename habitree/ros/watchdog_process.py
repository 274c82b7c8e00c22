"""The parent and child ends of a watchdog: a process that reads a pipe from the executive and outlives it.

A thread is insufficient, since it dies with the executive and shares its interpreter lock.
"""

import os
import select
import signal
import subprocess
import sys
from collections.abc import Sequence
from contextlib import suppress
from typing import IO, Any
from weakref import WeakSet

import rclpy

from habitree.ros.transport import init_without_shared_memory

EXIT_TIMEOUT = 2.0  # seconds that the executive waits for a watchdog to exit

_open_pipes: WeakSet[IO[bytes]] = WeakSet()
os.register_at_fork(after_in_child=lambda: [pipe.close() for pipe in _open_pipes])  # or a forked worker keeps them open


class WatchdogProcess:
    """Runs a module as a watchdog, in a session of its own, which Ctrl-C and Ctrl-Z do not reach.

    Args:
        node: The executive's node. The pipe is closed when its context shuts down.
        module_name: The module to run.
        arguments: Its command-line arguments, which follow the node's namespace.
    """

    def __init__(self, node: Any, module_name: str, arguments: Sequence[str]) -> None:
        self._process = subprocess.Popen(
            [sys.executable, "-m", module_name, node.get_namespace(), *arguments],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            bufsize=0,
            start_new_session=True,
        )
        assert self._process.stdin
        assert self._process.stdout
        self._input, self._output = self._process.stdin, self._process.stdout
        os.set_blocking(self._input.fileno(), False)
        _open_pipes.add(self._input)
        self._is_ready = False
        node.context.on_shutdown(self.close)  # rclpy keeps only a weak reference to a method

    @property
    def has_exited(self) -> bool:
        return self._process.poll() is not None

    @property
    def is_ready(self) -> bool:
        """Whether the watchdog has called `report_ready`."""
        self._is_ready = self._is_ready or bool(select.select([self._output], [], [], 0)[0])
        return self._is_ready

    def write_record(self, record: bytes) -> bool:
        """Write to the watchdog's standard input without blocking, and return whether that succeeded."""
        try:
            return bool(self._input.write(record))
        except BrokenPipeError:
            return False

    def request_exit(self) -> None:
        """Close the pipe, without waiting for the watchdog to exit."""
        self._input.close()

    def close(self) -> None:
        """Close the pipe, and wait up to `EXIT_TIMEOUT` seconds for the watchdog to exit."""
        self.request_exit()
        with suppress(subprocess.TimeoutExpired):
            self._process.wait(EXIT_TIMEOUT)


def create_watchdog_node(namespace: str) -> Any:
    """In the watchdog: create its hidden node, and ignore the signals that a service manager sends to every process."""
    for signal_number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        signal.signal(signal_number, signal.SIG_IGN)
    with init_without_shared_memory():
        name = f"_habitree_guard_{os.getpid()}"
        return rclpy.create_node(name, namespace=namespace, start_parameter_services=False, enable_rosout=False)


def report_ready() -> None:
    """In the watchdog: tell the executive that it may move the robot."""
    os.close(sys.stdout.fileno())
