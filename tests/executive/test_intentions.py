import logging
from concurrent.futures import ThreadPoolExecutor

import pytest

from habitree import InputError, Progress
from tests.executive.mock_robot import HOUSE

PATROL = f"""{HOUSE}
procedures:
  patrol: {{do: [go(lab), go(dock)]}}
  ring: {{on: alarm, priority: 5, do: beep(3)}}
mission: patrol
"""


def test_intentions_are_listed_by_priority_and_cancelled_by_id(bench):
    robot = bench(PATROL)
    robot.facts.tell("alarm")
    robot.tick_for(0.2)
    goal = robot.post("grip")
    listed = robot.executive.list_intentions()
    assert [(other.id, other.name) for other in listed] == [(2, "ring"), (3, "grip"), (1, "mission")]
    assert robot.executive.cancel_intention(goal.id) is goal
    robot.executive.cancel_intention(2)
    robot.run_until_idle()
    assert [other.progress for other in listed] == [Progress.WITHDRAWN, Progress.WITHDRAWN, Progress.SUCCEEDED]
    assert robot.list_event_times("stop beep") == [0.2]
    assert "grip" not in robot.list_started_skills()
    assert robot.executive.list_intentions() == []


def test_cancelled_mission_fails_with_that_cause(bench):
    robot = bench(PATROL)
    robot.tick_for(0.2)
    robot.executive.cancel_intention(1)
    assert str(robot.executive.run().failure) == "the mission was cancelled"
    assert not robot.active_skills


@pytest.mark.parametrize(
    ("intention_id", "cause"),
    [(1, "has already ended"), (7, "does not exist"), (0, "does not exist"), ("1", "integer"), (True, "integer")],
)
def test_cancel_is_refused_with_cause(bench, caplog, intention_id, cause):
    robot = bench(PATROL).run_until_idle()
    with pytest.raises(InputError, match=cause):
        robot.executive.cancel_intention(intention_id)
    assert caplog.messages[-1].startswith("cancel_intention refused: ")


def test_threads_list_and_cancel_while_executive_runs(bench):
    executive = bench(HOUSE, **{"executive.stay": True}).executive

    def post_and_cancel(_):
        goal = executive.post({"wait": "lit"})
        assert goal in executive.list_intentions()
        executive.cancel_intention(goal.id).wait(30)
        return goal

    with ThreadPoolExecutor(5) as pool, executive:
        pool.submit(executive.run)
        goals = list(pool.map(post_and_cancel, range(40)))
    assert sorted(goal.id for goal in goals) == list(range(1, 41))
    assert {goal.progress for goal in goals} == {Progress.WITHDRAWN}


def test_starts_failures_and_refusals_are_logged_once_with_reason(bench, caplog):
    caplog.set_level(logging.INFO, "habitree")
    robot = bench(HOUSE, **{"executive.stay": True})
    robot.failure_counts["grip"] = 1
    robot.post(["grip", "go(lab)"])
    robot.post("go(hall)")
    with pytest.raises(InputError):
        robot.post("grip", priority="high")
    robot.run_until_idle()
    assert [(record.name.rpartition(".")[2], record.levelname, record.message) for record in caplog.records] == [
        ("calls", "WARNING", "post refused: priority must be a number, found 'high'"),
        ("intentions", "INFO", "intention 2 go(hall) waiting: waits for sequence"),
        ("intentions", "INFO", "intention 1 sequence running"),
        ("steps", "INFO", "grip started, for procedure"),
        ("steps", "WARNING", "grip failed: grip jammed"),
        ("intentions", "WARNING", "intention 1 sequence failed: grip failed: grip jammed"),
        ("intentions", "INFO", "intention 2 go(hall) running"),
        ("steps", "INFO", "go(hall) started, for procedure"),
        ("steps", "WARNING", "go(hall) refused: at(hall) holds"),
        ("intentions", "WARNING", "intention 2 go(hall) failed: go(hall) was refused: at(hall) holds"),
    ]
