"""What version 0.1.0 stored still opens whole, and gives the same decisions."""

import json
from dataclasses import dataclass, fields, replace
from functools import partial

import pytest

import habitree
from habitree.decision.config.settings import ARBITERS, EXPERTS
from habitree.decision.memory import schema
from habitree.decision.memory.checkpoint import Memory
from habitree.decision.memory.file import read_memory
from habitree.domains.digest import compute_digest
from habitree.domains.formats.hddl.files import build_hddl
from habitree.domains.formats.s_expressions import parse_definition
from habitree.domains.learnt import Persistent, get_storage_kind
from habitree.domains.logic.expressions import Term
from habitree.domains.model.cost_estimates import CostEstimate, CostEstimates
from habitree.domains.plans.plan import Link
from habitree.trees.telemetry.recording import Recording
from tests.memory.samples import AGENTS, DIRECTORY, EXPECTED_PATH, SCENARIOS, resume_sample

EXPECTED = json.loads(EXPECTED_PATH.read_text())
PLANNED = {"clean-table", "unreliable-grasp", "every-expression"}  # where `htn` and `habit` run under `auto`


def load_every_expression():
    return habitree.load(DIRECTORY / "every-expression.yaml").problem


@pytest.mark.parametrize("name", [*AGENTS, *SCENARIOS])
def test_sample_opens_whole_and_gives_the_same_decisions(name, tmp_path, monkeypatch, caplog):
    memories, recall = [], Memory.recall
    monkeypatch.setattr(Memory, "recall", lambda self, *args: (memories.append(self), recall(self, *args)))
    decisions = resume_sample(name, tmp_path)
    [memory] = memories
    unused_kinds = {"Auto", "Habit"} if name in PLANNED else set()  # the tabular habit's, which stay in the file
    assert (memory.dropped_counts, {part.kind for part in memory.unclaimed_parts.values()}) == ({}, unused_kinds)
    assert not caplog.messages
    if name in PLANNED:
        assert [text.split(" by ")[0] for text in decisions] == [text.split(" by ")[0] for text in EXPECTED[name]]
        assert all(text.endswith(" by habit") for text in decisions[-len(decisions) // 4 :])
    elif any(member.key[1] == "Model" for member in memory.members):  # which explores differently from 0.1.0
        expected = {text.split(" by ")[0] for text in EXPECTED[name]}
        known_count = sum(text.split(" by ")[0] in expected for text in decisions)
        assert known_count >= 0.8 * len(decisions) or name == "turtlebot-world"  # saved before any reward
    else:
        assert decisions == EXPECTED[name]


@pytest.mark.parametrize("name", ["expert-model", "arbiter-auto"])
def test_upgraded_model_has_the_learnt_policy_and_values(name):
    agent = habitree.Agent.load(DIRECTORY / f"{name}.json")
    values = [agent.values(state, "model") for state in range(3)]
    assert [row.index(max(row)) for row in values] == [0, 1, 0]
    assert max(values[2]) == pytest.approx(0.8 / (1 - 0.95 * 0.2), abs=0.01)


def test_samples_cover_every_released_kind():
    assert {
        part.kind for name in EXPECTED for part in read_memory(DIRECTORY / f"{name}.json").parts
    } == schema.BUILT_IN_KINDS - {"Choices", "GoalRules", "PolicyRules", "Htn"}  # newer ones, and Htn is upgraded


def test_each_built_in_class_declares_its_storage_kind():
    classes = [EXPERTS.load_class(name, habitree.Expert) for name in EXPERTS.built_in]
    classes += [ARBITERS.load_class(name, habitree.Arbiter) for name in ARBITERS.built_in]
    storing = [each for each in classes if each.remember is not Persistent.remember]
    assert storing
    assert {vars(each).get("storage_kind") for each in storing} <= schema.BUILT_IN_KINDS


def test_storage_kind_is_not_inherited():
    class Renamed(Persistent):
        storage_kind = "Original"

    class Derived(Renamed):
        pass

    assert [get_storage_kind(each) for each in (Renamed, Derived)] == ["Original", "Derived"]


def test_recording_opens_whole(run_cli):
    recording = Recording(DIRECTORY / "recording.mcap")
    assert len(list(recording)) == 7
    assert recording.is_complete
    printed = run_cli("view", recording.path, "--format", "text", "--at", 0.5).stdout
    assert printed == (DIRECTORY / "recording-tree.txt").read_text(encoding="utf-8")


@dataclass
class Floor:
    level: int


def compute_digests():
    problem = load_every_expression()
    domain = """(define (domain d) (:types cup - item) (:constants mug - cup jar - item)
        (:task t :parameters (?i - item))
        (:method m :parameters (?c - cup) :task (t ?c) :subtasks (and (x (a)) (y (a)) (z (a))) :ordering (< x z))
        (:action a))"""
    overrides = {"actions.go.cost": "costs:travel"}
    return {
        "actions": compute_digest(problem.actions),
        "tasks": compute_digest(problem.tasks),
        "social": compute_digest(problem.social),
        "initially": compute_digest(problem.initially, problem.objects),
        "hddl": compute_digest(build_hddl(parse_definition(domain, "domain")).tasks),
        "function": compute_digest(habitree.load("fetch-coffee", overrides=overrides).problem.actions["go"].cost),
        "table": compute_digest(habitree.load(DIRECTORY / "table-world.yaml").problem.actions),
        "prices": compute_digest(
            CostEstimates({("go", "hall"): CostEstimate(attempt_count=2.0, time_factor=3.5)}, {("go",): CostEstimate()})
        ),
        "user's dataclass": compute_digest(Floor(3)),
        "purpose": habitree.load(DIRECTORY / "turtlebot-world.yaml").task_digest,
    }


def test_digests_have_their_released_values():
    assert compute_digests() == {
        "actions": "ff48152bc792",
        "tasks": "92b70c98c865",
        "social": "e17945566eda",
        "initially": "7b84d078644f",
        "hddl": "626e06bd25b8",
        "function": "ca94e6454ada",
        "table": "7072f3446d94",
        "prices": "886fa11965d3",
        "user's dataclass": "4900f944d726",
        "purpose": "60e56d64ec5c",
    }


def test_digests_do_not_depend_on_class_names(request):
    problem = load_every_expression()
    expected = compute_digest(problem.actions, problem.tasks, problem.social)
    action = problem.actions["saw"]
    for part in (action, action.when, *action.effects, problem.tasks["watch"], problem.social):
        request.addfinalizer(partial(setattr, type(part), "__name__", type(part).__name__))
        type(part).__name__ = "Renamed"
    assert compute_digest(problem.actions, problem.tasks, problem.social) == expected


def test_each_field_of_the_model_is_hashed_or_known_to_be_omitted():
    problem = load_every_expression()
    parts = problem.actions["saw"], problem.tasks["watch"], problem.tasks["watch"].methods[0], problem.social
    omitted = {
        field.name
        for part in parts
        for field in fields(part)
        if compute_digest(replace(part, **{field.name: Term("edited")})) == compute_digest(part)
    }
    assert omitted == {"overlap", "start_effects", "acquires", "is_repeatable"}


def test_unregistered_class_is_refused():
    with pytest.raises(TypeError, match="no digest encoding is registered for Link"):
        compute_digest(Link(0, 1, "agent"))
