"""The table scene: executes steps as routines for the robot and the simulated human."""

import cmath
import math

from habitree.common.errors import FailureError, InputError
from habitree.domains.logic.state import Changes, GroundAtom, State
from habitree.domains.logic.unknown import is_unknown
from habitree.domains.model.actions import Prediction, Step
from habitree.domains.model.human_beliefs import is_belief, is_telling
from habitree.domains.plans.plan import Plan
from habitree.robots.ground_truth import draw_true_facts
from habitree.robots.tabletop import geometry
from habitree.robots.tabletop.activity import RoutineSkill
from habitree.robots.tabletop.base import SceneWorld
from habitree.robots.tabletop.bodies import AgentBody, Human, Robot
from habitree.robots.tabletop.geometry import BOX_SIZE, TABLE_HEIGHT, Footprint, Pose
from habitree.robots.tabletop.human_motion import HumanController
from habitree.robots.tabletop.perception import Perception
from habitree.robots.tabletop.scene import Routine, Scene, SceneBuilder, wait_seconds
from habitree.robots.tabletop.settings import TabletopSettings
from habitree.robots.tabletop.signatures import SKILL_SIGNATURES
from habitree.robots.tabletop.skills import Skills
from habitree.robots.tabletop.speed_separation import SeparationMonitor
from habitree.robots.world import HumanChoice, Percept, Result, Skill, WorldSetup

SLIP_DELAY_RANGE = 0.2, 2.5  # seconds after a grasp


class _StepActivity(RoutineSkill):
    """A step, which starts once its `agents` are free. Its `unsensed_effects` are assumed when it succeeds."""

    def __init__(self, step: Step, routine: Routine, agents: list[AgentBody], unsensed_effects: Changes) -> None:
        super().__init__(routine, next((agent for agent in agents if isinstance(agent, Robot)), None))
        self.step, self.agents, self.unsensed_effects = step, agents, unsensed_effects
        self.has_started = False
        self.observed_facts: list[GroundAtom] = []

    def stop(self) -> None:
        if self.step.robots or not self.has_started:  # a human completes a step that has started
            super().stop()


class TableSceneWorld(SceneWorld):
    """The human follows the planner's plan, and acts autonomously while the robot acts without one."""

    def __init__(self, setup: WorldSetup) -> None:
        super().__init__(setup)
        settings: TabletopSettings = setup.settings
        self._settings, self._scene_names = settings, settings.get_scene_names(setup.problem)
        self.scene = _build_scene(settings)
        separation = SeparationMonitor(self.scene)
        self.robot = Robot(self._scene_names.robots[0], self.scene, separation)
        self.human = Human(self._scene_names.humans[0], self.scene, separation) if self._scene_names.humans else None
        self._agents = {agent.name: agent for agent in (self.robot, self.human) if agent}
        self.perception = Perception(self.scene, self._agents, settings)
        self._predicates = self.perception.build_predicates(setup.problem, self._scene_names)
        self._human_controller = self.human and HumanController(
            self.human, self.robot, self.perception, settings, setup.random
        )
        self._activities: list[_StepActivity] = []
        self.reset()

    def reset(self) -> None:
        for activity in self._activities:
            activity.end_routine(Result(False, "the mission has ended"))
        super().reset()
        settings, random, start = self._settings, self.setup.random, self._settings.robot_start
        self._true_facts = draw_true_facts(self.setup.problem, self.setup.problem.initially, settings.truth, random)
        supports = {fact[1]: fact[2] for fact in self._true_facts if fact[0] == "on" and fact[2] in settings.spots}
        for box, point in settings.boxes.items():
            point = settings.spots[supports[box]] if box in supports else point
            offset = cmath.rect(settings.scatter * math.sqrt(random.random()), random.uniform(0, math.tau))
            yaw = random.uniform(0, math.tau) if settings.scatter else 0.0
            self.scene.set_box_pose(box, Pose(complex(*point) + offset, TABLE_HEIGHT + BOX_SIZE / 2, yaw))
        self.robot.reset(Pose(start, 0.0, cmath.phase(settings.table_top.clamp_point(start) - start)))
        if self.human and self._human_controller and settings.human:
            self.human.reset(Pose(complex(*settings.human), 0.0, cmath.phase(-complex(*settings.human))))
            self._human_controller.reset()
        self.scene.recompute_kinematics()
        self.perception.reset()
        self._facts = self.setup.problem.initially.copy()  # mirrors the executive's facts
        self._activities, self._is_human_autonomous = [], False
        self._assumed_effects: Changes = {}
        self._slip_time = math.inf

    def check_skill(self, name: str, argument_count: int) -> None:
        if not 0 <= argument_count - len(SKILL_SIGNATURES[name]) <= len(self._agents):
            raise InputError(
                f"the skill {name}({', '.join(SKILL_SIGNATURES[name])}) cannot take {argument_count} arguments"
            )

    def notify_fact_changes(self, changes: Changes) -> None:
        self._facts.apply_changes(changes)

    def notify_plan(self, plan: Plan) -> None:
        self._is_human_autonomous = not plan.decomposition

    def notify_choice(self, choice: HumanChoice) -> int | None:
        """Let the human begin an option, unless they are busy with one. One that cannot be sensed is announced."""
        if any(activity.step in choice.steps for activity in self._list_activities(self.human)):
            return None
        index = self._human_controller.make_choice(choice, self._facts) if self._human_controller else 0
        if (step := choice.steps[index]) is None:
            return index
        self.start(step, self._facts)
        return None

    def start(self, step: Step, facts: State) -> Skill:
        for activity in self._activities:
            if activity.result is None and activity.step.call == step.call:
                return activity
        skill, arguments = ("wait", []) if is_telling(step.call) else step.skill(facts)
        changes, duration, _ = step.predict_result(facts) or Prediction({}, 0.0, 0.0)
        actor = self.robot if step.robots or not self.human else self.human
        agents: list[AgentBody] = [] if skill == "wait" else [actor]
        if self.human and actor is self.robot and (skill in ("give", "take") or self.human.name in step.agents):
            agents.append(self.human)
        routine = self._run_skill(actor, skill, list(map(str, arguments)), changes, duration)
        if self._human_controller and self.human in agents:
            routine = self._human_controller.attempt_step(step, routine, self.setup.clock.now())
        unsensed_effects = {
            atom: value for atom, value in changes.items() if atom not in self._predicates and not is_belief(atom)
        }
        self._activities.append(_StepActivity(step, routine, agents, unsensed_effects))
        self._activities[-1].observed_facts = step.list_observed_facts(facts)
        return self._activities[-1]

    def sense(self) -> Percept:
        self._sync_with_clock()
        changes, self._assumed_effects = self._assumed_effects, {}
        for atom, predicate in self._predicates.items():
            if (value := True if predicate() else None) != self._facts.get(atom) and not is_unknown(self._facts, atom):
                changes[atom] = value
        observed = [(atom, bool(value)) for atom, value in changes.items() if is_unknown(self._facts, atom)]
        self._facts.apply_changes(self.setup.problem.uncertainty.resolve_facts(self._facts, observed) | changes)
        self._start_autonomous_step()
        return Percept(changes)

    def _get_camera_view(self) -> tuple[Pose, float]:
        """Frame the furniture and the agents; the camera distance grows as they move apart."""
        points = [shape.center + side * shape.half_size for shape in self.perception.furniture for side in (-1, 1)]
        points += [agent.base_pose.xy for agent in self._agents.values()]
        xs, ys = [point.real for point in points], [point.imag for point in points]
        low, high = complex(min(xs), min(ys)), complex(max(xs), max(ys))
        return Pose((low + high) / 2, 0.66, 1.15), 1.75 + max(2.0, abs(high - low))

    def _run_skill(
        self, actor: AgentBody, skill: str, arguments: list[str], changes: Changes, duration: float
    ) -> Routine:
        if cause := self._scene_names.find_call_error(skill, [actor.name], [[argument] for argument in arguments]):
            raise FailureError(cause)
        skills, targets = Skills(actor, self.perception), [name for name in arguments if name not in self._agents]
        if skill == "wait":
            yield from wait_seconds(duration)
        elif skill in ("go_to", "approach"):
            reach_atoms = [atom for atom in changes if atom in self._predicates and atom[0] in ("reaches", "near")]
            expected_reachability = {atom[2]: bool(changes[atom]) for atom in reach_atoms if atom[1] == actor.name}
            yield from skills.go_to((targets or self._scene_names.humans)[0], expected_reachability)
        elif skill in ("give", "take"):
            yield from getattr(skills, skill)(self.human, *targets)
        else:
            yield from getattr(skills, skill)(*targets)

    def _start_autonomous_step(self) -> None:
        """Start the human's next step. With no activity running the robot is deliberating, and the human waits."""
        human, human_controller = self.human, self._human_controller
        if not (human and human_controller and self._is_human_autonomous and self._activities):
            return
        if human_controller.motion or self._list_activities(human):
            return
        if step := self.setup.predict_human_step(self._facts, human.name):
            self.start(step, self._facts)

    def _list_activities(self, agent: AgentBody | None) -> list[_StepActivity]:
        return [activity for activity in self._activities if agent in activity.agents and activity.result is None]

    def _run_period(self) -> None:
        robot, human_controller = self.robot, self._human_controller
        for agent in self._agents.values():
            agent.begin_period()
        if human_controller and (reason := human_controller.poll_interruption(self.mission_time)):
            for activity in self._list_activities(self.human):
                activity.end_routine(Result(False, reason))
        self._remove_finished()
        busy_agents: set[AgentBody | None] = {self.human} if human_controller and human_controller.motion else set()
        for activity in sorted(self._activities, key=lambda activity: not activity.has_started):
            if busy_agents.isdisjoint(activity.agents):
                busy_agents.update(activity.agents)
                activity.has_started = True
                activity.advance_routine()
        self._remove_finished()
        if human_controller:
            human_controller.advance_motion(is_free=not self._list_activities(self.human))
        if self.mission_time >= self._slip_time and robot.is_gripper_closed:
            robot.set_gripper_width(BOX_SIZE + 0.01)
        was_empty = not self.perception.held_boxes[robot.name]
        self.scene.step()
        self.perception.update()
        if not self.perception.held_boxes[robot.name]:
            self._slip_time = math.inf
        elif was_empty and self._settings.slip and self.setup.random.random() < self._settings.slip:
            self._slip_time = self.mission_time + self.setup.random.uniform(*SLIP_DELAY_RANGE)

    def _remove_finished(self) -> None:
        for activity in [activity for activity in self._activities if activity.result]:
            self._activities.remove(activity)
            if activity.result and activity.result.succeeded:
                for fact in activity.observed_facts:
                    if is_unknown(self._facts, fact):
                        holds = self._predicates[fact]() if fact in self._predicates else fact in self._true_facts
                        self._assumed_effects[fact] = True if holds else None
                self._assumed_effects.update(activity.unsensed_effects)
            elif self._human_controller and activity.has_started and self.human in activity.agents:
                self._human_controller.recover_from_interruption()


def _build_scene(settings: TabletopSettings) -> Scene:
    builder = SceneBuilder(["robot", "human"] if settings.human else ["robot"], list(settings.boxes))
    builder.add_table(settings.table_top)
    for point in settings.spots.values():
        mark = Footprint(complex(*point), (1 + 1j) * geometry.SPOT_RADIUS)
        builder.add_block(mark, TABLE_HEIGHT, TABLE_HEIGHT + 0.003, (0.97, 0.93, 0.85, 1), "paint")
    if settings.bin_footprint:
        builder.add_bin(settings.bin_footprint, geometry.BIN_HEIGHT)
    return Scene(builder)
