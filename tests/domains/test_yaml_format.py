"""Reading scenarios from YAML: diagnostics, includes, encodings and malformed input."""

import contextlib

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

import habitree
from habitree.domains.bundled import list_bundled_scenarios

COFFEE_YAML = list_bundled_scenarios()["fetch-coffee"].read_text()


def get_line_number(text):
    return COFFEE_YAML[: COFFEE_YAML.index(text)].count("\n") + 1


@pytest.mark.parametrize(
    ("original", "replacement", "expected_message"),
    [
        ("effect: not at(who, here)", "efect: not at(who, here)", "unknown key 'efect'; did you mean 'effect'?"),
        ("params: {who: agent, here", "parms: {who: agent, here", "did you mean 'params'?"),
        ("tasks:", "task:", "did you mean 'tasks'?"),
        ("and lies(what, where)", "and lyes(what, where)", "unknown fact 'lyes'; did you mean 'lies'?"),
        ("when: at(who, there)", "when: at(who)", "at(who: agent, where: place) takes 2 arguments, but is given 1"),
        ("when: at(who, there)", "when: at(who, ther)", "did you mean 'there'?"),
        ("when: at(who, there)", "when: at(there, there)", "'there' is a place, but 'who' of at must be an agent"),
        ("when: at(who, there)", "when: at(who, there", "cannot read"),
        ("when: at(who, there)", "when: distance(there, there)", "'distance' is a value, but a fact is needed"),
        ("when: at(who, there)", "when: {at: who}", "expected a list, found keys and values"),
        ("here != there", "here = there", "use == to compare"),
        ("here != there", "here != who", "can never be the same"),
        ("do: go(who", "do: goo(who", "did you mean 'go'?"),
        ("by: giver, taker", "by: giver, what", "must be an agent"),
        ("coffee: item", "coffee: itme", "unknown type 'itme'; did you mean 'item'?"),
        ("duration: 5", "duration: -5", "cannot be negative"),
        ("duration: 5", "duration: 0,5", "write decimals with a point"),
        ("mission: deliver(coffee", "mission: deliver(Coffee", "did you mean 'coffee'?"),
        ("distance(office, dock) == 5", "distance(dock, kitchen) == 5", "distance(dock, kitchen) is given twice"),
    ],
)
def test_single_error_gives_one_diagnostic_with_line_number(get_diagnostics, original, replacement, expected_message):
    [diagnostic] = get_diagnostics(COFFEE_YAML.replace(original, replacement, 1))
    assert diagnostic.startswith(f"{get_line_number(original)}: ")
    assert expected_message in diagnostic


def test_all_diagnostics_are_reported_in_line_order(get_diagnostics):
    diagnostics = get_diagnostics("""
        facts: {ready: {}}
        actions:
          start: {when: redy, efect: ready}
        done: ready
        done: ready()
        decisions: many
        decision: {experts: [habbit], gamma: 2}
        world: {kind: symbolic, failure: 0.1}
    """)
    assert [diagnostic.split(":")[0] for diagnostic in diagnostics] == ["3", "3", "5", "6", "7", "7", "8"]
    for expected_message in (
        "'ready'?",
        "'effect'?",
        "repeated",
        "whole number",
        "'habit'?",
        "less than 1",
        "'failures'?",
    ):
        assert expected_message in "".join(diagnostics)


def test_yaml_keywords_and_flow_commas_are_read_as_names_and_calls(load_scenario):
    scenario = load_scenario("""
        types: [switch]
        facts: {on: {no: switch, off: switch}, pass: }
        objects: {no: switch, off: switch}
        actions:
          flip: {params: {from: switch, to: switch}, when: on(from, to), effect: not on(from, to), on(to, from), pass}
        initially: [on(no, off), on(off, off)]
        rewards: {on(off, no): 1e-3, flip: -1, on(no, no): 2}
    """)
    problem = scenario.problem
    assert set(problem.initially) == {("on", "no", "off"), ("on", "off", "off")}
    assert [reward.amount for reward in problem.rewards] == [0.001, -1, 2]
    changes = problem.create_step(("flip", "no", "off")).predict_result(problem.initially).changes
    assert changes == {("on", "no", "off"): None, ("on", "off", "no"): True, ("pass",): True}


def test_file_with_bom_and_crlf_loads(tmp_path):
    path = tmp_path / "mon café.yaml"
    path.write_bytes(COFFEE_YAML.replace("coffee", "café").replace("\n", "\r\n").encode("utf-8-sig"))
    assert habitree.load(path).problem.mission == (("deliver", "café", "customer"),)


@pytest.mark.parametrize(
    "text",
    [
        "done: __import__('pathlib').Path('{0}').touch()",
        "done: open('{0}', 'w')",
        "done: (lambda. open('{0}', 'w'))()",
        "name: !!python/object/apply:open ['{0}', 'w']",
    ],
)
def test_loading_executes_no_embedded_code(get_diagnostics, tmp_path, text):
    assert get_diagnostics(text.format(tmp_path / "marker"))
    assert not (tmp_path / "marker").exists()


def test_loading_imports_no_user_module(load_scenario, write_file, tmp_path, monkeypatch):
    write_file("raise SystemExit('imported')", "user_module.py")
    monkeypatch.syspath_prepend(tmp_path)
    assert (
        load_scenario(
            "world: {kind: user_module:World}\ndecision: {experts: [user_module:Expert], arbiter: user_module:Arbiter}"
        ).world
        is None
    )


@pytest.mark.parametrize(
    "text",
    [
        "a: " + "[" * 200 + "]" * 200,
        "a0: &a0 [x]\n" + "".join(f"a{index + 1}: &a{index + 1} [{f'*a{index}, ' * 9}]\n" for index in range(12)),
        "a0: &a0 [x]\n" + "".join(f"a{index + 1}: &a{index + 1} [*a{index}]\n" for index in range(2000)),
        "facts: {p: }\ndone: " + "not " * 500 + "p",
        "facts: {p: }\ndone: " + "p and " * 5000 + "p",
    ],
    ids=["nesting", "exponential aliases", "nested aliases", "deep expression", "long expression"],
)
def test_input_over_a_limit_is_rejected(get_diagnostics, text):
    assert "limit" in get_diagnostics(text)[0]


def test_includes_resolve_relative_to_their_file_and_can_be_overridden(write_file):
    write_file("include: fetch-coffee\ntypes: {cup: item}", "lib/base.yaml")
    write_file("include: base.yaml\nobjects: {tea: cup}", "lib/tea.yaml")
    write_file("include: base.yaml\ninitially: lies(tea, dock), distance(dock, office) = 9", "lib/more.yaml")
    path = write_file("""
        include: [lib/tea.yaml, lib/more.yaml]
        actions: {take: {duration: 1}}
        mission: deliver(tea, customer)
        done: holds(customer, tea)
    """)
    scenario = habitree.load(path)
    assert scenario.name == "scenario"
    assert scenario.plan().duration == pytest.approx(1 + 9 / 0.2 + 3)


def test_cyclic_missing_and_conflicting_includes_are_reported(write_file, get_diagnostics):
    write_file("include: scenario.yaml", "loop.yaml")
    write_file("decisions: 1", "one.yaml")
    write_file("decisions: 2", "two.yaml")
    diagnostics = "\n".join(get_diagnostics("include: [loop.yaml, onee.yaml, one.yaml, two.yaml]"))
    assert "scenario.yaml -> loop.yaml -> scenario.yaml" in diagnostics
    assert "did you mean 'one.yaml'?" in diagnostics
    assert "decisions is also set, differently" in diagnostics


FRAGMENTS = [*"(),:[]{}-#&*!\"'\n\t=", "not ", " for x in ", "all(", "who", "1e999", "  ", "~", "<<: ", "\0", "é"]


@settings(max_examples=300, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(
    st.lists(st.tuples(st.integers(0, len(COFFEE_YAML)), st.integers(0, 12), st.sampled_from(FRAGMENTS)), max_size=3)
)
def test_fuzzed_file_loads_or_gives_located_diagnostics(load_scenario, edits):
    text = COFFEE_YAML
    for start, length, fragment in edits:
        text = text[:start] + fragment + text[start + length :]
    diagnostics = []
    with contextlib.suppress(habitree.NoPlanError):
        try:
            load_scenario(text).plan()
        except habitree.InputError as error:
            diagnostics = error.diagnostics
    assert all(diagnostic.location for diagnostic in diagnostics)


def test_empty_mapping_keeps_included_value_and_null_removes_it(write_file):
    physics = habitree.load("clean-table-physics").world
    assert habitree.load("clean-table-physics", overrides={"world": {}, "world.boxes": {}}).world == physics
    assert habitree.load(write_file("include: clean-table-physics\nworld:\n  # slip: 0.3\nactions:")).world == physics
    assert not habitree.load(write_file("include: clean-table\ndone: null")).problem.done
