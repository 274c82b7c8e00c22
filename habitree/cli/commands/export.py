"""`habitree export`: converts a YAML scenario to HDDL."""

from pathlib import Path

import click

from habitree.common.errors import InputError
from habitree.common.output_paths import check_outputs


@click.command()
@click.argument("file")
@click.argument("problem", required=False)
@click.option("--out", type=click.Path(file_okay=False, path_type=Path), required=True, help="The output directory.")
@click.option("--force", is_flag=True, help="Overwrite existing files.")
def command(file: str, problem: str | None, out: Path, force: bool) -> None:
    """Write a YAML scenario as HDDL: domain.hddl, and problem.hddl if it has a mission or `done`."""
    from habitree.domains.formats.hddl_writer import HddlWriter
    from habitree.scenario.loader import load

    scenario = load(file, *filter(None, [problem]))
    writer = HddlWriter(scenario.name, scenario.problem, scenario.settings)
    contents = {out / f"{kind}.hddl": text for kind, text in writer.format_files().items()}
    if not force and (existing_paths := [path for path in contents if path.exists()]):
        raise InputError(f"{existing_paths[0]} exists already; replace it with --force")
    check_outputs([("--out", path) for path in contents], scenario.document.list_input_paths())
    try:
        out.mkdir(parents=True, exist_ok=True)
        for path, text in contents.items():
            path.write_text(text, encoding="utf-8")
            click.echo(path)
    except OSError as error:
        raise InputError(f"--out: cannot write to {str(out)!r}: {error.strerror}") from None
    if omitted_features := writer.list_omitted_keys():
        click.echo(f"omitted, because HDDL cannot express it: {', '.join(omitted_features)}", err=True)
