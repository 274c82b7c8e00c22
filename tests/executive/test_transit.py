"""A robot that is interrupted between two locations, where no position fact holds."""

import math

import pytest

import habitree

ROUTES = """
    types: [place]
    objects: {turtle: robot, dock: place, hall: place, lab: place, vault: place}
    facts: {at: {who: robot, where: place}, link: {a: place, b: place}, charged: {}, alarm: {}}
    initially: at(turtle, dock), link(dock, hall), link(hall, dock), link(hall, lab), link(lab, hall)
    actions:
      go:
        params: {who: robot, here: place, there: place}
        by: who
        when: at(who, here) and link(here, there)
        effect: not at(who, here), at(who, there)
        skill: drive(here, there)
      ring: {params: {who: robot}, by: who, effect: alarm, skill: charge(who)}
      charge: {params: {who: robot}, by: who, when: "at(who, dock)", effect: charged}
    tasks:
      reach:
        params: {there: place}
        methods:
          stay: {when: "at(turtle, there)"}
          step:
            choose: {here: place, next: place}
            when: at(turtle, here) and link(here, next)
            do: go(turtle, here, next), reach(there)
      jump:
        params: {there: place}
        methods:
          stay: {when: "at(turtle, there)"}
          move: {choose: {here: place}, when: "at(turtle, here)", do: "go(turtle, here, there)"}
      ring_at: {params: {there: place}, methods: {only: {do: "jump(there), ring(turtle)"}}}
      recharge: {methods: {only: {do: "reach(dock), charge(turtle)"}}}
    world: {kind: python, sensed: at}
"""


@pytest.fixture
def robot(write_file):
    """Return an executive and the list of its skill calls. A drive leaves its origin at once, and takes 10 s."""
    calls = []

    def drive(here, there, facts, clock):
        calls.append((here, there))
        facts.tell({("at", "turtle", here): False})
        arrival_time = clock.now() + 10
        while not clock.has_reached(arrival_time):
            yield
        facts.tell({("at", "turtle", there): True})

    def charge(_):
        calls.append("charge")
        yield

    scenario = habitree.load(write_file(ROUTES), skills=[drive, charge])
    return scenario.executive(clock=habitree.SimulatedClock()), calls


def run_goal(executive, statement, seconds=math.inf):
    """Post a goal, and tick until it is over. After `seconds` it is withdrawn."""
    goal, deadline = executive.post(statement), executive.clock.now() + seconds
    while not goal.is_over:
        executive.tick()
        if executive.clock.now() > deadline:
            goal.withdraw()
    return goal


@pytest.mark.parametrize(
    ("statement", "expected_calls"),
    [
        ("reach(dock)", [("hall", "dock")]),
        ("reach(hall)", [("dock", "hall")]),
        ("reach(lab)", [("dock", "hall"), ("hall", "lab")]),
        ("recharge", [("hall", "dock"), "charge"]),
        ("ring_at(dock)", [("hall", "dock"), "charge"]),
        ("go(turtle, hall, dock)", [("hall", "dock")]),
    ],
)
def test_interrupted_robot_continues_or_returns(robot, statement, expected_calls):
    executive, calls = robot
    run_goal(executive, "reach(lab)", seconds=3)
    assert not executive.facts.query("at(turtle, ?place)")
    assert run_goal(executive, statement).progress is habitree.Progress.SUCCEEDED
    assert calls[1:] == expected_calls


@pytest.mark.parametrize("statement", ["charge(turtle)", "go(turtle, hall, lab)", "go(turtle, lab, hall)"])
def test_robot_between_places_is_at_neither_for_other_steps(robot, statement):
    executive, calls = robot
    run_goal(executive, "reach(lab)", seconds=3)
    assert "was refused" in run_goal(executive, statement).reason
    assert calls[1:] == []


def test_unreachable_place_still_has_no_plan(robot):
    executive, calls = robot
    run_goal(executive, "reach(lab)", seconds=3)
    assert run_goal(executive, "reach(vault)").progress is habitree.Progress.FAILED
    assert calls[1:] == []


def test_interrupted_return_can_be_reversed_again(robot):
    executive, calls = robot
    for statement in ("reach(lab)", "reach(dock)", "reach(hall)"):
        run_goal(executive, statement, seconds=3)
    assert run_goal(executive, "reach(dock)").progress is habitree.Progress.SUCCEEDED
    assert calls == [("dock", "hall"), ("hall", "dock")] * 2


def test_robot_that_starts_at_no_place_drives_to_its_initial_place(robot):
    executive, calls = robot
    executive.facts.tell("not at(turtle, dock)")
    assert run_goal(executive, "recharge").progress is habitree.Progress.SUCCEEDED
    assert calls == [("hall", "dock"), "charge"]


@pytest.mark.parametrize("task", ["reach", "jump", "ring_at"])
def test_failing_return_is_retried_and_never_counts_as_arrival(write_file, task):
    calls = []

    def drive(here, there, facts):
        calls.append((here, there))
        facts.tell({("at", "turtle", here): False})
        yield
        raise habitree.FailureError("blocked")

    def charge(_):
        calls.append("charge")

    scenario = habitree.load(write_file(ROUTES), overrides={"executive.max_failures": 3}, skills=[drive, charge])
    executive = scenario.executive(clock=habitree.SimulatedClock())
    for statement in (f"{task}(hall)", f"{task}(dock)"):
        assert "3 times in a row: blocked" in run_goal(executive, statement, seconds=100).reason
    assert calls == [("dock", "hall")] * 3 + [("hall", "dock")] * 3
