"""Converts a recording of format 1, which has neither events, checkpoints nor an index, to the current format."""

import base64
import json
from typing import Any

from habitree.trees.snapshot import format_dot, format_text
from habitree.trees.telemetry.blocks import BlockWriter
from habitree.trees.telemetry.events import create_fact_event
from habitree.trees.telemetry.mcap_scanner import McapScanner
from habitree.trees.telemetry.run_state import RunState, create_state
from habitree.trees.telemetry.schemas import TOPICS

CONTENT_ERRORS = ValueError, LookupError, TypeError, AttributeError, RecursionError, OverflowError
"""What the use of a malformed message raises."""

_NO_CHANGES = {"reset": False, "facts": {}, "ended": [], "events": []}


def convert_recording(scanner: McapScanner, writer: BlockWriter) -> None:
    """Add the frames and images of `scanner` to `writer`. A malformed one sets `scanner.damage_offset`, and ends it."""
    frame: dict[str, Any] = {}
    scene_time: float | None = None  # of an image that no frame has followed yet
    for record in scanner.iterate_messages():
        try:
            message, topic = json.loads(scanner.read_message(record)), scanner.topics[record.channel_id or 0]
            time = float(message["time"])
            if frame and scene_time is not None and frame["time"] < scene_time < time:
                writer.add_frame({**frame, **_NO_CHANGES, "time": scene_time})
            scene_time = time if topic == TOPICS["scene"].name else None
            if scene_time is None:
                writer.add_frame(frame := _convert_frame(message, frame))
            else:
                writer.add_scene(time, base64.b64decode(message["jpeg"]))
        except CONTENT_ERRORS:
            scanner.damage_offset = record.start
            return


def _convert_frame(frame: dict[str, Any], previous: dict[str, Any]) -> dict[str, Any]:
    format_text(frame["tree"]), format_dot(frame["tree"])  # these raise if a node is malformed
    time, state = float(frame["time"]), _infer_state(frame, previous)
    events = [{"kind": "step", "time": float(step["end"]), **step} for step in frame["ended"]]
    source = "reset" if frame["reset"] else ""
    events += [create_fact_event(time, name, value, source) for name, value in frame["facts"].items()]
    names = {
        agent for step in (*frame["running"], *frame["planned"]) if step["is_decision"] for agent in step["agents"]
    }
    rows = {name: {"name": name} for name in sorted(names.union(row["name"] for row in previous.get("robots", ())))}
    for step in frame["running"]:
        for row in (rows[agent] for agent in step["agents"] if agent in rows):
            row.update(step=step["name"], is_running=True, expert=step["expert"], why=step["why"])
    if state["name"] == "ended":
        frame["tree"]["status"] = "INVALID"
    numbers = {"time": time, "episode": int(frame["episode"]), "reward": float(frame["reward"])}
    additions = {"state": state, "events": events, "robots": list(rows.values()), "plans": []}
    return {
        "shared_resources": [],
        "branch_points": [],
        **frame,
        **numbers,
        "effort": int(frame["effort"]),
        **additions,
    }


def _infer_state(frame: dict[str, Any], previous: dict[str, Any]) -> RunState:
    """Return the state of the run. Format 1 gives a failure, an exception and an interruption the same root status."""
    if frame["tree"]["status"] != "FAILURE":
        return create_state("finished" if frame["tree"]["status"] == "SUCCESS" else "live")
    for intention in (*frame["intentions"], *previous.get("intentions", ())):
        if intention["progress"] == "failed":
            return create_state("failed", f"{intention['name']}: {intention['reason']}")
    return create_state("ended", "format 1 does not record whether the run failed or was interrupted")
