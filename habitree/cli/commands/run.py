"""`habitree run`: runs a scenario on the executive."""

import json
import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager, nullcontext
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from habitree.cli.set_option import add_set_option, load_with_overrides, parse_settings
from habitree.cli.viewer_options import add_address_options, serve_live_run
from habitree.common.errors import InputError
from habitree.common.output_paths import check_outputs

if TYPE_CHECKING:
    from habitree.common.clock import Clock
    from habitree.domains.formats.yaml.document import Override
    from habitree.scenario.loader import Scenario
    from habitree.trees.executive import Executive

FILE_PATH = click.Path(path_type=Path)
DEFAULT_VIEWER_SPEED = 5.0
SCENE_EVERY_HELP = "The interval between images of a video or a recording, on the robot's clock; inf records none."
SPEED_HELP = "The real-time factor of a simulation.  [default: inf, or 5 with --view]"


@click.command()
@click.argument("scenario")
@click.option("--seed", type=int, default=0, metavar="N", help="The same seed gives the same run.  [default: 0]")
@click.option("--decisions", metavar="N", help="Repeat the mission until the robot has made N decisions.")
@click.option("--experts", metavar="A,B", help="The experts to use; see `habitree list`.")
@click.option("--arbiter", metavar="NAME", help="What selects among the experts.  [default: auto]")
@add_set_option
@click.option("--memory", type=FILE_PATH, metavar="FILE", help="Load the learnt state from FILE, and save it there.")
@click.option("--journal", type=FILE_PATH, metavar="FILE", help="Keep goals and progress in FILE, and resume from it.")
@click.option("--trace", type=FILE_PATH, metavar="FILE.csv", help="Write a row for each decision.")
@click.option("--record", type=FILE_PATH, metavar="FILE.mcap", help="Record the run, for `habitree view`.")
@click.option("--film", type=FILE_PATH, metavar="FILE.gif|.mp4", help="Save the world's scene as a GIF or a video.")
@click.option("--scene-every", type=click.FloatRange(0.001), metavar="SECONDS", help=SCENE_EVERY_HELP)
@click.option("--tree", is_flag=True, help="Print the tree to standard error whenever it changes.")
@click.option("--view", is_flag=True, help="Watch the run in a browser.")
@click.option("--control", is_flag=True, help="Like --view, and let the page pause the run, post goals and tell facts.")
@click.option("--speed", type=click.FloatRange(0, min_open=True), metavar="TIMES", help=SPEED_HELP)
@add_address_options
@click.option("--json", "as_json", is_flag=True, help="Print the summary as one JSON object.")
def command(scenario: str, **flags: Any) -> None:
    """Run SCENARIO, a bundled name or a YAML file."""
    loaded = load_with_flags(scenario, flags)
    if not loaded.is_runnable:
        raise loaded.make_error("there is nothing to do: give a `mission`, `done`, `rewards` or `procedures`")
    run_scenario(loaded, **flags)


def load_with_flags(scenario: str, flags: dict[str, Any], base_overrides: Sequence["Override"] = ()) -> "Scenario":
    """Load a scenario with the overrides from the command line.

    Args:
        scenario: A bundled name or the path of a YAML file.
        flags: The values of the command's options. Those that override the scenario are removed from it.
        base_overrides: Overrides with a lower priority than the options.

    Returns:
        The validated scenario.

    Raises:
        InputError: The scenario or an override is invalid.
    """
    from habitree.domains.formats.hddl.files import is_hddl

    if is_hddl(scenario):
        key = Path(scenario).suffix[1:].lower()
        raise InputError(f"{scenario}: to run it, name it in a scenario: `{key}: {{domain: FILE, problem: FILE}}`")
    overrides = _parse_overrides(*(flags.pop(name) for name in ("settings", "decisions", "experts", "arbiter")))
    return load_with_overrides([scenario], overrides, base_overrides)


def _parse_overrides(
    settings: Sequence[str], decisions: str | None, experts: str | None, arbiter: str | None
) -> list["Override"]:
    from habitree.domains.formats.yaml.document import Override

    overrides = parse_settings(settings)
    flags = {"decisions": decisions, "decision.experts": experts, "decision.arbiter": arbiter}
    overrides += [Override(key, text, f"--{key.split('.')[-1]}") for key, text in flags.items() if text is not None]
    return overrides


def _list_warnings(scenario: "Scenario", executive: "Executive", memory: Path | None) -> Iterator[str]:
    """Yield a warning for each requested feature that has no effect in this scenario."""
    meta, max_decisions = executive.context.meta, scenario.settings.decisions
    is_open_ended = scenario.problem.mission and scenario.problem.done is None
    usable = {*meta.arbiter.experts, *["habit"] * bool(meta.task_habits)} if meta else set()
    unused_experts = [name for name in meta.expert_names if name not in usable] if meta and is_open_ended else []
    if (max_decisions or memory) and unused_experts:
        yield f"{', '.join(unused_experts)} cannot be selected, because the scenario has no `done`"
    if max_decisions and scenario.problem.mission and not executive.context.world.can_repeat:
        yield "the mission will not be repeated, because the world has no `reset`"


def run_scenario(
    scenario: "Scenario",
    seed: int,
    memory: Path | None,
    trace: Path | None,
    record: Path | None,
    film: Path | None,
    scene_every: float | None,
    tree: bool,
    view: bool,
    host: str,
    port: int,
    as_json: bool,
    speed: float | None = None,
    clock: "Clock | None" = None,
    node_context: Callable[["Executive"], AbstractContextManager[object]] | None = None,
    other_input_paths: Sequence[Path] = (),
    journal: Path | None = None,
    control: bool = False,
) -> None:
    """Run a scenario and print its summary. Each argument not listed here is the value of the option of that name.

    Args:
        scenario: The scenario to run.
        clock: The executive's clock, instead of the world's default.
        node_context: Returns the context of a ROS node, in which the executive runs. If it is given, the viewer
            closes when the run ends.
        other_input_paths: Files besides the scenario's that no output may overwrite.

    Raises:
        HabitreeError: An option is invalid, an output cannot be written, or the mission failed.
    """
    from habitree.cli.output.run_report import format_summary
    from habitree.cli.run_observers import attach_observers
    from habitree.decision.memory.file import list_written_paths
    from habitree.trees.persistence.journal_file import list_journal_paths

    for flag, value in {"--scene-every": scene_every, "--speed": speed}.items():
        if value and math.isnan(value):
            raise InputError(f"{flag} must be a number, not nan")
    outputs = [("--memory", path) for path in list_written_paths(memory)] if memory else []
    outputs += [(flag, path) for flag, path in {"--trace": trace, "--record": record, "--film": film}.items() if path]
    if journal:
        outputs += [("--journal", path) for path in list_journal_paths(journal)]
        check_outputs(outputs, scenario.document.list_input_paths())  # a journal is written as soon as it is opened
    executive = scenario.executive(seed, clock, memory, journal)
    # The input paths are complete only after the executive has imported the user's world and modules.
    check_outputs([*scenario.document.outputs, *outputs], [*scenario.document.list_input_paths(), *other_input_paths])
    for warning in _list_warnings(scenario, executive, memory):
        click.echo(warning, err=True)
    summary, view = executive.summary, view or control
    with serve_live_run(executive, host, port, control, not node_context) if view else nullcontext() as live_view:
        try:
            with (
                attach_observers(executive, scenario, trace, record, tree, film, scene_every, live_view),
                (node_context or nullcontext)(executive),
            ):
                executive.run(speed or (DEFAULT_VIEWER_SPEED if view else math.inf))
        finally:
            if summary.seconds:  # the run started, so it is reported even after an exception
                click.echo(json.dumps(summary.as_dict()) if as_json else format_summary(summary))
    if summary.failure:
        raise summary.failure
