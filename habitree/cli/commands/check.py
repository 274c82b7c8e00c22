"""`habitree check`: validates scenarios, domains and experiments without running them."""

import gc
import os
from typing import TYPE_CHECKING

import click

from habitree.cli.set_option import add_set_option, load_with_overrides, parse_settings
from habitree.common.errors import InputError
from habitree.common.formatting import format_count

if TYPE_CHECKING:
    from habitree.domains.formats.yaml.document import Override
    from habitree.domains.model.problem import Problem

_DOMAIN_NOTE = "; a domain, with no mission"


@click.command()
@click.argument("files", metavar="FILE...", nargs=-1, required=True)
@add_set_option
def command(files: tuple[str, ...], settings: tuple[str, ...]) -> None:
    """Validate scenarios, domains and experiments, and report every error. Nothing is run.

    A PDDL or HDDL problem is checked against the domain that was named before it, or else the one in its directory.
    """
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")  # plugin discovery reads every package's metadata
    gc.disable()  # the process is short-lived, and nearly all its objects stay in use
    from habitree.domains.formats.hddl.files import build_hddl, is_hddl, read_definition
    from habitree.domains.formats.pddl.reader import get_definition_kind
    from habitree.domains.formats.s_expressions import Form

    diagnostics = []
    overrides = parse_settings(settings) if settings else []
    domain: list[Form] = []  # the last PDDL or HDDL domain, if any
    for path in files:
        try:
            if not is_hddl(path):
                summary = _check_yaml(path, overrides)
            elif get_definition_kind(definition := read_definition(path)) == "domain":
                domain = [definition]
                summary = _describe_domain(build_hddl(definition))
            elif overrides:
                paths = [*(str(form.origin[0]) for form in domain), path]
                summary = _describe_problem(load_with_overrides(paths, overrides).problem)
            else:
                summary = _describe_problem(build_hddl(*domain, definition))
            click.echo(f"{path}: ok, {summary}")
        except InputError as error:
            diagnostics += error.diagnostics
    if diagnostics:
        raise InputError(*dict.fromkeys(diagnostics))


def _describe_domain(problem: "Problem") -> str:
    actions = format_count(len(problem.actions), "action")
    return (f"{actions}, {format_count(len(problem.tasks), 'task')}" if problem.tasks else actions) + _DOMAIN_NOTE


def _describe_problem(problem: "Problem") -> str:
    sizes = (
        f"{format_count(problem.count_facts(), 'fact')}, {format_count(problem.count_robot_actions(), 'robot action')}"
    )
    return f"{sizes}, {format_count(len(problem.tasks), 'task')}" if problem.tasks else sizes


def _check_yaml(path: str, overrides: list["Override"]) -> str:
    """Validate a YAML file, and return its summary. It is read as an experiment only if it fails as a scenario."""
    from habitree.domains.formats.yaml.document import Document

    try:
        scenario = load_with_overrides([path], overrides)
        return _describe_problem(scenario.problem) + ("" if scenario.is_runnable else _DOMAIN_NOTE)
    except InputError:
        get_section = Document([path]).root.get_child
        has_experiment_key = any(map(get_section, ("scenario", "conditions", "grid", "parts")))
        if not has_experiment_key or any(map(get_section, ("facts", "world"))):
            raise
    if overrides:
        raise InputError(f"--set applies to scenarios, but {path} is an experiment")
    from habitree.experiments.design import Design
    from habitree.experiments.suite import Suite, is_suite

    designs = Suite(path).designs.values() if is_suite(path) else [Design(path)]
    return f"an experiment of {format_count(sum(len(design.cells) for design in designs), 'cell')}"
