"""The subscriptions for the `topics` of a world's settings."""

import math
import time
from collections.abc import Callable, Collection, Mapping
from itertools import islice, product
from typing import Any

from habitree.common.change_source import attribute_changes
from habitree.common.errors import HabitreeError, InputError
from habitree.domains.fact_base import FactBase
from habitree.domains.logic.state import Changes, GroundAtom
from habitree.ros.atom_bindings import evaluate_bindings
from habitree.ros.clock import HealthCheck, RosClock
from habitree.ros.detections import DetectionParser, DetectionTracker, ReportIndex
from habitree.ros.expressions import EvaluationError
from habitree.ros.messages import check_fields, find_type, report_rclpy_errors
from habitree.ros.settings import MAX_ENDPOINTS, BindingSettings, compile_entries, fill_name, parse_name
from habitree.ros.subscriptions import DISCOVERY_TIMEOUT, AdaptiveSubscription, StalenessMonitor


class TopicGroup:
    """An entry of `topics`, which has one subscription for each combination of the objects of its `params`.

    Args:
        key: The entry's key: a topic name, or a template.
        settings: The world's settings.
        facts: The fact base to update.
        clock: The node's clock, to which the health checks are added.
        robots: The names of the robots.
        reports: Shared by all the topics that detect objects.

    Attributes:
        topics: The subscriptions, by the objects of `params`.

    Raises:
        InputError: If the message type, a field name or the topic name of a declared object is invalid.
    """

    def __init__(
        self,
        key: str,
        settings: BindingSettings,
        facts: FactBase,
        clock: RosClock,
        robots: Collection[str],
        reports: ReportIndex,
    ) -> None:
        self.binding = binding = settings.topics[key]
        self.tables, self.facts, self.clock, self.robots, self.reports = settings.tables, facts, clock, robots, reports
        self.message_type, names = find_type(binding.type), [*settings.tables, *binding.params, "msg"]
        self.atom_bindings = compile_entries(binding, facts.symbols, binding.params, names)
        for atom_binding in self.atom_bindings:
            check_fields(atom_binding.template, {"msg": self.message_type})
        self.parsers = [
            DetectionParser(type_name, section, facts.symbols, binding.params, names, self.message_type)
            for type_name, section in binding.objects.items()
        ]
        self.topics: dict[tuple[str, ...], BoundTopic] = {}
        self._key, self._name = key, parse_name(key, [*settings.tables, *binding.params])
        self._domains = [facts.symbols.list_objects(type_name) for type_name in binding.params.values()]
        self._errors: dict[tuple[str, ...], str] = {}  # why there is no subscription for these objects
        self.update_subscriptions(is_startup=True)
        if self._errors:
            raise InputError(*self._errors.values())
        if binding.params:
            clock.health_checks.append(HealthCheck(key, self._get_subscription_error, is_critical=False))

    def update_subscriptions(self, is_startup: bool = False) -> None:
        """Subscribe for the current objects that have no subscription yet."""
        self._errors = {}
        for objects in islice(product(*map(self.facts.state.objects.list_members, self._domains)), MAX_ENDPOINTS + 1):
            try:
                if objects not in self.topics:
                    self.topics[objects] = self._create_topic(objects, is_startup)
            except (EvaluationError, InputError) as error:
                self._errors[objects] = f"has no subscription for {', '.join(objects) or 'its topic'}: {error}"

    def close_subscriptions(self, removed_object: str) -> None:
        """Destroy the subscriptions that belong to `removed_object`."""
        for objects in [objects for objects in self.topics if removed_object in objects]:
            self.topics.pop(objects).close()

    def find_topics(self, names: Collection[str]) -> list["BoundTopic"]:
        """Return the subscriptions whose objects are all among `names`.

        Raises:
            InputError: If such a subscription could not be created.
        """
        has_member = self.facts.state.objects.has_member
        candidates = ([name for name in names if has_member(domain, name)] for domain in self._domains)
        keys = list(product(*candidates))
        if missing := next((objects for objects in keys if objects not in self.topics), None):
            raise InputError(f"{self._key} {self._errors.get(missing, f'is over its limit of {MAX_ENDPOINTS} topics')}")
        return [self.topics[objects] for objects in keys]

    def _create_topic(self, objects: tuple[str, ...], is_startup: bool) -> "BoundTopic":
        if len(self.topics) >= MAX_ENDPOINTS:
            raise InputError(f"the limit of {MAX_ENDPOINTS} topics is reached")
        arguments = dict(zip(self.binding.params, objects, strict=True))
        with report_rclpy_errors():
            return BoundTopic(self, fill_name(self._name, {**self.tables, **arguments}), arguments, is_startup)

    def _get_subscription_error(self) -> str | None:
        return next(iter(self._errors.values()), None)


class BoundTopic:
    """A subscription that updates facts, values, data and objects from each message of a topic.

    A stale topic blocks the robot among its `arguments`, or every robot if there is no argument. For other objects, the
    world polls `get_error`, and fails only the steps that use them.

    Args:
        group: The compiled entry of `topics`.
        name: The topic's name.
        arguments: The object of each of the entry's `params`.
        is_startup: Whether the executive has yet to start, and should wait for the first message.
    """

    def __init__(self, group: TopicGroup, name: str, arguments: Mapping[str, str], is_startup: bool) -> None:
        facts, clock, stale_after = group.facts, group.clock, group.binding.stale_after
        self._group, self._arguments, self._facts, self._clock = group, arguments, facts, clock
        self._variables = {**group.tables, **arguments}
        self._monitor = StalenessMonitor(clock, stale_after or math.inf)
        self._evaluation_error: str | None = None
        self._last_values: Changes = {}
        self._has_message = False
        self._last_wake_time = -math.inf
        is_state = bool(group.parsers) or any(entry.pattern[0] not in facts.events for entry in group.atom_bindings)
        self._subscription = AdaptiveSubscription(
            clock, group.message_type, name, self._on_message, accepts_latched=is_state
        )
        self.name = self._subscription.name
        self._trackers = [DetectionTracker(parser, arguments, facts, clock, group.reports) for parser in group.parsers]
        self._first_message_deadline = time.monotonic() + (DISCOVERY_TIMEOUT if is_state or stale_after else 0.0)
        robot = next((argument for argument in arguments.values() if argument in group.robots), None)
        self.is_blocking = not arguments or (
            robot is not None and all(each in group.robots for each in arguments.values())
        )
        self._checks = [
            HealthCheck(self.name, self.get_error, is_critical=self.is_blocking, robot=robot),
            HealthCheck(self.name, lambda: self._get_type_error() or self._evaluation_error, is_critical=False),
        ]
        if is_startup:
            self._checks.append(HealthCheck(self.name, self._get_first_message_error))
        clock.health_checks += self._checks

    @property
    def awaits_first_message(self) -> bool:
        """Whether no message has arrived, and the time allowed for discovery has not elapsed."""
        return not self._has_message and time.monotonic() < self._first_message_deadline

    def get_error(self) -> str | None:
        """Return an error phrase if the topic has no message within its `stale_after`."""
        error = self._monitor.get_error() if self._group.binding.stale_after else None
        return error and (self._get_type_error() or error)

    def covers_atom(self, atom: GroundAtom) -> bool:
        """Return whether this topic senses `atom`."""
        is_own = any(entry.covers_atom(atom, self._arguments) for entry in self._group.atom_bindings)
        return is_own or any(tracker.covers_atom(atom) for tracker in self._trackers)

    def adopt_objects(self) -> None:
        """Treat the objects that a journal has restored as detected, until a message omits them."""
        for tracker in self._trackers:
            tracker.adopt_objects()

    def restore_facts(self, is_kept: Callable[[GroundAtom], bool]) -> None:
        """Assert the last values again after a reset, except events and atoms for which `is_kept` holds."""
        atoms = (atom for atom in self._last_values if not (atom[0] in self._facts.events or is_kept(atom)))
        self._facts.tell({atom: self._last_values[atom] for atom in atoms if self._has_objects(atom)})

    def close(self) -> None:
        """Destroy the subscription, and stop reporting what it has detected."""
        self._subscription.close()
        for check in self._checks:
            self._clock.health_checks.remove(check)
        for tracker in self._trackers:
            tracker.close()

    def _has_objects(self, atom: GroundAtom) -> bool:
        return all(name in self._facts.objects for name in atom[1:])

    def _get_first_message_error(self) -> str | None:
        """Block the executive briefly at start-up, so that it does not plan before the first message."""
        return (self._get_type_error() or "has sent nothing") if self.awaits_first_message else None

    def _get_type_error(self) -> str | None:
        return self._subscription.mismatched_type and f"is published as {self._subscription.mismatched_type}"

    def _on_message(self, message: Any) -> None:
        with attribute_changes(f"topic {self.name}"):
            self._process_message(message)

    def _process_message(self, message: Any) -> None:
        self._has_message = True
        self._monitor.record_message(message)
        variables = {**self._variables, "msg": message}
        errors = [tracker.process_message(variables) for tracker in self._trackers]
        readings = evaluate_bindings(self._group.atom_bindings, self._facts, variables)
        kept_values = {atom: value for atom, value in self._last_values.items() if self._has_objects(atom)}
        self._last_values = kept_values | readings.changes
        try:
            self._facts.tell(readings.changes)
            if readings.data:
                self._facts.submit_batch(data=readings.data)
        except HabitreeError as error:
            errors.append(f"has a message that was refused: {error}")
        self._evaluation_error = next(filter(None, [readings.error, *errors]), None)
        # Changes of numeric values cause at most one early tick per period.
        state, signatures, now = self._facts.state, self._facts.symbols.signatures, time.monotonic()
        changed_kinds = {
            signatures[atom[0]].kind for atom, value in readings.changes.items() if state.get(atom) != value
        }
        if "fact" in changed_kinds or (changed_kinds and now - self._last_wake_time > self._clock.period):
            self._last_wake_time = now
            self._clock.wake()
