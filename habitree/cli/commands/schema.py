"""`habitree schema`: prints a JSON Schema."""

import json

import click


@click.command()
@click.argument("kind", type=click.Choice(["scenario", "experiment", "suite"]), default="scenario")
def command(kind: str) -> None:
    """Print the JSON Schema of a scenario, an experiment or a suite, for completion in editors."""
    from habitree.cli.json_schema import build_experiment_schema, build_scenario_schema, build_suite_schema

    builders = {"scenario": build_scenario_schema, "experiment": build_experiment_schema, "suite": build_suite_schema}
    click.echo(json.dumps(builders[kind](), indent=1))
