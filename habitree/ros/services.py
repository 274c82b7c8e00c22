"""The services that update and query the facts, and that list and cancel intentions."""

import json
import re
from collections.abc import Awaitable, Callable
from concurrent.futures import Future as ThreadFuture
from functools import partial
from typing import Any

from ament_index_python import has_resource
from habitree_interfaces.msg import Intention, Match
from habitree_interfaces.srv import CancelIntention, ListIntentions, Query, Update
from rclpy.callback_groups import ReentrantCallbackGroup
from rclpy.task import Future

from habitree.common.change_source import attribute_changes
from habitree.common.errors import Diagnostic, HabitreeError, InputError, Location
from habitree.domains.formats.yaml.nodes import parse_yaml
from habitree.domains.logic.state import format_atom, ground_pattern, parse_atom
from habitree.ros.clock import RosClock
from habitree.ros.expressions import EvaluationError
from habitree.ros.messages import convert_to_builtin, create_message, find_type, get_type_name, is_message
from habitree.ros.settings import qualify_type_name
from habitree.trees.executive import Executive

ATOM_SYNTAX = re.compile(r"[\w-]+\s*(\([\w\s,?-]*\))?")


class ExecutiveServices:
    """Serves `~/update`, `~/query`, `~/list_intentions` and `~/cancel_intention`.

    Args:
        executive: The executive.
        clock: The node's clock.
    """

    def __init__(self, executive: Executive, clock: RosClock) -> None:
        self._executive, self._facts, self._clock = executive, executive.facts, clock
        group = ReentrantCallbackGroup()
        for service_type, name, handle in (
            (Update, "~/update", self._apply_update),
            (Query, "~/query", self._answer_query),
            (CancelIntention, "~/cancel_intention", self._cancel_intention),
        ):
            clock.node.create_service(service_type, name, partial(self._on_request, name, handle), callback_group=group)
        clock.node.create_service(ListIntentions, "~/list_intentions", self._list_intentions, callback_group=group)

    async def _on_request(
        self, name: str, handle: Callable[[Any, Any], Awaitable[None]], request: Any, response: Any
    ) -> Any:
        try:
            await handle(request, response)
        except HabitreeError as error:
            self._clock.node.get_logger().warning(f"{name} refused: {error}")
            return type(response)(success=False, message=str(error))
        response.success = True
        return response

    async def _apply_update(self, request: Any, _: Any) -> None:
        types: dict[str, str] = {}
        for item in request.add:
            if types.setdefault(item.name, item.type) != item.type:
                raise InputError(f"{item.name!r} is added with two types, {types[item.name]} and {item.type}")
        data = {item.atom: _parse_payload(item) for item in request.data}
        with attribute_changes("service ~/update"):
            batch = self._facts.submit_batch(remove=request.remove, add=types, tell=request.tell, data=data)
        completion = Future()

        def resume_callback(_: ThreadFuture[None]) -> None:
            completion.set_result(None)
            self._clock.executor.wake()

        batch.add_done_callback(resume_callback)
        self._clock.wake()
        await completion
        batch.result()

    async def _answer_query(self, request: Any, response: Any) -> None:
        facts, text = self._facts, request.query.strip()
        signature = facts.symbols.signatures.get(parse_atom(text)[0]) if ATOM_SYNTAX.fullmatch(text) else None
        if signature and signature.kind in ("fact", "value"):
            response.matches = [self._create_match(text, binding) for binding in facts.query(text)]
        elif signature and signature.kind == "data":
            payload = facts.get_data(text)
            response.matches = [] if payload is None else [_create_data_match(text, payload)]
        elif text in facts.symbols.parents:
            names = facts.state.objects.list_members(facts.symbols.list_objects(text))
            response.matches = [Match(atom=name, bindings=[name]) for name in names]
        else:
            response.holds = facts.holds(text)
        response.holds |= bool(response.matches)

    def _create_match(self, pattern: str, binding: dict[str, str]) -> Any:
        atom = ground_pattern(parse_atom(pattern), {f"?{name}": value for name, value in binding.items()})
        return Match(atom=format_atom(atom), bindings=list(binding.values()), value=float(self._facts.state[atom]))

    async def _cancel_intention(self, request: Any, _: Any) -> None:
        self._executive.cancel_intention(request.id)
        self._clock.wake()

    def _list_intentions(self, _: Any, response: Any) -> Any:
        response.intentions = [
            Intention(
                id=goal.id,
                name=goal.name,
                priority=float(goal.priority),
                progress=goal.progress.value,
                reason=goal.reason,
            )
            for goal in self._executive.list_intentions()
        ]
        return response


def _parse_payload(data: Any) -> Any:
    """Return the payload of a `Data` message, or None for a deletion. Raise InputError if it is invalid."""
    if not data.type:
        return data.value or None
    try:
        type_name, diagnostics = qualify_type_name(data.type, "msg"), list[Diagnostic]()
        # A caller must not be able to import any other Python package.
        if not has_resource("rosidl_interfaces", package := type_name.partition("/")[0]):
            raise InputError(f"{package} is not an installed interface package")
        fields = parse_yaml(data.value, Location("value"), diagnostics).to_python()
        if diagnostics:
            raise InputError(*diagnostics)
        return create_message(find_type(type_name), {} if fields is None else fields)
    except (EvaluationError, InputError) as error:
        raise InputError(f"{data.atom}: {error}") from None


def _create_data_match(atom: str, payload: Any) -> Any:
    text = payload if isinstance(payload, str) else json.dumps(convert_to_builtin(payload), default=repr)
    data_type = get_type_name(type(payload)) if is_message(payload) else ""
    return Match(atom=format_atom(parse_atom(atom)), data_type=data_type, data=text.encode(errors="replace").decode())
