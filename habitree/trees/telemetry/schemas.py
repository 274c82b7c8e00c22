"""The topics of a recording, and the JSON schemas of their messages."""

from typing import Any, NamedTuple

Schema = dict[str, Any]

_TEXT, _NUMBER, _INTEGER, _BOOLEAN = ({"type": name} for name in ("string", "number", "integer", "boolean"))
TREE_SCHEMA_DEPTH = 12  # Foxglove resolves no `$ref`, so the recursive tree is described to this depth


class Topic(NamedTuple):
    """A channel of the recording, with the name and the content of its schema."""

    name: str
    schema_name: str
    schema: Schema


def _create_object(**properties: Schema) -> Schema:
    return {"type": "object", "properties": properties}


def _create_array(items: Schema) -> Schema:
    return {"type": "array", "items": items}


def _create_node(depth: int) -> Schema:
    children = {"children": _create_array(_create_node(depth - 1))} if depth else {}
    return _create_object(
        name=_TEXT, kind=_TEXT, status=_TEXT, message=_TEXT, visited=_BOOLEAN, agents=_NAMES, **children
    )


_NAMES = _create_array(_TEXT)
_TIMESTAMP = {"title": "time", **_create_object(sec=_INTEGER, nsec=_INTEGER)}
# The fields whose type varies, such as a `deadline` that may be null, are left out: Foxglove needs one type for each.
_STEP_FIELDS: dict[str, Schema] = {
    **dict.fromkeys(["name", "expert", "why", "reason"], _TEXT),
    **dict.fromkeys(["start", "end"], _NUMBER),
    "agents": _NAMES,
    "is_decision": _BOOLEAN,
}
_STEPS = _create_array(_create_object(**_STEP_FIELDS))
_ENDED_STEP = _create_object(kind=_TEXT, time=_NUMBER, outcome=_TEXT, **_STEP_FIELDS)
_ROBOT = _create_object(
    **dict.fromkeys(["name", "step", "goal", "expert", "why", "waits_for"], _TEXT),
    is_running=_BOOLEAN,
    is_late=_BOOLEAN,
)
_INTENTION = _create_object(
    **dict.fromkeys(["name", "progress", "reason"], _TEXT),
    id=_INTEGER,
    resources=_NAMES,
    robots=_NAMES,
    is_late=_BOOLEAN,
)
_PLAN = _create_object(
    **dict.fromkeys(["goal", "expert", "why"], _TEXT),
    robots=_NAMES,
    rules=_NAMES,
    step_count=_INTEGER,
    decomposition=_create_array(_create_object(depth=_INTEGER, name=_TEXT, method=_TEXT, status=_TEXT)),
)
_BRANCH = _create_object(
    **dict.fromkeys(["probability", "expected_cost", "failure_probability"], _NUMBER),
    option=_TEXT,
    is_possible=_BOOLEAN,
    steps=_NAMES,
    end=_TEXT,
)
_USAGE = _create_object(name=_TEXT, capacity=_INTEGER, holders=_NAMES, waiters=_NAMES, since=_create_array(_NUMBER))
_FRAME = _create_object(
    **dict.fromkeys(["time", "reward"], _NUMBER),
    **dict.fromkeys(["episode", "decisions", "effort", "intention_count", "failed_actions"], _INTEGER),
    **dict.fromkeys(["missions_done", "missions_failed", "goals_done", "goals_late"], _INTEGER),
    state=_create_object(name=_TEXT, reason=_TEXT, detail=_TEXT),
    tree=_create_node(TREE_SCHEMA_DEPTH),
    reset=_BOOLEAN,
    facts=_create_object(),
    by_expert=_create_object(),
    robots=_create_array(_ROBOT),
    intentions=_create_array(_INTENTION),
    plans=_create_array(_PLAN),
    branch_points=_create_array(_create_object(call=_TEXT, robots=_NAMES, branches=_create_array(_BRANCH))),
    shared_resources=_create_array(_USAGE),
    ended=_create_array(_ENDED_STEP),
    running=_STEPS,
    planned=_STEPS,
)
_FACT = _create_object(time=_NUMBER, name=_TEXT, holds=_BOOLEAN, value=_NUMBER, text=_TEXT, source=_TEXT, step=_TEXT)
_LOG = _create_object(
    time=_NUMBER, timestamp=_TIMESTAMP, level=_INTEGER, message=_TEXT, name=_TEXT, file=_TEXT, line=_INTEGER
)
_GRANT = _create_object(time=_NUMBER, name=_TEXT, holder=_TEXT, start=_NUMBER, end=_NUMBER)
_IMAGE = _create_object(
    time=_NUMBER, timestamp=_TIMESTAMP, frame_id=_TEXT, data={**_TEXT, "contentEncoding": "base64"}, format=_TEXT
)

TOPICS = {
    "frame": Topic("/habitree/frames", "habitree.Frame", _FRAME),
    "step": Topic("/habitree/steps", "habitree.Step", _ENDED_STEP),
    "fact": Topic("/habitree/facts", "habitree.FactChange", _FACT),
    "log": Topic("/habitree/logs", "foxglove.Log", _LOG),
    "resource": Topic("/habitree/resources", "habitree.ResourceGrant", _GRANT),
    "scene": Topic("/habitree/scene", "foxglove.CompressedImage", _IMAGE),
    "checkpoint": Topic("/habitree/checkpoints", "habitree.Checkpoint", _create_object(facts=_create_object())),
}
"""By the kind of message."""
