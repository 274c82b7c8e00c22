"""Every name documented in the 0.1.0 manual still exists."""

import inspect
import json
from dataclasses import fields, is_dataclass
from operator import attrgetter
from pkgutil import resolve_name
from random import Random

import numpy as np
import pytest

import habitree
from habitree.cli import main
from habitree.cli.json_schema import build_experiment_schema, build_scenario_schema, build_suite_schema
from habitree.decision.config.settings import DecisionSettings
from habitree.domains.model.problem import Problem
from tests.paths import ROOT

EXPORTS = """
    load Scenario procedure Goal Progress RealClock SimulatedClock Agent Expert Valuer Arbiter Proposal Setup Situation
    Experience TdZero World WorldSettings Skill Result Percept Stopped Environment run_experiment solve Solution
    evaluate_policy policy_iteration value_iteration HabitreeError FailureError InputError LimitError NoPlanError
"""
MODULE_PATHS = """
    domains.learnt:Table domains.checker:check_plan decision.solvers:solve cli:main robots.turtlebot.base:Base
    robots.turtlebot.simulator: robots.turtlebot.navigator: robots.turtlebot.navigation: robots.turtlebot.world:
"""
MEMBERS = {
    "Agent": "for_env load save act learn values effort last_expert last_reason",
    "Arbiter": "decide learn restart thought is_timed remember recall valuers",
    "Expert": "propose learn restart remember recall plans change",
    "Valuer": "think values probabilities variances",
    "Setup": "settings random problem",
    "Situation": "state actions",
    "Experience": "state action reward next_state terminated failed expert",
    "Proposal": "expert choice reason",
    "Scenario": "executive plan",
    "World": "Settings reset sense start picture simulated period can_repeat remember recall",
    "WorldSettings": "ground",
    "Skill": "update stop is_still",
    "Percept": "changes reward ended",
    "Result": "succeeded reason",
    "RealClock": "now",
    "SimulatedClock": "now",
}
PARAMETERS = {
    "load": "overrides skills procedures sense",
    "Scenario.executive": "seed clock memory",
    "Agent": "states actions experts arbiter seed",
    "run_experiment": "source out jobs scheduler data seeds",
}
RELEASED = ROOT / "tests" / "samples" / "0.1.0"


def list_flags(command):
    return [flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")]


def list_option_names():
    """Return each command with each of its flags."""
    return {f"{name} {flag}" for name, command in main.commands.items() for flag in list_flags(command)}


def list_key_paths(schema, definitions, prefix="", depth=0):
    """Yield the dotted path of each key that a JSON Schema describes. `*` denotes a user-defined name."""
    if isinstance(schema, dict) and depth < 6:
        if "$ref" in schema:
            yield from list_key_paths(definitions[schema["$ref"].split("/")[-1]], definitions, prefix, depth)
        for key, value in schema.get("properties", {}).items():
            yield prefix + key
            yield from list_key_paths(value, definitions, f"{prefix}{key}.", depth + 1)
        yield from list_key_paths(schema.get("additionalProperties"), definitions, f"{prefix}*.", depth + 1)
        for subschema in [*schema.get("anyOf", ()), *schema.get("allOf", ()), schema.get("then"), schema.get("items")]:
            yield from list_key_paths(subschema, definitions, prefix, depth)


def list_file_keys():
    """Return the keys of scenarios, experiments and suites, with statements nested one level deep."""
    schemas = {
        "scenario": build_scenario_schema(),
        "experiment": build_experiment_schema(),
        "suite": build_suite_schema(),
    }
    paths = (f"{kind} {path}" for kind, schema in schemas.items() for path in list_key_paths(schema, schema["$defs"]))
    return {path for path in paths if not path.startswith("scenario procedures.") or path.count(".") < 4}


def test_exports_and_module_paths_exist():
    assert all(getattr(habitree, name) for name in EXPORTS.split())
    assert all(resolve_name(f"habitree.{path}") for path in MODULE_PATHS.split())
    assert (ROOT / "habitree/decision/htn/engine.py").is_file()  # importing it would register the engine


@pytest.mark.parametrize("class_name", MEMBERS)
def test_class_members_exist(class_name):
    released_class = getattr(habitree, class_name)
    field_names = [field.name for field in fields(released_class)] if is_dataclass(released_class) else []
    assert set(MEMBERS[class_name].split()) <= {*dir(released_class), *field_names}


@pytest.mark.parametrize("function_name", PARAMETERS)
def test_parameters_exist(function_name):
    signature = inspect.signature(attrgetter(function_name)(habitree))
    assert set(PARAMETERS[function_name].split()) <= signature.parameters.keys()


def test_instance_attributes_exist():
    scenario = habitree.load("fetch-coffee")
    executive, plan = scenario.executive(), scenario.plan(timeout=5, optimal=True)
    setup = habitree.Setup("own", DecisionSettings(), Problem(), Random(0))
    instances = [
        (executive, "post pause resume stop run tick text dot summary.as_dict listeners tree root context.world.setup"),
        (executive.facts, "tell holds value query"),
        (executive.post("reach(turtle, dock)"), "progress reason wait withdraw"),
        (executive.context.meta.arbiter, "experts"),
        (executive.context.meta.experts["htn"], "effort"),
        (habitree.solve(np.ones((1, 1, 1)), np.zeros((1, 1)), 0.5), "values policy method repair"),
        (plan.steps[0], "skill"),
        (habitree.Environment("clean-table"), "actions atoms"),
        (habitree.TdZero(), "learn values"),
        (setup, "settings.options"),
        (habitree.load(RELEASED / "turtlebot-world.yaml").executive(), "context.world.navigator.places.graph"),
    ]
    for instance, names in instances:
        attrgetter(*names.split())(instance)
    assert type(plan).__name__ == "Plan"


def test_flags_and_file_keys_exist():
    released = set((RELEASED / "flags-and-keys.txt").read_text().splitlines())
    assert released - list_option_names() - list_file_keys() == set()
    assert {"list", "schema"} <= main.commands.keys()


def test_listed_names_exist(run_cli):
    released = (RELEASED / "listed-names.txt").read_text().split()
    assert set(released) <= set(run_cli("list").stdout.replace(",", " ").split())


def test_summary_keys_and_trace_columns_exist(run_cli, tmp_path):
    summary_keys = """
        scenario decisions reward effort seconds decisions_by_expert effort_by_expert missions_done missions_failed
        failed_actions failed_intentions clock_seconds thinking_seconds may_be_moving failure
    """
    result = run_cli("run", "fetch-coffee", "--json", "--trace", "trace.csv")
    assert set(summary_keys.split()) <= json.loads(result.stdout).keys()
    header = "decision,state,action,expert,reward,effort,episode,time,outcome,reason,why"
    assert (tmp_path / "trace.csv").read_text().startswith(header)
