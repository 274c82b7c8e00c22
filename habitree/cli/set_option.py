"""The `--set KEY=VALUE` option, which overrides a key of a scenario."""

import sys
from collections.abc import Iterable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import click

from habitree.common.errors import InputError

if TYPE_CHECKING:
    from habitree.domains.formats.yaml.document import Override
    from habitree.scenario.loader import Scenario

add_set_option = click.option(
    "--set", "settings", metavar="KEY=VALUE", multiple=True, help="Override a key, as in world.failures=0.1."
)


def parse_settings(settings: Iterable[str]) -> list["Override"]:
    """Return the override of each `KEY=VALUE` in `settings`, or raise InputError for another form."""
    from habitree.domains.formats.yaml.document import Override

    overrides = []
    for setting in settings:
        key, separator, text = setting.partition("=")
        if not (key and separator):
            raise InputError(f"--set {setting}: expected KEY=VALUE, as in decision.gamma=0.9")
        overrides.append(Override(key, text, f"--set {key}"))
    return overrides


def load_with_overrides(
    files: Sequence[str], overrides: Sequence["Override"], base_overrides: Sequence["Override"] = ()
) -> "Scenario":
    """Load `files` with the command line's `overrides`, which take precedence over `base_overrides`."""
    from habitree.common.plugins import REFERENCE_PATTERN
    from habitree.scenario.loader import load

    if any(REFERENCE_PATTERN.search(override.text) for override in overrides):
        sys.path.append(str(Path.cwd()))  # a module named in an option is searched for in the working directory
    return load(*files, overrides=[*base_overrides, *overrides])
