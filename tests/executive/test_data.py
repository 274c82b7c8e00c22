import threading
from dataclasses import dataclass

import numpy as np
import pytest

from habitree.common.errors import InputError, LimitError
from habitree.domains import fact_base
from habitree.domains.logic.data import MAX_PAYLOAD_BYTES, MAX_TEXT_LENGTH
from habitree.trees.telemetry.frames import FramePublisher

CELL = """
types: [item]
objects: {arm: robot, bolt: item}
facts: {held: {what: item}}
data: {pose_of: {what: item}, note: }
actions:
  locate: {params: {what: item}}
  grasp: {params: {what: item}, effect: held(what), skill: 'close_on(pose_of(what), 2)'}
tasks:
  fetch: {params: {what: item}, methods: {directly: {do: [locate(what), grasp(what)]}}}
procedures:
  by_action: {do: grasp(bolt)}
  by_skill: {do: 'close_on(pose_of(bolt), 2)'}
"""


@pytest.fixture
def received():
    return []


@pytest.fixture
def create_cell(start, received):
    def locate(what, facts):
        facts.set_data(("pose_of", what), {"xyz": [1, 2, 3]})

    def close_on(pose, force):
        received.append((pose, force))

    return lambda **overrides: start(CELL, skills=[locate, close_on], overrides=overrides)


def test_skill_receives_data_that_earlier_skill_stored(create_cell, received):
    executive = create_cell(mission="fetch(bolt)")
    assert executive.run().failure is None
    assert received == [({"xyz": [1, 2, 3]}, 2)]
    assert list(executive.facts.state) == list(executive.context.abstraction.view) == [("held", "bolt")]


@pytest.mark.parametrize("mission", ["grasp(bolt)", "by_action", "by_skill"])
def test_missing_data_fails_step_with_cause(create_cell, received, mission):
    assert "pose_of(bolt) has no data" in str(create_cell(mission=mission).run().failure)
    assert not received


@pytest.mark.parametrize("mission", ["by_action", "by_skill"])
def test_payload_is_isolated_from_its_writer_and_readers(create_cell, received, mission):
    @dataclass
    class Pose:  # not importable
        xyz: np.ndarray

    executive, pose = create_cell(mission=mission), Pose(np.arange(3.0))
    executive.facts.set_data("pose_of(bolt)", pose)
    pose.xyz[0] = executive.facts.get_data("pose_of(bolt)").xyz[1] = 9
    assert executive.run().failure is None
    assert isinstance(received[0][0], Pose)
    assert received[0][0].xyz.tolist() == [0, 1, 2]
    received[0][0].xyz[2] = 9
    assert executive.facts.get_data("pose_of(bolt)").xyz.tolist() == [0, 1, 2]


@pytest.mark.parametrize("is_applied", [True, False])
def test_removal_deletes_data(create_cell, is_applied):
    executive = create_cell(**{"executive.stay": True})
    facts = executive.facts
    facts.submit_batch(add={"nut": "item"}, data={"pose_of(nut)": 0, "note": ""})
    if is_applied:
        executive.tick()
    assert facts.get_data("pose_of(nut)") == 0
    facts.submit_batch(remove=["nut"], add={"nut": "item"})
    assert facts.get_data("pose_of(nut)") is None
    executive.tick()
    assert list(facts.data.payloads) == [("note",)]
    assert facts.get_data("note") == ""


@pytest.mark.parametrize(
    ("atom", "create_payload", "error", "message"),
    [
        ("pose(bolt)", int, InputError, "unknown data 'pose'; did you mean 'pose_of'"),
        ("pose_of(arm)", int, InputError, "unknown item 'arm'"),
        ("held(bolt)", int, InputError, "unknown data 'held'"),
        ("note", threading.Lock, InputError, "class lock cannot be copied"),
        ("note", lambda: np.zeros(MAX_PAYLOAD_BYTES, np.uint8), LimitError, "4,194,304 bytes"),
        ("note", lambda: [0] * 200_000, LimitError, "100,000 items"),
    ],
)
def test_invalid_data_is_refused(create_cell, atom, create_payload, error, message):
    facts = create_cell().facts
    with pytest.raises(error, match=message):
        facts.set_data(atom, create_payload())
    assert facts.pending_count == 0


def test_total_size_is_limited_but_payload_can_be_replaced(create_cell, monkeypatch):
    monkeypatch.setattr(fact_base, "MAX_DATA_BYTES", 1_500)
    executive = create_cell(**{"executive.stay": True})
    for _ in range(3):
        executive.facts.set_data("note", bytes(1_000))
        with pytest.raises(LimitError, match="1,500 bytes"):
            executive.facts.set_data("pose_of(bolt)", bytes(1_000))
        executive.tick()


@pytest.mark.parametrize(
    ("payload", "text"),
    [((0.5, 1), "(0.5, 1)"), (bytes(10_000), "<bytes of 10,0"), ("a" * 10_000, "'aaa"), (object(), "<object>")],
    ids=["tuple", "bytes", "string", "object"],
)
def test_frames_show_bounded_text(create_cell, payload, text):
    executive, frames = create_cell(**{"executive.stay": True}), []
    FramePublisher(executive, frames.append)
    executive.facts.set_data("note", payload)
    executive.tick()
    assert frames[-1]["facts"]["note"].startswith(text)
    assert len(frames[-1]["facts"]["note"]) <= MAX_TEXT_LENGTH
    executive.facts.set_data("note", None)
    executive.tick()
    assert frames[-1]["facts"] == {"note": None}


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("pose_of: {what: item}", "pose_of: {what: thing}", "unknown type 'thing'"),
        ("note: }", "held: }", "'held' is already the name of a fact"),
        ("pose_of(what), 2", "pose_of(arm), 2", "'arm' is a robot, but 'what' of pose_of must be an item"),
        ("pose_of(what), 2", "pose_of, 2", "takes 1 argument, but is given 0"),
        ("pose_of(what), 2", "pos_of(what), 2", "did you mean 'pose_of'"),
        ("effect: held(what)", "when: pose_of(what)", "'pose_of' is data, but a fact is needed here"),
        ("effect: held(what)", "duration: note + 1", "'note' is data, but a value is needed here"),
    ],
)
def test_data_is_checked_on_load(get_diagnostics, old, new, message):
    assert message in get_diagnostics(CELL.replace(old, new))[0]


def test_pddl_scenario_takes_data_over_its_types(start, tmp_path):
    (tmp_path / "domain.pddl").write_text(
        "(define (domain d) (:types part) (:predicates (held ?p - part))"
        " (:action grasp :parameters (?p - part) :effect (held ?p)))"
    )
    (tmp_path / "problem.pddl").write_text(
        "(define (problem p) (:domain d) (:init) (:goal (forall (?p - part) (held ?p))))"
    )
    poses = []

    def grasp(part, facts):
        poses.append(facts.get_data(("pose_of", part)))

    text = "pddl: {domain: domain.pddl, problem: problem.pddl}\ndata: {pose_of: {what: part}}"
    executive = start(text, skills=[grasp])
    executive.facts.submit_batch(add={"nut": "part"}, data={"pose_of(nut)": (1, 2)})
    assert executive.run().failure is None
    assert poses == [(1, 2)]
