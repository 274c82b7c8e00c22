"""Reports the state of the executive and its health checks on `/diagnostics` and in the log."""

import time
from typing import Any

from diagnostic_msgs.msg import DiagnosticArray, DiagnosticStatus, KeyValue

from habitree.ros.clock import RosClock
from habitree.ros.lifecycle import INACTIVE
from habitree.ros.subscriptions import DISCOVERY_TIMEOUT
from habitree.trees.executive import Executive

REPORT_INTERVAL = 1.0  # seconds between two reports, unless the set of failing checks changes


class Diagnostics:
    """Polls the health checks, publishes their status, and logs each change.

    Args:
        executive: The executive to report on.
        clock: The node's clock, which holds the health checks.
    """

    def __init__(self, executive: Executive, clock: RosClock) -> None:
        self._executive, self._clock, self._node = executive, clock, clock.node
        self._publisher = clock.node.create_publisher(DiagnosticArray, "/diagnostics", 10)
        self._reported_overrun_count = 0  # at the last report
        self._errors: dict[str, tuple[Any, str]] = {}
        self._logged_names: set[str] = set()
        self._last_report_time, self._logging_start_time = 0.0, time.monotonic() + DISCOVERY_TIMEOUT
        clock.call_periodically(0.1, self._poll_checks)

    def _poll_checks(self) -> None:
        errors: dict[str, tuple[Any, str]] = {}
        for check in self._clock.health_checks:
            if check.name not in errors and (error := check.get_error()):
                errors[check.name] = DiagnosticStatus.STALE if check.is_critical else DiagnosticStatus.WARN, error
        if errors.keys() != self._errors.keys() or time.monotonic() - self._last_report_time >= REPORT_INTERVAL:
            self._publish_report(errors)
        if time.monotonic() > self._logging_start_time:
            for name in sorted(errors.keys() - self._logged_names):
                self._node.get_logger().warning(f"{name} {errors[name][1]}")
            for name in sorted(self._logged_names - errors.keys()):
                self._node.get_logger().info(f"{name} has recovered")
            self._logged_names = set(errors)

    def _publish_report(self, errors: dict[str, tuple[Any, str]]) -> None:
        statistics, executive = self._clock.tick_statistics, self._executive
        new_overrun_count = statistics.overrun_count - self._reported_overrun_count
        self._reported_overrun_count = statistics.overrun_count
        self._errors, self._last_report_time = errors, time.monotonic()
        tick_status = self._create_status(
            "ticks",
            DiagnosticStatus.WARN if new_overrun_count else DiagnosticStatus.OK,
            f"{new_overrun_count} over the period of {self._clock.period:g} s" if new_overrun_count else "on time",
            ticks=statistics.count,
            overruns=statistics.overrun_count,
            longest=f"{statistics.max_duration:.4f}",
        )
        executive_status = self._create_status(
            "executive",
            DiagnosticStatus.OK
            if executive.scheduler.get_blocking_condition() in (None, INACTIVE)
            else DiagnosticStatus.ERROR,
            executive.scheduler.blocking_reason or "running",
            intentions=len(executive.scheduler.intentions),
            decisions=executive.context.decision_log.decision_count,
            reward=executive.context.decision_log.total_reward,
        )
        names = dict.fromkeys(check.name for check in self._clock.health_checks)
        check_statuses = [self._create_status(name, *errors.get(name, (DiagnosticStatus.OK, "fine"))) for name in names]
        report = DiagnosticArray(status=[executive_status, tick_status, *check_statuses])
        report.header.stamp = self._node.get_clock().now().to_msg()
        self._publisher.publish(report)

    def _create_status(self, name: str, level: Any, message: str, **values: object) -> Any:
        return DiagnosticStatus(
            name=f"{self._node.get_name()}: {name}",
            hardware_id=self._node.get_fully_qualified_name(),
            level=level,
            message=message,
            values=[KeyValue(key=key, value=str(value)) for key, value in values.items()],
        )
