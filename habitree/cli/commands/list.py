"""`habitree list`: prints the bundled and registered names."""

import click


@click.command()
def command() -> None:
    """List the bundled scenarios and experiments, and the experts, arbiters and worlds."""
    from habitree.decision.config.presets import PRESETS
    from habitree.decision.config.settings import ARBITERS, EXPERTS
    from habitree.domains.bundled import list_bundled_scenarios
    from habitree.experiments.design import list_bundled_experiments
    from habitree.robots.registry import WORLDS
    from habitree.scenario.loader import load

    click.echo("scenarios")
    for name in list_bundled_scenarios():
        click.echo(f"  {name:<21}{load(name).settings.description}")
    click.echo(f"{'experiments':<23}{', '.join(list_bundled_experiments())}")
    click.echo(f"{'presets':<23}{', '.join(PRESETS)}")
    for registry in (EXPERTS, ARBITERS, WORLDS):
        click.echo(f"{registry.kind + 's':<23}{', '.join(registry.list_references())}")
