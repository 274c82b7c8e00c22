"""Plan repair keeps what holds, and repeats a finished action only if its effect is undone and needed."""

import pytest

from habitree.decision.budget import Budget
from habitree.decision.htn.expected_state import ExpectedState
from habitree.decision.htn.portfolio import HtnSearch
from habitree.decision.htn.repair import PlanRepair
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.state import parse_atom
from habitree.domains.plans.progress import PlanProgress

PACKING = f"""
types: [item, place]
facts: {{lies: {{what: item, where: place}}, held: {{what: item}}, packed: {{what: item}}}}
actions:
  take: {{params: {{x: item, p: place}}, when: lies(x, p), effect: not lies(x, p), held(x)}}
  pack: {{params: {{x: item}}, when: held(x), effect: not held(x), packed(x)}}
tasks:
  stow:
    params: {{x: item}}
    methods:
      stowed: {{when: packed(x)}}
      fetch: {{choose: {{p: place}}, do: take(x, p), pack(x)}}
objects: {{shelf: place, floor: place, {", ".join(f"i{n}: item" for n in range(250))}}}
initially: all(lies(x, shelf) for x in item)
mission: [{", ".join(f"stow(i{n})" for n in range(250))}]
done: all(packed(x) for x in item)
"""
WARD = """
types: [bed]
objects: {a: bed, b: bed}
facts: {blocked: , locked: , treated: , opened: , holding: , scanned: {x: bed}}
values: {dose: }
initially: dose == 0
actions:
  inject: {}
  inject_once: {when: not treated, effect: treated}
  infuse: {effect: dose += 1}
  give_pill: {}
  walk: {}
  corridor: {when: not blocked}
  terrace: {when: not locked}
  open: {when: not opened, effect: opened}
  take: {when: opened, effect: holding}
  close: {when: opened, effect: not opened}
  deliver: {when: holding}
  beep: {}
  scan: {params: {x: bed}, effect: scanned(x)}
tasks:
  treat: {methods: {first: {when: not treated, do: inject_once}, again: {do: give_pill}}}
  prepare: {methods: {only: {do: inject}}}
  visit: {params: {x: bed}, methods: {skip: {when: scanned(x)}, run: {do: "beep, scan(x)"}}}
  round:
    methods:
      next: {choose: {x: bed}, when: not scanned(x), do: "beep, scan(x), round"}
      stop: {when: all(scanned(x) for x in bed)}
  job: {methods: {usual: {do: USUAL}, other: {do: OTHER}}}
mission: job
"""


def execute_steps(plan, state, step_count):
    """Apply the first steps of `plan` to `state`, and return the progress."""
    for step in plan.steps[:step_count]:
        state.apply_changes(step.predict_result(state).changes)
    return PlanProgress(plan, step_count)


def repair(problem, progress, state, *events):
    state.apply_changes({parse_atom(text.removeprefix("not ")): not text.startswith("not ") or None for text in events})
    return PlanRepair(problem, progress, state, SearchLimits(Budget(60))).run(must_rebuild=True)


def start_plan(problem, step_count):
    state = problem.initially.copy()
    return problem, execute_steps(HtnSearch(problem, state, Budget(60)).run(), state, step_count), state


def format_steps(plan):
    return plan and ", ".join(map(str, plan.steps))


@pytest.fixture
def packing(load_scenario):
    """A problem, its 500-action plan with three steps finished, and the state then."""
    return start_plan(load_scenario(PACKING).problem, 3)


def test_repair_decomposes_only_the_broken_task(packing):
    problem, progress, state = packing
    state.apply_changes({("lies", "i100", "shelf"): None, ("lies", "i100", "floor"): True})
    meter, search = SearchLimits(Budget(60)), HtnSearch(problem, problem.initially, Budget(60))
    pairs = zip(progress.plan.steps[3:], PlanRepair(problem, progress, state, meter).run().steps, strict=True)
    assert [(str(a), str(b)) for a, b in pairs if a.call != b.call] == [("take(i100, shelf)", "take(i100, floor)")]
    search.run()
    assert meter.node_count < search.node_count / 10


def test_repair_returns_the_same_plan_while_it_holds(packing):
    problem, progress, state = packing
    state.apply_changes({("lies", "i0", "floor"): True})
    assert PlanRepair(problem, progress, state, SearchLimits(Budget(60))).run() is progress.plan


def test_started_task_restarts_from_the_current_state(packing):
    steps = repair(*packing, "not held(i1)", "lies(i1, floor)").steps
    assert list(map(str, steps[:3])) == ["take(i1, floor)", "pack(i1)", "take(i2, shelf)"]


def test_repair_omits_work_that_someone_else_did(packing):
    assert len(repair(*packing, "not lies(i7, shelf)", "packed(i7)").steps) == 495


@pytest.mark.parametrize("event", ["not lies(i7, shelf)", "not packed(i0)"])
def test_repair_returns_none_without_a_plan(packing, event):
    assert repair(*packing, event) is None


@pytest.mark.parametrize(
    ("usual", "other", "step_count", "events", "expected"),
    [
        ("inject, corridor", "inject, terrace", 1, ["blocked"], "terrace"),
        ("inject, corridor", "walk, inject, terrace", 1, ["blocked"], "walk, terrace"),
        ("inject, corridor", "inject, inject, terrace", 1, ["blocked"], "inject, terrace"),
        ("prepare, corridor", "inject, terrace", 1, ["blocked"], "terrace"),
        ("inject_once, corridor", "inject_once, terrace", 1, ["blocked"], "terrace"),
        ("inject_once, open, corridor", "inject_once, terrace", 2, ["blocked"], "terrace"),
        ("infuse, infuse, corridor", "infuse, infuse, terrace", 2, ["blocked"], "terrace"),
        ("treat, corridor", "treat, terrace", 1, ["blocked"], "terrace"),
        ("inject_once, corridor", "inject_once, terrace", 1, ["blocked", "not treated"], "terrace"),
        ("inject, open, take, close, deliver", "walk", 4, ["not holding"], "open, take, close, deliver"),
        ("visit(a), corridor", "visit(b), terrace", 2, ["blocked"], "beep, scan(b), terrace"),
        ("round", "round", 4, ["not scanned(a)"], "beep, scan(a)"),
        ("inject, corridor", "inject, terrace", 1, ["blocked", "locked"], None),
    ],
)
def test_repair_repeats_only_undone_and_needed_actions(load_scenario, usual, other, step_count, events, expected):
    problem = load_scenario(WARD.replace("USUAL", repr(usual)).replace("OTHER", repr(other))).problem
    assert format_steps(repair(*start_plan(problem, step_count), *events)) == expected


def test_executed_steps_are_remembered_across_repairs(load_scenario):
    text = WARD.replace("USUAL", "'inject, corridor'").replace("OTHER", "'walk, terrace'")
    problem, progress, state = start_plan(load_scenario(text).problem, 1)
    plan = repair(problem, progress, state, "blocked")
    assert format_steps(plan) == "walk, terrace"
    assert format_steps(repair(problem, execute_steps(plan, state, 1), state, "locked", "not blocked")) == "corridor"


def test_mission_is_replanned_without_its_finished_actions(load_scenario):
    text = WARD.replace("USUAL", "walk").replace("OTHER", "walk")
    problem = load_scenario(text, mission="treat, inject, open, take, job", done="holding").problem
    assert format_steps(repair(*start_plan(problem, 5), "not holding")) == "take"


def test_plan_is_on_course_only_while_a_finished_prefix_has_its_effects(packing):
    _, progress, state = packing
    expected = ExpectedState(progress.plan)
    expected.apply_finished_steps(progress)
    assert expected.is_as_predicted(progress, state)
    assert not expected.is_as_predicted(progress, progress.plan.start)
    expected.apply_finished_steps(progress := progress.with_finished(3))
    assert not expected.is_as_predicted(progress, state)
    state.apply_changes(progress.plan.steps[3].predict_result(state).changes)
    assert expected.is_as_predicted(progress, state)
    assert not expected.is_as_predicted(progress.with_finished(7), state)


TWO_ROBOTS = """
overlap: true
objects: {left: robot, right: robot}
facts: {clamped: }
initially: clamped
actions:
  approach: {by: left}
  clamp: {by: left, effect: clamped}
  drill: {by: left}
  sweep: {by: right}
tasks:
  secure: {methods: {skip: {when: clamped}, run: {do: clamp}}}
  prepare: {methods: {only: {do: secure}}}
  job: {methods: {only: {do: CALLS}}}
mission: job, sweep
"""


@pytest.mark.parametrize(
    ("calls", "finished", "expected"),
    [
        ("approach, secure, drill", [2], "approach, clamp, drill"),
        ("approach, prepare, drill", [0, 2], "clamp, drill"),
        ("approach, secure", [1], "approach, clamp"),
        ("approach, sweep, secure", [1, 2], "approach, clamp"),
        ("approach, secure, sweep", [1], "approach, sweep"),
        ("secure, approach, drill", [0, 2], "drill"),
    ],
)
def test_guard_of_an_empty_method_is_monitored_while_another_robot_is_ahead(load_scenario, calls, finished, expected):
    problem, progress, state = start_plan(load_scenario(TWO_ROBOTS.replace("CALLS", repr(calls))).problem, 0)
    for index in finished:
        progress = progress.with_finished(index)
    assert format_steps(repair(problem, progress, state, "not clamped")) == expected


def test_recursion_that_breaks_at_every_level_is_repaired_with_linear_effort(load_scenario):
    text = """
    facts: {blocked: }
    values: {depth: }
    initially: depth == 0
    actions: {descend: {effect: depth += 1}, stairs: {when: not blocked}, lift: {}}
    tasks:
      explore:
        methods:
          stop: {when: depth >= 600}
          walk: {when: depth < 600, do: "descend, explore, stairs"}
          ride: {when: depth < 600, do: "descend, explore, lift"}
    mission: explore
    """
    problem, progress, state = start_plan(load_scenario(text).problem, 0)
    state.apply_changes({("blocked",): True})
    meter, search = SearchLimits(Budget(60)), HtnSearch(problem, state, Budget(60))
    assert format_steps(PlanRepair(problem, progress, state, meter).run()) == format_steps(search.run())
    assert meter.node_count < 10 * search.node_count


@pytest.mark.parametrize("depth", [3, 200])
def test_started_levels_of_a_recursion_keep_their_trailing_steps(load_scenario, depth):
    text = f"""
    facts: {{blocked: }}
    values: {{depth: }}
    initially: depth == 0
    actions: {{descend: {{effect: depth += 1}}, stairs: {{when: not blocked}}, lift: {{}}}}
    tasks:
      explore:
        methods:
          stop: {{when: depth >= {depth}}}
          walk: {{when: depth < {depth}, do: "descend, explore, stairs"}}
          ride: {{when: depth < {depth}, do: "descend, explore, lift"}}
    mission: explore
    """
    plan = repair(*start_plan(load_scenario(text).problem, depth + 1), "blocked")
    assert {str(step) for step in plan.steps} == {"lift"}
    assert len(plan.steps) >= depth - 1
