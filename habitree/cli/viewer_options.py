"""The viewer's options and server lifetime, shared by `run --view` and `view`."""

import signal
import sys
import threading
import time
import webbrowser
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import TYPE_CHECKING, Any, NamedTuple

import click

if TYPE_CHECKING:
    from habitree.trees.executive import Executive
    from habitree.trees.telemetry.blocks import BlockSource
    from habitree.viewer.control import RunControl
    from habitree.viewer.live_run import LiveRun
    from habitree.viewer.server import ViewerServer

PAGE_TIMEOUT = 15.0  # seconds for which a simulation waits for the browser that it has started


class LiveView(NamedTuple):
    """The `run` that receives frames and images, and whether a page is following it."""

    run: "LiveRun"
    is_watched: Callable[[], bool]


def add_address_options[F: Callable[..., Any]](command: F) -> F:
    """Add the options --host and --port to `command`."""
    host = click.option("--host", default="127.0.0.1", show_default=True, help="The viewer's bind address.")
    port = click.option("--port", type=click.IntRange(0, 65535), default=0, metavar="N", help="[default: a free port]")
    return host(port(command))


@contextmanager
def serve_viewer(
    source: "BlockSource",
    host: str,
    port: int,
    control: "RunControl | None" = None,
    fragment: str = "",
    waits_for_page: bool = False,
) -> Iterator["ViewerServer"]:
    """Serve `source` at `host` and `port`. If standard error is a terminal, also open a graphical browser.

    Args:
        source: The run to show.
        host: The bind address.
        port: The TCP port; 0 selects a free one.
        control: Executes the page's commands, if there are any.
        fragment: The position to append to the URL.
        waits_for_page: Whether the block starts only when that browser has opened the page, or after PAGE_TIMEOUT.
    """
    from habitree.viewer.server import ViewerServer

    with ViewerServer(source, host, port, control) as viewer:
        click.echo(f"The viewer is at {viewer.url}{fragment}", err=True)
        if sys.stderr.isatty():
            with suppress(webbrowser.Error):
                if type(browser := webbrowser.get()) is not webbrowser.GenericBrowser:  # which is text-mode
                    threading.Thread(target=browser.open, args=(viewer.url + fragment,), daemon=True).start()
                    viewer.page_opened.wait(PAGE_TIMEOUT if waits_for_page else 0)
        yield viewer


@contextmanager
def serve_live_run(
    executive: "Executive", host: str, port: int, has_control: bool, outlives_run: bool
) -> Iterator["LiveView"]:
    """Serve the viewer for a run of `executive`, which is the block.

    Args:
        executive: The executive to show. `attach_observers` publishes its frames.
        host: The bind address.
        port: The TCP port; 0 selects a free one.
        has_control: Whether the page can change the run.
        outlives_run: Whether to serve until Ctrl-C after the run, even if an exception has ended it.
    """
    from habitree.trees.telemetry.run_state import describe_exception
    from habitree.viewer.control import RunControl
    from habitree.viewer.live_run import LiveRun

    live_run, control = LiveRun(executive), RunControl(executive) if has_control else None
    with serve_viewer(live_run, host, port, control, waits_for_page=executive.clock.simulated) as viewer:
        try:
            yield LiveView(live_run, viewer.is_watched)
        except BaseException as error:
            live_run.set_state(state := describe_exception(error))
            if outlives_run and state["name"] == "failed" and live_run.list_blocks():
                click.echo(f"The run has failed: {state['reason']}", err=True)
                wait_for_interrupt()
            raise
        if outlives_run:
            wait_for_interrupt()


def wait_for_interrupt() -> None:
    """Block until SIGINT or SIGTERM arrives."""
    for signal_number in (signal.SIGINT, signal.SIGTERM):
        signal.signal(signal_number, signal.default_int_handler)
    with suppress(KeyboardInterrupt):
        click.echo("Press Ctrl-C to close the viewer.", err=True)
        while True:
            time.sleep(0.1)  # short sleeps, because a signal delivered to another thread would not end a blocking wait
