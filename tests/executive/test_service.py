"""Invalid external calls raise in their caller, and exceptions leave no skill running."""

import subprocess
import sys
from functools import partial, reduce
from itertools import product
from textwrap import dedent

import py_trees
import pytest

import habitree
from habitree import InputError, LimitError, Progress
from tests.executive.mock_robot import HOUSE
from tests.executive.test_suspension import tick_until

SERVICE = """
facts: {alarm: , handled: , ping: }
values: {level: , count: }
events: ping
initially: count = 0
procedures:
  react: {on: alarm, effect: handled}
  count_ping: {on: ping, do: [assert: count += 1]}
executive: {stay: true}
"""


OVERFLOW = "count = " + " * ".join(["(count + 1e9)"] * 40)


def blink():
    yield


@pytest.fixture
def service(start):
    """An executive that must still serve a goal at the end of the test."""
    with start(SERVICE, skills=[blink]) as executive:
        executive.tick()
        yield executive
        goal = executive.post("blink", priority=9)
        tick_until(executive, lambda: goal.is_over)
        assert goal.progress is Progress.SUCCEEDED


@pytest.mark.parametrize(
    ("update", "cause"),
    [
        ("level -= 1", "level has no value"),
        ("count = level", "level has no value"),
        ("count = 1 / count", "count"),
        (OVERFLOW, "finite"),
        (None, "expected effects"),
        (["alarm"], "expected effects"),
        ({"level": 10**400}, "finite"),
        ({3: True}, "expected an atom"),
    ],
)
def test_invalid_tell_applies_none_of_its_updates(service, update, cause):
    with pytest.raises(InputError, match=cause):
        service.facts.tell("alarm", update)
    service.tick()
    assert not service.facts.holds("alarm")


def test_value_too_large_for_its_bins_is_accepted(start):
    executive = start(SERVICE + "decision: {state: {bins: {level: 0.001}}}")
    executive.facts.tell({"level": 1e308})
    executive.tick()
    assert executive.facts.value("level") == 1e308


def test_tell_is_validated_against_pending_updates(service):
    service.facts.tell("level = 5", "level -= 1")
    service.facts.tell("level -= 1")
    service.tick()
    assert service.facts.value("level") == 3
    service.facts.tell({"level": None})
    with pytest.raises(InputError, match="level has no value"):
        service.facts.tell("level -= 1")


def test_tell_that_becomes_invalid_before_the_tick_is_logged(service, caplog):
    service.facts.tell("count += 1")
    service.context.world.sense = lambda: habitree.Percept({("count",): None})
    service.tick()
    assert "count has no value" in caplog.text


def test_full_update_queue_refuses_callers_but_not_perception(start, monkeypatch):
    monkeypatch.setattr("habitree.domains.fact_base.MAX_PENDING_UPDATES", 3)
    executive = start(SERVICE, skills=[blink], sense=lambda facts: facts.tell("level = 7"))
    executive.facts.tell(*["count += 1"] * 3)
    with pytest.raises(LimitError, match="limit is 3 items"):
        executive.facts.tell("count += 1")
    executive.tick()
    assert (executive.facts.value("count"), executive.facts.value("level")) == (3, 7)


def test_goal_limit_refuses_callers_but_not_triggered_procedures(service):
    goals = [service.post({"wait": "handled"}) for _ in range(1000)]
    with pytest.raises(LimitError, match="1,000 open goals"):
        service.post("blink")
    service.facts.tell("alarm")
    tick_until(service, lambda: goals[-1].is_over)
    assert {goal.progress for goal in goals} == {Progress.SUCCEEDED}


def test_events_beyond_the_run_limit_are_queued_then_dropped(service, monkeypatch, caplog):
    monkeypatch.setattr("habitree.trees.intention_scheduler.MAX_PROCEDURE_RUNS", 5)
    monkeypatch.setattr("habitree.trees.intention_scheduler.MAX_DEFERRED_TRIGGERS", 20)
    service.facts.tell(*["ping"] * 27)
    for _ in range(20):
        service.tick()
    assert service.facts.value("count") == 25
    assert "dropped 2 triggers of count_ping" in caplog.text


def test_external_calls_at_one_simulated_time_are_not_a_livelock(start, monkeypatch):
    monkeypatch.setattr("habitree.trees.root.MAX_ZERO_TIME_TICKS", 10)
    executive = start(SERVICE)
    goal = executive.post({"wait": "count == 30"})
    for _ in range(30):
        executive.tick()
    for _ in range(30):
        executive.facts.tell("ping")
        executive.tick()
    tick_until(executive, lambda: goal.is_over)
    assert (goal.progress, executive.clock.now()) == (Progress.SUCCEEDED, 0)


def test_procedure_that_multiplies_its_events_is_a_livelock(start, monkeypatch):
    monkeypatch.setattr("habitree.trees.root.MAX_ZERO_TIME_TICKS", 200)
    executive = start(SERVICE.replace("assert: count += 1", "{assert: ping}, {assert: ping}"))
    executive.facts.tell("ping")
    with pytest.raises(LimitError, match="livelock"):
        executive.run()
    assert executive.tree.count < 30


@pytest.mark.parametrize(
    ("goal", "cause"),
    [
        ("blink(3)", "cannot be called"),
        ({"behaviour": "py_trees:Missing"}, "cannot import"),
        ({"behaviour": lambda first, second: None}, "cannot be called"),
        (reduce(lambda body, _: {"loop": 1, "do": [body]}, range(60), "blink"), "61 deep"),
    ],
)
def test_invalid_post_is_refused(service, goal, cause):
    with pytest.raises(InputError, match=cause):
        service.post(goal)


def test_goal_that_cannot_start_does_not_end_the_run(service):
    behaviour = py_trees.behaviours.Running("spin")
    statements = [{"behaviour": lambda: 3}, {"assert": OVERFLOW}]
    goals = [service.post(statement) for statement in statements]
    goals.append(service.post({"parallel": [behaviour, behaviour]}))
    tick_until(service, lambda: all(goal.is_over for goal in goals))
    assert {goal.progress for goal in goals} == {Progress.FAILED}


@pytest.mark.parametrize("error_class", [ValueError, KeyboardInterrupt])
@pytest.mark.parametrize("source", ["pre_tick", "post_tick", "visitor", "one_shot", "loop"])
def test_exception_in_a_users_tick_loop_stops_the_skills(bench, source, error_class):
    def raise_error(*_):
        raise error_class

    robot = bench(HOUSE)
    robot.braking_seconds = {"drive": 0.5}
    robot.post("drive(lab, 9)")
    robot.tick_for(1)
    tree, tick = robot.executive.tree, robot.executive.tick
    if source == "visitor":
        tree.add_visitor(py_trees.visitors.VisitorBase())
        tree.visitors[0].run = raise_error
    elif source == "one_shot":
        tick = partial(tree.tick, post_tick_handler=raise_error)
    elif source == "loop":

        def tick():
            with robot.executive:
                raise_error()
    else:
        getattr(tree, f"add_{source}_handler")(raise_error)
    with pytest.raises(error_class):
        tick()
    assert (robot.active_skills, robot.list_events("stop")) == ([], ["stop drive lab"])


def test_system_exit_in_one_stop_still_stops_other_skills(bench):
    robot = bench(HOUSE)
    robot.post({"parallel": ["drive(lab, 9)", "grip(9)"]})
    robot.tick_for(1)
    robot.active_skills.pop(0).stop = sys.exit
    with pytest.raises(SystemExit):
        robot.executive.stop()
    assert not robot.active_skills


def test_uncaught_exception_between_ticks_stops_the_skills_at_exit(write_file, tmp_path):
    program = f"""
        import habitree

        class spin:
            def update(self): pass
            def stop(self): print("stopped")

        scenario = habitree.load({str(write_file("actions: {spin: }\nmission: spin"))!r}, skills=[spin])
        executive = scenario.executive(journal={str(tmp_path / "run.db")!r})
        while not executive.context.supervisor.jobs:
            executive.tick()
        raise ValueError
    """
    process = subprocess.run([sys.executable, "-c", dedent(program)], capture_output=True, text=True, check=False)
    assert (process.returncode, process.stdout) == (1, "stopped\n")
    assert process.stderr.endswith("ValueError\n")


async def run_coroutine(facts=None):
    pass


async def run_async_generator(facts=None):
    yield


class AsyncCallable:
    __name__ = "blink"

    async def __call__(self, facts=None):
        pass


class AsyncStop:
    def update(self):
        pass

    async def stop(self):
        pass


async_callable = AsyncCallable()


@pytest.mark.parametrize(
    ("key", "name"),
    [
        *product(["world.reset", "procedures.idle.python"], ["run_coroutine", "run_async_generator", "async_callable"]),
        *product(["world.sense", "world.skills.blink"], ["run_async_generator"]),
    ],
)
def test_unsupported_async_code_in_a_file_is_refused_before_anything_runs(load_scenario, key, name):
    scenario = load_scenario(
        "actions: {blink: }\nworld: {kind: python}",
        **{"world.skills.blink": f"{__name__}:blink", key: f"{__name__}:{name}"},
    )
    with pytest.raises(InputError, match="async def"):
        scenario.executive()


@pytest.mark.parametrize(
    "options",
    [
        {"sense": run_async_generator},
        {"skills": [run_async_generator]},
        {"skills": [AsyncStop]},
        {"procedures": [run_coroutine]},
    ],
)
def test_unsupported_async_code_from_python_is_refused_at_load(write_file, options):
    with pytest.raises(InputError, match="async def"):
        habitree.load(write_file(SERVICE), **options)


def test_sense_whose_body_would_never_run_is_refused(start):
    def sense(facts):
        yield

    with pytest.raises(InputError, match="is a generator"):
        start(SERVICE, sense=sense)
    with pytest.raises(InputError, match="asynchronous generator"):
        start(SERVICE, sense=lambda facts: run_async_generator(facts)).tick()
