"""The PDDL reader: numbers, metrics, derived predicates and durative actions, and the checker of goal-only plans."""

from itertools import product
from random import Random

import pytest

import habitree
from habitree.common.errors import InvalidPlanError
from habitree.decision.htn.portfolio import plan_mission
from habitree.domains.checker import check_calls
from habitree.domains.digest import compute_digest
from habitree.domains.formats.hddl.files import build_hddl
from habitree.domains.formats.s_expressions import parse_definition
from habitree.domains.goal_plans import build_goal_plan
from habitree.domains.logic.state import State
from tests.paths import EXAMPLES

WARD = [EXAMPLES / "pddl/domain.pddl", EXAMPLES / "pddl/problem.pddl"]
WARD_PLAN = [
    ("pick", "rosie", "linen", "store"),
    ("move", "rosie", "store", "hall"),
    ("plug", "rosie", "hall", "bedroom"),
    ("move", "rosie", "hall", "bedroom"),
    ("drop", "rosie", "linen", "bedroom"),
]
DECLARATIONS = "(:constants a b) (:predicates (p ?x) (q ?x) (r)) (:functions (fuel) (used) (size ?x) (total-cost))"


def build_problem(domain, problem="(:init)", declarations=DECLARATIONS):
    texts = {
        "d.pddl": f"(define (domain d) {declarations}\n{domain})",
        "p.pddl": f"(define (problem p) (:domain d)\n{problem})",
    }
    return build_hddl(*(parse_definition(text, name) for name, text in texts.items()))


def apply_call(problem, call, state):
    """Return the state after `call`, or None if it is not applicable."""
    if state is None or (prediction := problem.create_step(call).predict_result(state)) is None:
        return None
    successor = state.copy()
    successor.apply_changes(prediction.changes)
    return successor


@pytest.mark.parametrize(
    ("effect", "expected"),
    [
        ("(assign (fuel) (- (size a)))", -2),
        ("(increase fuel (+ 1 2 (size a)))", 11),
        ("(and (decrease (fuel) 1) (decrease (fuel) (size a)))", 3),
        ("(scale-up (fuel) (size a))", 12),
        ("(scale-down (fuel) (/ 8 2))", 1.5),
        ("(forall (?x) (when (< (size ?x) 0) (increase (fuel) (* (size ?x) 2))))", 3),
    ],
)
def test_numeric_effects_change_the_value(effect, expected):
    action = f"(:action act :precondition (and (= (fuel) 6) (>= fuel (size a))) :effect {effect})"
    problem = build_problem(action, "(:init (= (fuel) 6) (= (size a) 2) (= (size b) -1.5))")
    successor = apply_call(problem, ("act",), problem.initially)
    assert successor["fuel",] == expected
    assert apply_call(problem, ("act",), successor) is None


@pytest.mark.parametrize(
    ("metric", "expected"),
    [
        ("", 7),
        ("(:metric minimize (total-cost))", 7),
        ("(:metric minimize total-time)", 10),
        ("(:metric minimize (used))", 5),
        ("(:metric minimize (+ (* 2 (total-time)) (* (used) 0.5) (total-cost)))", 29.5),
    ],
)
def test_metric_gives_the_cost_of_an_action(metric, expected):
    action = """(:durative-action act :duration (= ?duration 10) :effect (and (at start (increase (total-cost) 3))
        (at end (increase (used) (/ ?duration 2))) (at end (forall (?x) (when (p ?x) (increase (total-cost) 4))))))"""
    problem = build_problem(action, f"(:init (p a) (= (used) 0) (= (total-cost) 0)) {metric}")
    prediction = problem.create_step(("act",)).predict_result(problem.initially)
    assert (prediction.cost, prediction.duration) == (expected, 10)
    assert list(prediction.changes) == ([] if "used" in metric else [("used",)])


GRAPH = "(:predicates (edge ?x ?y) (source ?x) (reached ?x) (cut ?x) (safe ?x) (even ?x) (odd ?x))"
GRAPH_RULES = """
    (:derived (cut ?x) (not (reached ?x)))
    (:derived (reached ?x) (source ?x))
    (:derived (reached ?y) (exists (?x) (and (edge ?x ?y) (reached ?x))))
    (:derived (safe ?x) (forall (?y) (imply (edge ?x ?y) (safe ?y))))
    (:derived (even ?x) (or (source ?x) (exists (?y) (and (odd ?y) (edge ?y ?x)))))
    (:derived (odd ?x) (exists (?y) (and (even ?y) (edge ?y ?x))))"""


def test_derived_predicates_are_the_least_fixed_point():
    nodes, names = list("uvwxy"), ("cut", "safe", "even", "odd")
    actions = "".join(f"(:action test-{name} :parameters (?n) :precondition ({name} ?n))" for name in names)
    problem = build_problem(GRAPH_RULES + actions, f"(:objects {' '.join(nodes)})", GRAPH)
    assert set(problem.facts) == {"edge", "source"}
    for random in map(Random, range(40)):
        edges = {pair for pair in product(nodes, nodes) if random.random() < 0.2}
        even, odd, safe = {"u"}, set(), set()
        for _ in range(2 * len(nodes)):
            odd |= {target for source, target in edges if source in even}
            even |= {target for source, target in edges if source in odd}
            safe = {node for node in nodes if all(target in safe for source, target in edges if source == node)}
        state = State({("source", "u"): True, **{("edge", *edge): True for edge in edges}})
        actual = [{node for node in nodes if apply_call(problem, (f"test-{name}", node), state)} for name in names]
        assert actual == [set(nodes) - even - odd, safe, even, odd]


def test_htn_planner_reads_derived_predicates():
    domain = """(:task reach :parameters (?n)) (:action link :parameters (?x ?y) :effect (edge ?x ?y))
        (:method stop :parameters (?n) :task (reach ?n) :precondition (reached ?n) :subtasks ())
        (:method extend :parameters (?n ?m) :task (reach ?n) :precondition (and (cut ?n) (reached ?m))
         :subtasks (link ?m ?n))"""
    objects = "(:objects u v w) (:init (source w) (edge u v)) (:goal (reached v))"
    problem = build_problem(
        GRAPH_RULES + domain, f"{objects} (:htn :ordered-subtasks (and (reach u) (reach v)))", GRAPH
    )
    assert [step.call for step in plan_mission(problem, 60).steps] == [("link", "w", "u")]


def test_digest_of_an_action_covers_the_rules_that_it_reads():
    action = "(:action act :precondition (r))"
    digests = {compute_digest(build_problem(f"(:derived (r) ({name} a)) {action}").actions) for name in "pq"}
    assert len(digests) == 2


def draw_literal(random, terms):
    atom = random.choice(["(r)", *(f"({name} {term})" for name in "pq" for term in terms)])
    return atom if random.random() < 0.5 else f"(not {atom})"


def draw_condition(random):
    literal = draw_literal(random, ["?x", "?y", "a"])
    quantified = f"({random.choice(['exists', 'forall'])} (?z) (or {literal} {draw_literal(random, ['?z'])}))"
    return random.choice(["(and)", "(and)", "(and)", literal, quantified, "(> (fuel) 1)"])


def draw_effect(random):
    literals = [draw_literal(random, ["?x", "?y", "a", "b"]) for _ in range(3)]
    guard, body = (draw_literal(random, ["?z", "?x"]) for _ in range(2))
    numeric = f"({random.choice(['assign', 'increase', 'decrease'])} (fuel) (- 3 (fuel)))"
    options = [*literals, f"(forall (?z) (when {guard} {body}))", f"(when {literals[0]} {literals[1]})", numeric]
    return f"(and {' '.join(random.sample(options, 3))})"


def test_durative_action_equals_its_start_followed_by_its_end():
    atoms, applicable_count = [("r",), *product("pq", "ab")], 0
    for random in map(Random, range(150)):
        at_start, over_all, at_end = (draw_condition(random) for _ in range(3))
        start_effect, end_effect = draw_effect(random), draw_effect(random)
        problem = build_problem(f"""
            (:action start :parameters (?x ?y) :precondition {at_start} :effect {start_effect})
            (:action end :parameters (?x ?y) :precondition (and {over_all} {at_end}) :effect {end_effect})
            (:durative-action whole :parameters (?x ?y) :duration (= ?duration 1)
              :condition (and (at start {at_start}) (over all {over_all}) (at end {at_end}))
              :effect (and (at end {end_effect}) (at start {start_effect})))""")
        for arguments in [*product("ab", "ab")] * 3:
            state = State({("fuel",): random.randrange(4), **{atom: True for atom in atoms if random.random() < 0.5}})
            expected = apply_call(problem, ("end", *arguments), apply_call(problem, ("start", *arguments), state))
            assert apply_call(problem, ("whole", *arguments), state) == expected
            applicable_count += expected is not None
    assert applicable_count > 500


def test_condition_at_start_of_an_effect_at_end_reads_the_initial_state():
    problem = build_problem(
        """(:durative-action act :duration (= ?duration 1) :effect (and (at start (not (r)))
           (forall (?x) (when (at start (r)) (at end (p ?x)))) (when (at end (r)) (at end (q a)))))""",
        "(:init (r))",
    )
    assert set(apply_call(problem, ("act",), problem.initially)) == {("p", "a"), ("p", "b")}


def test_invariant_omits_what_the_start_establishes():
    problem = build_problem("""(:durative-action act :duration (= ?duration 1)
        :condition (over all (and (r) (p a))) :effect (and (at start (r)) (at end (not (r)))))""")
    assert problem.actions["act"].invariant.format_text({}) == "p(a)"


@pytest.mark.parametrize(("lock_effects", "expected"), [("", 5), ("(at start (not (free))) (at end (free))", 10)])
def test_steps_that_take_one_lock_do_not_overlap(write_file, load_scenario, lock_effects, expected):
    domain = f"""(define (domain d) (:types bot) (:predicates (free) (up ?b - bot))
        (:durative-action ride :parameters (?b - bot) :duration (= ?duration 5)
         :condition (at start (free)) :effect (and {lock_effects} (at end (up ?b)))))"""
    write_file(domain, "domain.pddl")
    write_file("(define (problem p) (:objects x y - bot) (:init (free)) (:goal (and (up x) (up y))))", "p.pddl")
    problem = load_scenario("pddl: {problem: p.pddl, robots: bot}").problem
    assert build_goal_plan(problem, problem.initially, [("ride", "x"), ("ride", "y")]).duration == expected


def test_scenario_merges_several_domains(write_file, load_scenario):
    for name in ("first", "second"):
        write_file(f"(define (domain {name}) (:predicates (r)) (:action {name} :effect (r)))", f"{name}.pddl")
    assert list(load_scenario("pddl: {domain: [first.pddl, second.pddl]}").problem.actions) == ["first", "second"]


DURATIVE = "(:durative-action act :parameters (?x ?y) :duration (= ?duration 1) "


@pytest.mark.parametrize(
    ("domain", "problem", "message"),
    [
        ("(:derived (r) (not (p a))) (:derived (p ?x) (r))", "", "d.pddl:2: the derived predicates are not stratified"),
        ("(:derived (r) (imply (r) (p a)))", "", "d.pddl:2: the derived predicates are not stratified"),
        ("(:derived (r ?x) (p ?x))", "", "d.pddl:2: r has the arity 0"),
        ("(:derived (s) (r))", "", "d.pddl:2: unknown predicate 's'"),
        ("(:derived (r) (p a)) (:action act :effect (not (r)))", "", "d.pddl:2: 'r' is a derived predicate"),
        ("(:derived (r) (p a))", "(:init (r))", "p.pddl:2: 'r' is a derived predicate"),
        ("(:functions (owner) - object)", "", "d.pddl:2: .* object fluents are not supported"),
        ("(:event boil)", "", "d.pddl:2: `:event` is not supported"),
        ("(:action act :effect (decrease (total-cost) 1))", "", r"d.pddl:2: \(total-cost\) can only be increased"),
        ("(:action act :precondition (> ?duration 1))", "", r"d.pddl:2: expected a number, found '\?duration'"),
        ("(:durative-action act)", "", "d.pddl:2: expected :duration"),
        ("(:durative-action act :duration (<= ?duration 5))", "", "d.pddl:2: .* duration inequalities"),
        ("(:durative-action act :duration (= ?duration -5))", "", "d.pddl:2: a duration cannot be negative"),
        (DURATIVE + ":condition (r))", "", r"d.pddl:2: expected \(at start ...\) or \(over all"),
        (DURATIVE + ":effect (increase (fuel) (* #t 2)))", "", "d.pddl:2: .* continuous effects are not supported"),
        (DURATIVE + ":effect (when (at end (r)) (at start (p a))))", "", "d.pddl:2: the condition of a `when`"),
        (
            DURATIVE + ":condition (at end (> (size ?x) 0)) :effect (at start (assign (size ?y) 0)))",
            "",
            r"d.pddl:2: act cannot be read as one action, because it later reads size\(x\)",
        ),
        ("", "(:init (at 5 (r)))", "p.pddl:2: timed initial literals are not supported"),
        ("", "(:init (= (fuel) 1) (= (fuel) 2))", r"p.pddl:2: \(fuel\) already has the value 1"),
        ("", "(:goal (preference one (r)))", "p.pddl:2: `preference` is not supported"),
        ("", "(:metric maximize (fuel))", r"p.pddl:2: expected \(:metric minimize X\)"),
        ("", "(:metric minimize (size a))", r"p.pddl:2: expected \(:metric minimize X\)"),
        ("(:action act :effect (decrease (fuel) 1))", "(:metric minimize (fuel))", "p.pddl:2: .* act changes fuel"),
        ("(:action act :effect (increase (total-cost) (fuel)))", "(:init (= (fuel) -1))", "p.pddl:2: .* is a cost"),
    ],
)
def test_unsupported_input_is_refused_with_file_line_and_cause(domain, problem, message):
    with pytest.raises(habitree.InputError, match=message):
        build_problem(domain, problem)


@pytest.mark.parametrize(
    ("calls", "message"),
    [
        (WARD_PLAN[:4], r"the goal does not hold at the end: lies\(linen, bedroom\)"),
        (WARD_PLAN[:2] + WARD_PLAN[3:], r"step 3: move\(rosie, hall, bedroom\) cannot be done: lit\(bedroom\)"),
        ([("move", "rosie", "store", "store")], r"step 1: .* distance\(store, store\) has no value"),
        ([("pick", "linen", "linen", "store")], "step 1: .* wrong type"),
        ([("pick", "rosie")], "step 1: .* is not declared"),
        ([("fly",)], "step 1: fly is not declared"),
    ],
)
def test_checker_rejects_an_invalid_goal_plan(calls, message):
    problem = habitree.load(*WARD).problem
    check_calls(problem, WARD_PLAN)
    with pytest.raises(InvalidPlanError, match=message):
        check_calls(problem, calls)


def test_checker_starts_from_an_empty_state_if_given_one():
    with pytest.raises(InvalidPlanError, match="step 1"):
        check_calls(habitree.load(*WARD).problem, WARD_PLAN, State())


def test_scenario_reads_but_cannot_set_a_derived_predicate():
    scenario = habitree.load(*WARD, overrides={"done": "lit(hall) and not lit(bedroom)"})
    assert scenario.problem.done.evaluate(scenario.problem.initially, {})
    with pytest.raises(habitree.InputError, match="'lit' is a derived predicate, but a fact is needed"):
        habitree.load(*WARD, overrides={"initially": "lit(bedroom)"})


def test_object_name_may_end_in_a_hyphen():
    assert build_problem("", "(:objects fork-0- fork-1- - object)").objects == ("a", "b", "fork-0-", "fork-1-")


def test_required_overlap_gives_a_warning(caplog):
    holder = DURATIVE + ":effect (and (at start (r)) (at end (not (r)))))"
    build_problem(holder + "(:action use :precondition (not (r)))")
    assert not caplog.text
    build_problem(holder + "(:action use :precondition (r))")
    assert "d.pddl:2: warning: use needs r, which act provides only while it runs" in caplog.text
