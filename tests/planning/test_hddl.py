"""Reading, planning, validating and exporting HDDL."""

import json
from dataclasses import replace

import pytest

import habitree
from habitree.decision.htn.portfolio import plan_mission
from habitree.domains.checker import check_plan
from habitree.domains.formats.hddl.files import load_hddl
from habitree.domains.formats.hddl.ipc_plan import format_ipc_plan
from tests.paths import EXAMPLES

DOMAIN = """
(define (domain d)
  (:types Cup Jar - Vessel Jar - Store)
  (:constants Sink - Store)
  (:predicates (Full ?v - Vessel) (Cup ?v - Vessel) (ready))
  (:task Serve :parameters (?v - Vessel))
  (:method Only-Cups :parameters (?c - Cup) :task (serve ?C) :subtasks (POUR ?c))
  (:action Pour :parameters (?v - Vessel)
    :precondition (or (ready) (exists (?j - Jar) (full ?j)))
    :effect (and (full ?v) (forall (?j - Jar) (when (full ?j) (not (full ?j)))))))
"""
PROBLEM = """
(define (problem p) (:domain d)
  (:objects Big - Jar Cup - Cup)
  (:htn :parameters (?v - Vessel) :subtasks (SERVE ?v))
  (:init (FULL big))
  (:goal (and (full cup) (not (full big)))))
"""


@pytest.fixture
def load_texts(write_file):
    return lambda domain=DOMAIN, problem=PROBLEM: load_hddl(write_file(domain, "d.hddl"), write_file(problem, "p.hddl"))


def test_ipc_plan_keeps_declared_spelling(load_texts):
    text = format_ipc_plan(plan_mission(load_texts(), 10).decomposition)
    assert text.splitlines() == ["==>", "0 Pour Cup", "root 1", "1 Serve Cup -> Only-Cups 0", "<=="]


def test_method_narrows_task_parameter_type(load_texts):
    with pytest.raises(habitree.NoPlanError, match="Only-Cups: Big in Cup does not hold"):
        plan_mission(load_texts(problem=PROBLEM.replace(":parameters (?v - Vessel)", "").replace("?v", "big")), 10)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(:action", "(:process", r"d.hddl:7: `:process` is not supported"),
        ("(or (ready)", "(or (preference (ready))", r"d.hddl:8: `preference` is not supported"),
        ("(and (full ?v)", "(and (increase (level) 2)", r"d.hddl:9: unknown function 'level'"),
        ("(or (ready)", "(or (redy)", r"d.hddl:8: unknown predicate 'redy'; did you mean 'ready'"),
        ("(POUR ?c)", "(POUR ?c ?c)", r"d.hddl:6: Pour takes 1 argument, but is given 2"),
        ("(POUR ?c)", "(POUR ?d)", r"d.hddl:6: unknown variable '\?d'"),
        ("(POUR ?c)", "(a (POUR ?c)) :ordering (< a a)", r"d.hddl:6: the :ordering has a cycle"),
        (":effect", ":efect", r"d.hddl:9: unknown keyword ':efect'"),
        ("(?c - Cup)", "(?c - Mug)", r"d.hddl:6: unknown type 'Mug'"),
        ("(ready))\n", "(ready)\n", r"d.hddl:1: this `\(` is never closed"),
        ("(ready))\n", "(ready)))\n", r"d.hddl:9: this `\)` has no matching"),
        ("(or (ready)", "(not " * 200, r"d.hddl:8: brackets are nested deeper"),
    ],
)
def test_invalid_domain_is_rejected_with_cause_and_line_number(load_texts, old, new, message):
    with pytest.raises(habitree.InputError, match=message):
        load_texts(DOMAIN.replace(old, new))


@pytest.mark.parametrize(("old", "line"), [("(FULL big)", 4), ("(full cup)", 5)])
def test_fact_with_wrong_argument_type_is_rejected(load_texts, old, line):
    with pytest.raises(
        habitree.InputError, match=rf"p.hddl:{line}: 'Sink' \(Store\) is not of the type of \?v in Full"
    ):
        load_texts(problem=PROBLEM.replace(old, "(full Sink)"))


def test_mismatched_domain_name_requires_explicit_domain_file(write_file, caplog):
    domain, problem = (
        write_file(DOMAIN, "domain.hddl"),
        write_file(PROBLEM.replace("(:domain d)", "(:domain e)"), "p.hddl"),
    )
    with pytest.raises(habitree.InputError, match=r"p.hddl:1: this problem is for the domain 'e', but .* holds 'd'"):
        load_hddl(problem)
    assert load_hddl(domain, problem).mission
    assert "is for the domain 'e'" in caplog.text


def test_mutated_files_raise_no_internal_error(load_texts):
    """Delete or parenthesise each token in turn. The result is a plan, NoPlanError or InputError."""
    outcomes = set()
    for file_index, text in enumerate((DOMAIN, PROBLEM)):
        tokens = text.replace("(", " ( ").replace(")", " ) ").split()
        for token_index, token in enumerate(tokens):
            for replacement in ("", f"({token})", "()") if token not in "()" else ():
                texts = [DOMAIN, PROBLEM]
                texts[file_index] = " ".join([*tokens[:token_index], replacement, *tokens[token_index + 1 :]])
                try:
                    outcomes.add(type(plan_mission(load_texts(*texts), 10)).__name__)
                except habitree.HabitreeError as error:
                    outcomes.add(type(error).__name__)
    assert outcomes == {"Plan", "NoPlanError", "InputError"}


def test_names_are_not_evaluated_as_code(load_texts):
    name = '__import__"os".x=1#{0}\\'
    assert plan_mission(load_texts(DOMAIN.replace("ready", name).replace("POUR", name).replace("Pour", name)), 10).steps


def test_unordered_tasks_interleave_in_optimal_plan(run_cli):
    plan = json.loads(run_cli("plan", EXAMPLES / "hddl" / "problem.hddl", "--optimal", "--format", "json").stdout)
    assert [step["action"] for step in plan["steps"]] == ["Load", "Load", "Walk", "Walk", "Unload", "Unload"]
    assert (plan["cost"], plan["optimal"]) == (15, True)


def test_scenario_executes_hddl_mission():
    scenario = habitree.load(EXAMPLES / "hddl" / "scenario.yaml", overrides={"rewards": {"At(Box, Office)": 3}})
    assert list(scenario.plan().streams) == ["Turtle"]
    summary = scenario.executive(seed=1).run()
    assert (summary.missions_done, summary.reward) == (1, 3)


def test_exported_files_pass_check_and_plan_commands(run_cli, write_file):
    assert run_cli("export", "clean-table", "--out", "out").returncode == 0
    assert run_cli("export", "clean-table", "--out", "out").returncode == 2
    assert run_cli("check", "out/domain.hddl", "out/problem.hddl").stdout.count(": ok") == 2
    assert "7 wait robot\nroot" in run_cli("plan", "out/domain.hddl", "out/problem.hddl", "--format", "ipc").stdout
    write_file("values: {n: }\nactions: {up: {effect: n += 1}}", "count.yaml")
    assert (
        "actions.up: HDDL cannot express a change of the value n"
        in run_cli("export", "count.yaml", "--out", "o").stderr
    )


@pytest.mark.parametrize(
    ("index", "change", "expected_message"),
    [
        (1, {"method": "stay"}, "wrong number of subtasks"),
        (0, {"method": "fly"}, "no such method"),
        (1, {"call": ("reach", "turtle", "office")}, "is not its subtask"),
        (3, {"subtask_index": 0}, "has the same subtask index"),
        (3, {"step": 2}, "is not step 3"),
    ],
)
def test_checker_rejects_invalid_decomposition(index, change, expected_message):
    scenario = habitree.load("fetch-coffee")
    plan = scenario.plan()
    plan.decomposition[index] = plan.decomposition[index]._replace(**change)
    with pytest.raises(ValueError, match=expected_message):
        check_plan(scenario.problem, plan)


def test_checker_rejects_false_preconditions_and_goals(load_scenario):
    plan = habitree.load("fetch-coffee").plan()
    for change, expected_message in [
        ("actions: {take: {when: false}}", "cannot be done"),
        ("done: at(turtle, dock)", "goal does not hold"),
        ("tasks: {reach: {methods: {move: {when: here == there}}}}", "its condition does not hold"),
    ]:
        problem = load_scenario(f"include: fetch-coffee\n{change}").problem
        with pytest.raises(ValueError, match=expected_message):
            check_plan(problem, replace(plan))


def test_ipc_feature_tests_are_solved(shared_data):
    domains = sorted((shared_data / "ipc2020" / "feature-tests").glob("*-domain.hddl"))
    problems = [path for domain in domains if (path := domain.with_stem(domain.stem.removesuffix("-domain"))).exists()]
    assert len([plan_mission(load_hddl(path), 10) for path in problems]) == 9


def test_unified_planning_engine_solves_hierarchical_problem(write_file):
    pytest.importorskip("unified_planning")
    from unified_planning.io import PDDLReader
    from unified_planning.shortcuts import OneshotPlanner, get_environment

    import habitree.decision.htn.engine  # noqa: F401

    get_environment().credits_stream = None
    domain = write_file(
        """
        (define (domain d) (:requirements :typing :hierarchy :method-preconditions) (:types cup)
          (:predicates (clean ?c - cup) (full ?c - cup) (spare ?c - cup))
          (:task serve :parameters (?c - cup))
          (:method m :parameters (?other ?c - cup) :task (serve ?c) :precondition (spare ?other)
            :subtasks (and (late (fill ?c)) (early (wash ?c))) :ordering (< early late))
          (:action wash :parameters (?c - cup) :effect (clean ?c))
          (:action fill :parameters (?c - cup) :precondition (clean ?c) :effect (full ?c)))
        """,
        "d.hddl",
    )
    text = "(define (problem p) (:domain d) (:objects a b - cup) (:htn :subtasks (t (serve a))) (:init (spare b)))"
    with OneshotPlanner(name="habitree") as planner:
        result = planner.solve(PDDLReader().parse_problem(domain, write_file(text, "p.hddl")), timeout=10)
        unsolvable_result = planner.solve(
            PDDLReader().parse_problem(domain, write_file(text.replace("(spare b)", ""), "p.hddl"))
        )
    assert list(map(str, result.plan.action_plan.actions)) == ["wash(a)", "fill(a)"]
    (instance,) = result.plan.decomposition.subtasks.values()
    assert list(map(str, instance.parameters)) == ["b", "a"]
    assert str(instance.decomposition.subtasks["late"]) == "fill(a)"
    assert unsolvable_result.status.name == "UNSOLVABLE_PROVEN"


def test_planner_handles_3000_effects_and_600_unordered_subtasks(load_texts):
    facts, objects = " ".join(f"(p{index})" for index in range(3000)), [f"o{index}" for index in range(600)]
    domain = f"""(define (domain d) (:predicates {facts} (new ?x)) (:action all :effect (and {facts}))
        (:action use :parameters (?x) :precondition (new ?x) :effect (not (new ?x))))"""
    subtasks, initial_facts = (" ".join(f"({name} {item})" for item in objects) for name in ("use", "new"))
    problem = f"""(define (problem p) (:objects {" ".join(objects)})
        (:htn :tasks (and (all) {subtasks})) (:init {initial_facts}))"""
    assert len(plan_mission(load_texts(domain, problem), 60).steps) == 601
