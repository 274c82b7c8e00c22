"""Creates the skills that the `skills` of a world's settings bind to actions, services and topics."""

import math
from collections.abc import Callable, Collection, Sequence
from functools import partial
from typing import Any

from habitree.common.errors import HabitreeError, InputError
from habitree.domains.fact_base import FactBase
from habitree.robots.world import Skill
from habitree.ros.atom_bindings import evaluate_bindings
from habitree.ros.clients import ActionCall, CallOptions, Publication, ServiceCall
from habitree.ros.clock import RosClock
from habitree.ros.connections import (
    ActionConnection,
    Connection,
    ConnectionPool,
    ServiceConnection,
    TopicConnection,
    VelocityConnection,
)
from habitree.ros.expressions import EvaluationError, Expression, Variables, to_bool
from habitree.ros.failure_codes import InvalidArgumentsError
from habitree.ros.goal_tracker import GoalTracker
from habitree.ros.messages import check_fields, create_message, find_type, report_rclpy_errors
from habitree.ros.settings import (
    VELOCITY_TYPES,
    BindingSettings,
    SkillBinding,
    compile_entries,
    fill_name,
    parse_duration,
    parse_name,
)
from habitree.ros.templates import Placeholder, fill_template, find_variables, parse_template


def create_goal_tracker(settings: BindingSettings, clock: RosClock) -> GoalTracker | None:
    """Return a tracker for all the bound actions, or None if there are none."""
    actions = [binding for binding in settings.bindings.values() if binding.action]
    names = [clock.node.resolve_topic_name(binding.name) for binding in actions if not binding.is_template]
    return GoalTracker(clock, names, [binding.type for binding in actions if binding.is_template]) if actions else None


class BoundSkill:
    """A factory for the skill that a binding describes.

    Args:
        binding: The skill's binding.
        settings: The world's settings, for their tables.
        facts: The fact base, which receives the binding's `data`.
        clock: The node's clock.
        robots: The names of the robots.
        goal_tracker: The tracker of action goals. It is required if `binding` names an action.

    Raises:
        InputError: If the interface type, a field name or a constant value is invalid.
    """

    def __init__(
        self,
        binding: SkillBinding,
        settings: BindingSettings,
        facts: FactBase,
        clock: RosClock,
        robots: Collection[str],
        goal_tracker: GoalTracker | None,
    ) -> None:
        self._facts, self._robots, self._goal_tracker = facts, robots, goal_tracker
        interface, variable_names = find_type(binding.type), settings.list_variable_names(binding)
        self._binding, self._interface, self._tables, self._clock = binding, interface, settings.tables, clock
        self._message_type = interface.Goal if binding.action else interface.Request if binding.service else interface
        self._fields, self._final_fields, self._seconds = (
            parse_template(source, variable_names) for source in (binding.fields, binding.then, binding.seconds or "0")
        )
        result_names = [*variable_names, "result"]
        self._success_condition = Expression(binding.succeeds, result_names) if binding.succeeds else None
        self._data_bindings = compile_entries(binding, facts.symbols, dict.fromkeys(binding.params), result_names)
        if not binding.topic:
            templates = [entry.template for entry in self._data_bindings]
            templates += [Placeholder([self._success_condition])] if self._success_condition else []
            check_fields(templates, {"result": interface.Result if binding.action else interface.Response})
        try:
            for template in (self._fields, self._final_fields):
                create_message(self._message_type, template or {})
        except EvaluationError as error:
            raise InputError(str(error)) from None
        self._name = parse_name(binding.name, [*settings.tables, *binding.params])
        self._name_params = [param for param in binding.params if param in find_variables(self._name)]
        self._pool = ConnectionPool(clock, facts.objects)
        if not binding.is_template:
            self._acquire_connection({})

    def start(self, arguments: Sequence[Any]) -> Skill:
        """Start the skill.

        Args:
            arguments: The values of the binding's `params`.

        Returns:
            The running skill.

        Raises:
            InvalidArgumentsError: If `arguments` give no valid name, message or data atom.
        """
        binding, variables = self._binding, {**self._tables, **dict(zip(self._binding.params, arguments, strict=True))}
        try:
            for atom, _ in (
                pair for entry in self._data_bindings for pair in entry.iterate_atoms(self._facts, variables)
            ):
                self._facts.get_data(atom)  # refuses an argument that is not an object of the right type
            connection = self._acquire_connection(variables)
        except (EvaluationError, InputError) as error:
            raise InvalidArgumentsError(f"{binding.name}: {error}") from None
        options = CallOptions(binding.answer_within, partial(self._process_result, variables))
        create_message = partial(self._create_message, connection, self._fields, variables)
        message = create_message()
        if isinstance(connection, ActionConnection):
            return ActionCall(connection, options, create_message, binding.accept_within)
        if not isinstance(connection, TopicConnection):
            return ServiceCall(connection, options, message)
        seconds = self._evaluate_template(connection, self._seconds, variables, parse_duration)
        if isinstance(connection, VelocityConnection):
            twist = getattr(message, "twist", message)
            send = partial(connection.velocity.send_command, twist, binding.max_speed, binding.max_turn)
            return Publication(connection, options, send, connection.velocity.stop, seconds, math.inf)
        # Created now, so that a stop cannot fail.
        final_fields = self._final_fields
        final_message = None if final_fields is None else self._create_message(connection, final_fields, variables)

        def publish_final_message() -> None:
            if final_message is not None:
                connection.client.publish(final_message)

        def publish_message() -> None:
            connection.client.publish(create_message())

        return Publication(connection, options, publish_message, publish_final_message, seconds, binding.rate)

    def _acquire_connection(self, variables: Variables) -> Connection:
        name, values = fill_name(self._name, variables), (variables[param] for param in self._name_params)
        owners = [value for value in values if isinstance(value, str) and value in self._facts.objects]
        robot = next((owner for owner in owners if owner in self._robots), None)
        with report_rclpy_errors():
            return self._pool.acquire_connection(name, owners, partial(self._create_connection, name, robot))

    def _create_connection(self, name: str, robot: str | None) -> Connection:
        binding, clock, interface = self._binding, self._clock, self._interface
        if binding.action:  # with a resolved name, since rclpy does not remap actions
            assert self._goal_tracker
            return ActionConnection(clock, clock.node.resolve_topic_name(name), interface, robot, self._goal_tracker)
        if binding.service:
            return ServiceConnection(clock, name, interface, robot)
        if binding.type in VELOCITY_TYPES:
            return VelocityConnection(clock, name, binding.type.endswith("Stamped"), robot, binding.is_template)
        return TopicConnection(clock, clock.node.create_publisher(interface, name, 10), robot)

    def _add_current_time(self, variables: Variables) -> Variables:
        return {"now": self._clock.node.get_clock().now().nanoseconds * 1e-9, **variables}

    def _create_message(self, connection: Connection, template: Any, variables: Variables) -> Any:
        return self._evaluate_template(connection, template, variables, partial(create_message, self._message_type))

    def _evaluate_template[T](
        self, connection: Connection, template: Any, variables: Variables, convert: Callable[[Any], T]
    ) -> T:
        try:
            return convert(fill_template(template, self._add_current_time(variables)))
        except EvaluationError as error:
            raise InvalidArgumentsError(f"{connection.name}: {error}") from None

    def _process_result(self, variables: Variables, result: Any) -> str | None:
        """Return the failure reason for `result`. If it is a success, store all of the binding's `data`, or none."""
        if (failure := self._get_result_error(variables, result)) or not self._data_bindings:
            return failure
        result_variables = {**self._add_current_time(variables), "result": result}
        readings = evaluate_bindings(self._data_bindings, self._facts, result_variables)
        try:
            if not readings.error:
                self._facts.submit_batch(data=readings.data)
        except HabitreeError as error:
            return f"returned a result whose data was refused ({error})"
        return readings.error

    def _get_result_error(self, variables: Variables, result: Any) -> str | None:
        if self._success_condition is None:
            # Nav2 aborts a goal that fails. One that succeeds may still carry the code of an error it recovered from.
            ignores_code = self._binding.type.startswith("nav2_msgs/action/")
            is_success = getattr(result, "success", True) and (ignores_code or not _has_error_code(result))
            return None if is_success else "reported a failure"
        try:
            is_success = to_bool(self._success_condition({**self._add_current_time(variables), "result": result}))
        except EvaluationError as error:
            return f"returned a result for which `succeeds` cannot be evaluated ({error})"
        return None if is_success else f"returned a result without `{self._success_condition.source}`"


def _has_error_code(result: Any) -> bool:
    """Return whether `error_code` reports a failure. MoveIt's is a message, whose SUCCESS value is nonzero."""
    code = getattr(result, "error_code", 0)
    return code != 0 if isinstance(code, int) else getattr(code, "val", None) != getattr(code, "SUCCESS", None)
