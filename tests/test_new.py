"""`habitree new`, and the JSON Schemas as an editor applies them."""

import json
import subprocess
import sys

import pytest
from jsonschema import Draft202012Validator
from ruamel.yaml import YAML

import habitree
from habitree.cli.json_schema import build_experiment_schema, build_scenario_schema, build_suite_schema
from habitree.experiments.design import ExperimentFile
from habitree.scenario.loader import ScenarioFile
from tests.paths import ROOT

EXPERIMENT_KEYS = ExperimentFile.model_fields.keys() - ScenarioFile.model_fields.keys()


def parse_like_editor(text):
    """Parse `text` as YAML 1.2, in which `on` is a string, and convert its keys to JSON strings."""
    reader = YAML(typ="safe", pure=True)
    reader.allow_duplicate_keys = True  # `{a: f(x, y), b: g(x, y)}` has the key `y)` twice
    return json.loads(json.dumps(reader.load(text)))


@pytest.fixture(scope="module")
def list_schema_errors():
    schemas = [build_scenario_schema(), build_experiment_schema(), build_suite_schema()]
    scenario, experiment, suite = map(Draft202012Validator, json.loads(json.dumps(schemas)))

    def list_schema_errors(text):
        data = parse_like_editor(text)
        validator = suite if "parts" in data else experiment if EXPERIMENT_KEYS & data.keys() else scenario
        return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(data)]

    return list_schema_errors


def test_new_project_passes_its_tests_and_is_not_overwritten(run_cli, tmp_path):
    project = tmp_path / "mon jardin é"
    assert run_cli("new", project.name).returncode == 0
    test_result = subprocess.run([sys.executable, "-m", "pytest", "-q"], cwd=project, capture_output=True, text=True)
    assert "2 passed" in test_result.stdout
    for name in ("scenario.yaml", "robot.yaml"):
        text = (project / name).read_text()
        schema = json.loads((project / text.splitlines()[0].partition("$schema=")[2]).read_text())
        Draft202012Validator(schema).validate(parse_like_editor(text))
    Draft202012Validator.check_schema(schema)
    (project / "skills.py").write_text("mine")
    second_result = run_cli("new", project.name)
    assert (second_result.returncode, (project / "skills.py").read_text()) == (2, "mine")


def test_schemas_accept_bundled_files_and_examples(list_schema_errors):
    directories = ["habitree/domains/scenarios", "habitree/experiments/studies", "examples"]
    files = [file for directory in directories for file in (ROOT / directory).rglob("*.yaml")]
    texts = {str(file): text for file in files if "occupied_thresh" not in (text := file.read_text())}  # skips maps
    assert len(texts) > 20
    assert {name: errors for name, text in texts.items() if (errors := list_schema_errors(text))} == {}


@pytest.mark.parametrize(
    "text",
    [
        "actions: {go: {duration: 3, when: true, effect: [at(a, b), lit]}, rest: }\nfacts: {lit: }",
        "tasks: {t: {methods: {m: {do: go(a, b, c)}}}}\nrewards: {at(a, b): 1}",
        "decision: {experts: 'htn, habit', arbiter: my.module:Mine, state: [at], budget: 1e-3}",
        "world: {failures: 0.1, humans: {ann: slow, bob: [slow, refusing]}}",
        "include: conveyor\nworld: {speed: 3}",
        "world: {kind: my.module:Mine, anything: 1}",
        "procedures: {p: {on: alarm, do: [beep, {loop: 3, do: [{wait: true}, {sleep: 0.5}]}]}}",
    ],
)
def test_schema_accepts_shorthand(list_schema_errors, text):
    assert list_schema_errors(text) == []


@pytest.mark.parametrize(
    ("text", "key_path"),
    [
        ("action: {go: }", "action"),
        ("actions: {go: {precondition: lit}}", "actions"),
        ("actions: [go, stop]", "actions"),
        ("tasks: {t: {methods: {m: {unordered: maybe}}}}", "tasks"),
        ("decisions: 0", "decisions"),
        ("decisions: many", "decisions"),
        ("decision: {arbiter: votes}", "decision"),
        ("decision: {experts: [habbit]}", "decision"),
        ("decision: {habit: {alpha: -1}}", "decision"),
        ("world: {kind: symbolc}", "world"),
        ("world: {speed: 3}", "world.speed"),
        ("world: {kind: conveyor, sped: 3}", "world.sped"),
        ("world: {failures: {go: 2}}", "world.failures"),
        ("world: {humans: {ann: {slownes: 2}}}", "world.humans"),
        ("procedures: {p: {do: [{achieved: lit}]}}", "procedures"),
    ],
)
def test_schema_rejects_what_loader_rejects(list_schema_errors, load_scenario, text, key_path):
    assert [error.split(":")[0] for error in list_schema_errors(text)] == [f"$.{key_path}"]
    with pytest.raises(habitree.InputError):
        load_scenario(text)
