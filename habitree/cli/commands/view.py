"""`habitree view`: replays a recording."""

import math
from pathlib import Path

import click

from habitree.cli.viewer_options import add_address_options, serve_viewer, wait_for_interrupt
from habitree.common.errors import Diagnostic, InputError, Location


@click.command()
@click.argument("recording", type=click.Path(path_type=Path))
@click.option("--format", type=click.Choice(["browser", "text", "dot"]), default="browser", show_default=True)
@click.option("--at", type=float, default=math.inf, metavar="SECONDS", help="The time to show.")
@add_address_options
def command(recording: Path, format: str, at: float, host: str, port: int) -> None:
    """Replay a RECORDING of `run --record`, or print its tree."""
    from habitree.trees.snapshot import format_dot, format_text
    from habitree.trees.telemetry.recording import Recording
    from habitree.viewer.run_history import RunHistory

    if math.isnan(at):
        raise InputError("--at must be a number, not nan")
    source = Recording(recording)
    if source.note:
        click.echo(f"{recording}: {source.note}; showing its complete frames", err=True)
    if format == "browser":
        with serve_viewer(source, host, port, fragment=f"#time={at:g}" if at < math.inf else ""):
            wait_for_interrupt()
        return
    history = RunHistory(source)
    try:
        click.echo(
            (format_text if format == "text" else format_dot)(history.get_frame(history.find_frame_at(at))["tree"])
        )
    except (KeyError, TypeError, AttributeError) as error:  # the last block of a truncated file has no checksum
        raise InputError(Diagnostic(f"a frame of this recording is damaged: {error!r}", Location(recording))) from None
