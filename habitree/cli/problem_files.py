"""Loads the problem that a command names, without the scenario's schema where that is not needed."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from habitree.cli.set_option import load_with_overrides, parse_settings
from habitree.common.errors import Diagnostic, InputError, Location
from habitree.domains.formats.hddl.files import is_hddl, load_hddl
from habitree.domains.model.problem import Problem

DEFAULT_TIMEOUT = 10.0


class LoadedProblem(NamedTuple):
    """A `problem`, its default `timeout` in seconds, and the `input_paths` that it was read from."""

    problem: Problem
    timeout: float
    input_paths: list[Path]


def load_problem(files: Sequence[str], settings: Sequence[str]) -> LoadedProblem:
    """Load `files` with the `KEY=VALUE` of `settings`. Raise InputError if they have neither a mission nor a goal."""
    if all(map(is_hddl, files)) and not settings:
        loaded = LoadedProblem(load_hddl(*files), DEFAULT_TIMEOUT, list(map(Path, files)))
    else:
        scenario = load_with_overrides(files, parse_settings(settings))
        loaded = LoadedProblem(
            scenario.problem, scenario.settings.decision.budget, scenario.document.list_input_paths()
        )
    if not (loaded.problem.mission or loaded.problem.done):
        raise InputError(Diagnostic("there is no `mission` or goal to plan; name a problem too", Location(files[-1])))
    return loaded
