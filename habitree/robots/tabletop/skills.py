"""Manipulation and navigation skills at the table. Each can start from any state in which another was stopped."""

import cmath
from collections.abc import Callable, Generator, Mapping

from habitree.common.errors import FailureError
from habitree.robots.tabletop import grasp_planning
from habitree.robots.tabletop.bodies import OPEN_WIDTH, AgentBody, Human
from habitree.robots.tabletop.geometry import BOX_SIZE, HANDOVER_DISTANCE, HANDOVER_Z_OFFSET, SPOT_RADIUS, Pose
from habitree.robots.tabletop.perception import Perception
from habitree.robots.tabletop.scene import Routine, wait_seconds
from habitree.robots.tabletop.signatures import BIN, FLOOR, TABLE

PUSH_SPEED = 0.15  # m/s


class Skills:
    """The skills of one agent, as routines. A skill raises FailureError at once if its target is out of reach."""

    def __init__(self, agent: AgentBody, perception: Perception) -> None:
        self._agent, self._perception = agent, perception

    def pick(self, box: str) -> Routine:
        """Grasp `box` from above and lift it."""
        agent, perception = self._agent, self._perception
        if not perception.holds(agent.name, box):
            self._require_empty_hand(agent)
            self._require_clear(box)
            yield from self._face_target(box)
            agent.set_gripper_width(OPEN_WIDTH)
            for move in (self._move_above, agent.move_linear):
                motion = move(grasp_planning.plan_grasp(perception, agent, box))
                yield from _run_while(lambda: perception.reaches(agent.name, box), motion, f"{box} moved out of reach")
            yield from self._grasp_box(agent, box)
        yield from self._run_while_holding(box, self._retract_arm())

    def place(self, box: str, support: str) -> Routine:
        """Put the held `box` on `support`: the table, a spot or another box."""
        perception = self._perception
        _require_condition(support != FLOOR, "a box can be placed on the table, on a spot or on another box")
        if support == TABLE:
            goal = grasp_planning.find_free_position(perception, self._agent)
        else:
            self._require_clear(support)
            goal = yield from self._face_target(support)
        yield from self._release_box(
            box, goal.offset_z(0.002 + (BOX_SIZE if support in perception.boxes else BOX_SIZE / 2))
        )
        _require_condition(perception.on(box, support), f"{box} did not stay on {support}")

    def throw(self, box: str) -> Routine:
        """Drop the held `box` into the bin."""
        rim = yield from self._face_target(BIN)
        yield from self._release_box(box, grasp_planning.find_drop_pose(self._perception, rim))
        _require_condition(self._perception.in_bin(box), f"{box} missed the bin")

    def push(self, box: str, spot: str) -> Routine:
        """Push `box` to `spot` with the sides of both fingers, repositioning behind it if it deviates."""
        agent, perception = self._agent, self._perception
        self._require_empty_hand(agent)
        self._require_clear(box)
        if not perception.on(box, spot):
            self._require_clear(spot)
        goal = yield from self._face_target(spot)
        for _ in range(4):
            start = yield from self._face_target(box)
            _require_condition(perception.on(box, TABLE), f"{box} is not on the table")
            if abs(goal.xy - start.xy) < SPOT_RADIUS / 2:
                break
            direction = (goal.xy - start.xy) / abs(goal.xy - start.xy)
            start_pose = Pose(start.xy - 1.1 * BOX_SIZE * direction, start.z - 0.005, cmath.phase(1j * direction))
            yield from self._move_above(start_pose)
            yield from agent.open_gripper(0.6 * BOX_SIZE)
            yield from agent.move_linear(start_pose)
            yield from agent.move_linear(
                start_pose._replace(xy=goal.xy - (BOX_SIZE / 2 + 0.012) * direction), PUSH_SPEED
            )
            yield from agent.wait_until_settled()
            yield from agent.move_linear(agent.grip_pose._replace(xy=agent.grip_pose.xy - 0.02 * direction))
        yield from self._retract_arm()
        _require_condition(perception.on(box, spot), f"{box} did not get to {spot}")

    def give(self, human: Human, box: str) -> Routine:
        """Hand `box` to `human`, who takes it from below while the robot is stationary."""
        robot, perception = self._agent, self._perception
        if not perception.holds(human.name, box):
            self._require_empty_hand(human)
            human.set_gripper_width(OPEN_WIDTH)
            yield from self._run_while_holding(box, self._move_to_handover(human))
            with human.allow_approach():
                goal = perception.boxes[box]._replace(yaw=human.base_pose.yaw)
                yield from self._run_while_holding(box, _approach_from_below(human, goal))
                yield from self._hand_over(box, robot, human)
        yield from self.move_to_rest()

    def take(self, human: Human, box: str) -> Routine:
        """Receive `box` from `human`, who inserts it from below while the robot is stationary."""
        robot, perception = self._agent, self._perception
        if not perception.holds(robot.name, box):
            self._require_empty_hand(robot)
            _require_condition(perception.holds(human.name, box), f"{human.name} does not hold {box}")
            robot.set_gripper_width(OPEN_WIDTH)
            yield from self._move_to_handover(human)
            with human.allow_approach():
                goal = robot.grip_pose._replace(yaw=human.base_pose.yaw)
                yield from _approach_from_below(human, grasp_planning.compute_grip_pose(perception, human, box, goal))
                yield from self._hand_over(box, human, robot)
        yield from self._run_while_holding(box, self.move_to_rest())

    def go_to(self, target: str, expected_reachability: Mapping[str, bool]) -> Routine:
        """Drive until `target` is within reach, waiting while it moves.

        Args:
            target: Name of an object or of the human.
            expected_reachability: For other objects, whether each should be reachable afterwards.

        Raises:
            FailureError: `target` was taken meanwhile. The agent first drives back, because a domain assumes that a
                failed action has no effect.
        """
        agent, perception, start = self._agent, self._perception, self._agent.base_pose
        target_agent = perception.agents.get(target)
        yield from self.move_to_rest()
        while True:
            while (observed_pose := perception.get_pose(target)) is None or (target_agent and target_agent.is_walking):
                if target in perception.held_boxes.values() or (
                    target in perception.boxes and perception.in_bin(target)
                ):
                    yield from agent.drive_route(
                        grasp_planning.create_path_planner(perception, agent, start.xy).plan_route(start.xy), start.yaw
                    )
                    raise FailureError(f"{target} is held by an agent, or is in the bin")
                yield
            for _ in agent.drive_route(
                *grasp_planning.plan_base_pose(perception, agent, target, expected_reachability)
            ):
                yield
                if not self._is_near_pose(target, observed_pose):
                    break
            yield from agent.wait_until_settled()
            if self._is_near_pose(target, observed_pose) and perception.reaches(agent.name, target):
                return
            yield

    def move_to_rest(self) -> Routine:
        """Move the hand, and any box that it holds, to the rest pose."""
        yield from self._move_above(self._agent.rest_pose.to_world(self._agent.base_pose))

    def _is_near_pose(self, target: str, observed_pose: Pose) -> bool:
        current_pose = self._perception.get_pose(target)
        return current_pose is not None and current_pose.distance_to(observed_pose) < 0.1

    def _face_target(self, target: str) -> Generator[None, None, Pose]:
        """Return the pose of `target`, which must be within reach. A human first turns towards it."""
        agent, pose = self._agent, self._perception.get_pose(target)
        _require_condition(self._perception.reaches(agent.name, target), f"{target} is out of {agent.name}'s reach")
        assert pose is not None
        if isinstance(agent, Human):
            yield from agent.turn_towards(pose.xy)
        return pose

    def _move_above(self, goal: Pose) -> Routine:
        height = grasp_planning.compute_carry_height(self._perception, self._agent)
        if self._agent.hand_pose.z < height:
            yield from self._agent.move_to_height(height)
        yield from self._agent.move_along_arc(goal._replace(z=max(height, goal.z)))

    def _retract_arm(self) -> Routine:
        yield from self._agent.move_to_height(grasp_planning.compute_carry_height(self._perception, self._agent))
        if isinstance(self._agent, Human):
            yield from self.move_to_rest()

    def _grasp_box(self, agent: AgentBody, box: str) -> Routine:
        yield from agent.wait_until_settled()
        yield from agent.close_gripper()
        _require_condition(self._perception.holds(agent.name, box), f"{agent.name} failed to grasp {box}")

    def _release_box(self, box: str, goal: Pose) -> Routine:
        agent, goal = self._agent, grasp_planning.align_to_agent(self._agent, goal)
        yield from self._run_while_holding(box, self._move_above(goal))
        yield from self._run_while_holding(
            box, agent.move_linear(grasp_planning.compute_grip_pose(self._perception, agent, box, goal))
        )
        yield from agent.wait_until_settled()
        yield from agent.open_gripper()
        yield from self._retract_arm()
        yield from self._wait_until_settled(box)

    def _move_to_handover(self, human: AgentBody) -> Routine:
        robot = self._agent
        _require_condition(
            self._perception.reaches(robot.name, human.name), f"{human.name} is outside the handover range"
        )
        yield from human.turn_towards(robot.base_pose.xy)
        height = grasp_planning.compute_carry_height(self._perception, robot) + HANDOVER_Z_OFFSET
        yield from self._move_above(Pose(HANDOVER_DISTANCE, height).to_world(human.base_pose))
        yield from robot.wait_until_settled()

    def _hand_over(self, box: str, giver: AgentBody, receiver: AgentBody) -> Routine:
        yield from self._grasp_box(receiver, box)
        yield from giver.open_gripper()
        yield from retract_from_gripper(giver if isinstance(giver, Human) else receiver, self._agent)
        _require_condition(self._perception.holds(receiver.name, box), f"{box} was dropped")

    def _run_while_holding(self, box: str, routine: Routine) -> Routine:
        name = self._agent.name
        _require_condition(self._perception.holds(name, box), f"{name} does not hold {box}")
        for _ in routine:
            yield
            if not self._perception.holds(name, box):
                yield from self._wait_until_settled(box)
                raise FailureError(f"{box} was dropped")

    def _wait_until_settled(self, box: str) -> Routine:
        """Wait up to 2 s for `box` to come to rest."""
        for _ in wait_seconds(2.0):
            if self._perception.is_settled(box):
                return
            yield

    def _require_empty_hand(self, agent: AgentBody) -> None:
        _require_condition(
            not self._perception.held_boxes[agent.name], f"{agent.name} holds {self._perception.held_boxes[agent.name]}"
        )

    def _require_clear(self, support: str) -> None:
        for box in self._perception.boxes:
            _require_condition(not self._perception.on(box, support), f"{box} is on {support}")


def retract_from_gripper(human: AgentBody, robot: AgentBody) -> Routine:
    """Lower the hand of `human` out of the gripper of `robot`, and return it to the rest pose."""
    yield from human.move_to_height(robot.grip_pose.z - HANDOVER_Z_OFFSET)
    yield from human.move_along_arc(human.rest_pose.to_world(human.base_pose))


def _approach_from_below(human: AgentBody, goal: Pose) -> Routine:
    yield from human.move_along_arc(goal.offset_z(-HANDOVER_Z_OFFSET))
    yield from human.wait_until_settled()
    yield from human.move_linear(goal)


def _require_condition(condition: bool, failure_reason: str) -> None:
    if not condition:
        raise FailureError(failure_reason)


def _run_while(condition: Callable[[], bool], routine: Routine, failure_reason: str) -> Routine:
    for _ in routine:
        yield
        _require_condition(condition(), failure_reason)
