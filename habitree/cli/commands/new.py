"""`habitree new`: creates a project from the starter templates."""

import json
import shlex
from pathlib import Path

import click

from habitree.common.errors import InputError

TEMPLATE_DIRECTORY = Path(__file__).parents[1] / "starter"


@click.command()
@click.argument("name", type=click.Path(file_okay=False, path_type=Path))
def command(name: Path) -> None:
    """Create a project in the directory NAME: a scenario, its Python skills, and tests."""
    from habitree.cli.json_schema import build_scenario_schema

    contents = {name / path.stem: path.read_text(encoding="utf-8") for path in sorted(TEMPLATE_DIRECTORY.glob("*.in"))}
    contents[name / "scenario.schema.json"] = json.dumps(build_scenario_schema(), indent=1) + "\n"
    try:
        if existing_paths := [path for path in contents if path.exists() or path.is_symlink()]:
            raise InputError(f"{existing_paths[0]} exists already, so nothing was written; choose another directory")
        name.mkdir(parents=True, exist_ok=True)
        for path, text in contents.items():
            path.write_text(text, encoding="utf-8")
            click.echo(path)
    except OSError as error:
        raise InputError(f"cannot write to {str(name)!r}: {error.strerror}") from None
    click.echo(f"\nTry it:\n  cd {shlex.quote(str(name))}\n  habitree run scenario.yaml\n  habitree run robot.yaml")
