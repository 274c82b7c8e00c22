"""`habitree habits`: lists or exports the habits in a memory file."""

import json
from pathlib import Path

import click

from habitree.common.errors import InputError

FILE_PATH = click.Path(path_type=Path)


@click.command()
@click.argument("memory", type=FILE_PATH)
@click.option("--export", type=FILE_PATH, metavar="FILE.yaml", help="Export as procedures that need no memory.")
@click.option("--scenario", metavar="SCENARIO", help="The habits' scenario.  [default: the last to use MEMORY]")
@click.option("--json", "as_json", is_flag=True, help="Print all habits as one JSON object.")
def command(memory: Path, export: Path | None, scenario: str | None, as_json: bool) -> None:
    """List the rules, the chunks and the single-step habits stored in MEMORY."""
    from habitree.cli.output.habit_report import format_habits, serialize_habits, write_procedures
    from habitree.decision.memory.habit_reader import StoredHabits
    from habitree.scenario.loader import load

    loaded_scenario = load(scenario) if scenario else None
    habits = StoredHabits(memory, loaded_scenario.task_digest if loaded_scenario else None)
    if loaded_scenario and not (habits.part or habits.has_rules_for(loaded_scenario.problem)):
        raise InputError(f"{memory} holds no habits for the mission of {scenario}")
    if loaded_scenario:
        habits.scenario["name"] = loaded_scenario.name
    if export:
        write_procedures(habits, loaded_scenario, export)
        click.echo(f"Wrote {export}. Try it with: habitree run {export}", err=True)
    click.echo(json.dumps(serialize_habits(habits)) if as_json else format_habits(habits))
