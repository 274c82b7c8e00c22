"""Publishes the state of the executive as JSON-compatible frames, for the viewer and for recordings."""

import logging
import math
import time
from collections.abc import Callable
from typing import Any

from py_trees.behaviour import Behaviour

from habitree.trees.executive import Executive
from habitree.trees.snapshot import serialize_tree
from habitree.trees.telemetry.activity import describe_activity, serialize_intention, serialize_step
from habitree.trees.telemetry.events import Event, EventCollector
from habitree.trees.telemetry.run_state import OPEN_STATES, create_state, get_run_state

Frame = dict[str, Any]
"""`facts`, `ended` and `events` hold only what is new since the previous frame. `schemas.py` defines the keys."""

MAX_INTENTIONS = 50
SUMMARY_TOTALS = "missions_done", "missions_failed", "failed_actions", "goals_done", "goals_late"


class FramePublisher:
    """Publishes a frame after each tick that changed the tree, the facts, a step or the state of the run.

    Args:
        executive: The executive to observe.
        sink: Called with each frame.
        rate: The maximum frames per second of wall-clock time, enforced by a token bucket. Short bursts, a change of
            the run's state and a requested frame always pass. No event is dropped: it is in the next frame.
    """

    def __init__(self, executive: Executive, sink: Callable[[Frame], None], rate: float = math.inf) -> None:
        self._executive = executive
        self._context = executive.context
        self._sink = sink
        self._rate = rate
        self._tokens, self._refill_time = rate, time.monotonic()
        self._published_tree: list[tuple[object, ...]] = []
        self._state = create_state("live")
        self._is_frame_requested = False
        self._grant_times: dict[tuple[str, str], float] = {}  # by shared resource and holder
        self._collector = EventCollector(executive)
        executive.root.observers.append(self._observe_tick)

    def request_frame(self) -> None:
        """Publish a frame at the end of this tick or the next, as the moment of a scene image."""
        self._is_frame_requested = True

    def _observe_tick(self, visited: list[Behaviour]) -> None:
        self._collector.collect_steps()
        is_forced = self._update_state() or self._is_frame_requested or not visited
        if not is_forced and self._rate < math.inf:
            now = time.monotonic()
            self._tokens = min(self._rate, self._tokens + (now - self._refill_time) * self._rate)
            self._refill_time = now
            if self._tokens < 1:
                return
        nodes = list(self._executive.root.iterate())
        tree_state: list[tuple[object, ...]] = [(node, node.status, node.feedback_message) for node in nodes]
        if is_forced or tree_state != self._published_tree or self._collector.has_events:
            self._published_tree, self._is_frame_requested = tree_state, False
            self._tokens -= not is_forced
            self._sink(self._build_frame(set(visited or nodes)))

    def _update_state(self) -> bool:
        """Read the state of the run, log a change, and return whether there was one."""
        previous, state = self._state, get_run_state(self._executive)
        if state == previous:
            return False
        self._state = state
        message = ": ".join(filter(None, [state["name"], state["reason"]]))
        self._collector.add_log("run", message, logging.ERROR if state["name"] == "failed" else logging.INFO)
        if state["name"] not in OPEN_STATES:
            self._collector.close()
        return True

    def _build_frame(self, visited: set[Behaviour]) -> Frame:
        context, executive = self._context, self._executive
        intentions, usage = executive.scheduler.intentions, context.shared_resources.describe_usage()
        facts, is_reset = self._collector.take_changes()
        events = self._collector.take_events() + self._track_grants(usage)
        tree = serialize_tree(executive.root, visited)
        if self._state["name"] in ("interrupted", "finished") and tree["status"] == "FAILURE":
            tree["status"] = "INVALID"  # py_trees' status of a node that was stopped
        return {
            "time": context.clock.now(),
            "episode": context.episode,
            "state": self._state,
            "tree": tree,
            "reset": is_reset,
            "facts": facts,
            "events": events,
            "intentions": list(map(serialize_intention, intentions[:MAX_INTENTIONS])),
            "intention_count": len(intentions),
            "shared_resources": usage,
            "ended": [event for event in events if event["kind"] == "step"],
            "running": list(map(serialize_step, self._collector.running_steps)),
            **describe_activity(context, intentions),
            "decisions": context.decision_log.decision_count,
            "by_expert": dict(context.decision_log.counts_by_expert),
            "reward": context.decision_log.total_reward,
            "effort": context.effort.get_total(),
            **{name: getattr(executive.summary, name) for name in SUMMARY_TOTALS},
        }

    def _track_grants(self, usage: list[dict[str, Any]]) -> list[Event]:
        """Add to each resource in `usage` the times `since` which it is held. Return an event for each release."""
        now, previous, self._grant_times = self._context.clock.now(), self._grant_times, {}
        for resource in usage:
            keys = [(resource["name"], holder) for holder in resource["holders"]]
            self._grant_times |= {key: previous.get(key, now) for key in keys}
            resource["since"] = [self._grant_times[key] for key in keys]
        return [
            {"kind": "resource", "time": now, "name": name, "holder": holder, "start": start, "end": now}
            for (name, holder), start in previous.items()
            if (name, holder) not in self._grant_times
        ]
