"""HDDL as robotics projects write it, and its hyphenated names in a scenario."""

import pytest

import habitree
from habitree.decision.htn.portfolio import plan_mission
from habitree.domains.formats.hddl.files import load_hddl

DOMAIN = """
(define (domain depot)
  (:types fork-lift pallet dock-bay)
  (:predicates (parked-at ?f - fork-lift ?b - dock-bay) (in ?p - pallet ?b - dock-bay) (is-open ?b - dock-bay))
  (:functions (fuel-left ?f - fork-lift) (toll) (toll-rebate) (rebate))
  (:task fetch-pallet :parameters (?p - pallet ?to - dock-bay))
  (:method by-lift :parameters (?f - fork-lift ?what - pallet ?from ?goal - dock-bay)
    :task (fetch-pallet ?what ?goal)
    :subtasks (and (late (carry-to ?f ?what ?from ?goal)) (early (drive-to ?f ?from)))
    :ordering (and (< early late)))
  (:action drive-to :parameters (?f - fork-lift ?b - dock-bay) :effect (parked-at ?f ?b))
  (:action carry-to :parameters (?f - fork-lift ?p - pallet ?a ?b - dock-bay)
    :precondition (and (parked-at ?f ?a) (in ?p ?a))
    :effect (and (not (in ?p ?a)) (in ?p ?b))))
"""
PROBLEM = """
(define (problem one) (:domain depot)
  (:objects lift-1 - fork-lift crate - pallet bay-1 bay-2 - dock-bay)
  (:htn :subtasks (fetch-pallet crate bay-2))
  (:init (in crate bay-1) (= (fuel-left lift-1) 9) (= (toll) 5) (= (rebate) 2) (= (toll-rebate) 40)))
"""
TASK_PARAMETERS = "(?p - pallet ?to - dock-bay)"
EXPECTED_STEPS = ["drive-to(lift-1, bay-1)", "carry-to(lift-1, crate, bay-1, bay-2)"]


@pytest.fixture
def plan_edited(write_file):
    """Return a function that replaces `old` with `new` in both files, and returns the plan's steps."""

    def plan_edited(old, new):
        assert old in DOMAIN + PROBLEM
        paths = write_file(DOMAIN.replace(old, new), "d.hddl"), write_file(PROBLEM.replace(old, new), "p.hddl")
        return list(map(str, plan_mission(load_hddl(*paths), 10).steps))

    return plan_edited


@pytest.fixture
def load_depot(write_file, load_scenario):
    write_file(DOMAIN, "d.hddl")
    write_file(PROBLEM, "p.hddl")
    return lambda text="": load_scenario("hddl: {domain: d.hddl, problem: p.hddl}\n" + text)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (TASK_PARAMETERS, f"{TASK_PARAMETERS} :precondition() :effect(and)"),
        (TASK_PARAMETERS, f"{TASK_PARAMETERS} :precondition (not (in ?P ?to))"),
        ("(in ?p - pallet ?b - dock-bay)", "(in ?x - pallet ?x - dock-bay)"),
        ("(in ?p - pallet ?b - dock-bay)", "(in ?f - fork-lift ?b - dock-bay) (IN ?p - pallet ?b - dock-bay)"),
        ("(in ?p - pallet ?b - dock-bay)", "(in ?p - pallet ?b - dock-bay) (in ?f - fork-lift ?b - dock-bay)"),
        (" - ", " -"),
        (" - ", "- "),
        (" ?", "?"),
        ("?", "? "),
        (":", ": "),
        (" (", "("),
        (" ", "\u00a0"),
        ("(< early late)", "(<early late)"),
        ("(< early late)", "(early<late) ()"),
        ("(and (late", "((late"),
        ("(and (parked-at", "((parked-at"),
        ("(:init (in crate bay-1)", "(:goal) (:init (and (in crate bay-1))"),
    ],
)
def test_unambiguous_variants_give_the_same_plan(plan_edited, caplog, old, new):
    assert plan_edited(old, new) == EXPECTED_STEPS
    assert not caplog.text


def test_task_precondition_applies_to_its_methods(plan_edited):
    with pytest.raises(habitree.NoPlanError, match=r"is-open\(bay-2\)"):
        plan_edited(TASK_PARAMETERS, f"{TASK_PARAMETERS} :precondition (is-open ?to)")


def test_task_effect_is_ignored_with_warning(write_file, caplog):
    domain = DOMAIN.replace(TASK_PARAMETERS, f"{TASK_PARAMETERS} :effect (is-open ?to)")
    problem = PROBLEM.replace("(:init", "(:goal (not (is-open bay-2))) (:init")
    assert len(plan_mission(load_hddl(write_file(domain, "d.hddl"), write_file(problem, "p.hddl")), 10).steps) == 2
    assert "d.hddl:5: warning: only actions change the state, so the :effect of fetch-pallet" in caplog.text


def test_duplicate_method_name_is_accepted_with_warning(plan_edited, caplog):
    method = f"(:method by-lift :parameters {TASK_PARAMETERS} :task (fetch-pallet ?p ?to) :precondition (in ?p ?to))"
    assert plan_edited("(:method", f"{method} (:method") == EXPECTED_STEPS
    assert "'by-lift' is declared twice" in caplog.text


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(is-open ?b - dock-bay)", "(in ?b - dock-bay)", r"d.hddl:3: .*'in' is declared with 2 arguments and with 1"),
        ("(define (problem", "```lisp\n(define (problem", r"p.hddl:1: '```lisp' is outside \(define"),
        ("?a ?b - dock-bay", "?a ?a - dock-bay", r"d.hddl:11: expected a new variable"),
        ("(?f - fork-lift ?b", "(?f-fork-lift ?b", r"\?f-fork-lift is one name, so write \?f - fork-lift"),
        (TASK_PARAMETERS, f"{TASK_PARAMETERS} :precondition (is-open ?from)", r"d.hddl:5: unknown variable '\?from'"),
    ],
)
def test_ambiguous_variants_are_rejected(plan_edited, old, new, message):
    with pytest.raises(habitree.InputError, match=message):
        plan_edited(old, new)


def test_fact_base_accepts_hyphenated_names(load_depot):
    executive = load_depot().executive()
    executive.tick()
    facts = executive.facts
    facts.tell("is-open(bay-2), fuel-left(lift-1)-=toll-1", {"is-open(bay-1)": True})
    executive.tick()
    assert facts.holds("all(is-open(bay) for bay in dock-bay) and in(crate, bay-1) and bay-1 != bay-2")
    assert facts.value("fuel-left(lift-1)") == 5
    assert facts.query("is-open(?which-bay)") == [{"which-bay": "bay-1"}, {"which-bay": "bay-2"}]


@pytest.mark.parametrize(
    ("expression", "expected"),
    [
        ("toll-rebate", 40),
        ("toll - rebate", 3),
        ("rebate-toll", -3),
        ("toll-rebate-1", 39),
        ("50-toll-rebate", 10),
        ("toll--rebate", 7),
        ("toll-fuel-left(lift-1)-min(1, 2)", -5),
        ("toll-5e-1", 4.5),
    ],
)
def test_hyphen_outside_declared_name_is_subtraction(load_depot, expression, expected):
    executive = load_depot().executive()
    executive.tick()
    assert executive.facts.holds(f"{expression} == {expected}")


def test_misspelt_hyphenated_name_gets_suggestion(load_depot):
    with pytest.raises(habitree.InputError, match="unknown fact 'is-opn'; did you mean 'is-open'"):
        load_depot().executive().facts.tell("is-opn(bay-1)")


def test_scripts_procedures_and_post_accept_hyphenated_names(load_depot):
    executive = load_depot("""
mission: wait_for_bay
world: {script: [{at: 1, tell: is-open(bay-2)}]}
procedures:
  wait_for_bay:
    do:
      - wait: is-open(bay-2)
      - fetch-pallet(crate, bay-2)
      - assert: is-open(bay-1)
""").executive()
    executive.tick()
    executive.post("drive-to(lift-1, bay-2)")
    assert executive.run().missions_done == 1
    assert executive.facts.holds("in(crate, bay-2), is-open(bay-1), parked-at(lift-1, bay-2)")
