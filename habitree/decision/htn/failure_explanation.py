"""Explains why no plan exists: the failing task, its methods, and the condition that blocks each."""

from collections.abc import Callable, Container, Hashable, Iterator, Sequence
from contextlib import suppress
from itertools import islice

from habitree.common.errors import LimitError
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.state import (
    Binding,
    Call,
    State,
    format_atom,
    format_calls,
    ground_call,
)
from habitree.domains.model.problem import Problem, StateAfterAction
from habitree.domains.model.tasks import Method
from habitree.domains.plans.plan import Branch

MAX_DEPTH = 6
MAX_LINES = 40
MAX_NODES = 200_000

Solve = Callable[[Call, State], Sequence[Branch] | None]
Blocker = str | tuple[Call, State]
"""A failure message, or the failing task with the state in which it is reached."""


class FailureExplainer:
    """Simulates each method with its first binding, up to the first failure.

    Args:
        problem: The domain and the mission.
        avoid: The calls that a plan must not contain.
        solve: Plans a single call from a state.
        limits: The search limits.
    """

    def __init__(self, problem: Problem, avoid: Container[Hashable], solve: Solve, limits: SearchLimits) -> None:
        self._problem = problem
        self._avoid = avoid
        self._solve = solve
        self._limits = limits
        self._visited: set[tuple[Call, int]] = set()

    def format_message(self, start: State) -> str:
        """Return the error message for a mission that has no plan from `start`."""
        lines: list[str] = []
        with suppress(LimitError), self._limits.limit_nodes(MAX_NODES):  # the explanation is optional
            blocker = self._find_blocker(self._problem.mission, start)
            lines.extend(islice(self._generate_lines("", blocker, 0), MAX_LINES))
        if len(lines) == MAX_LINES:
            lines[-1] = "  ..."
        explanation = "\n".join(lines) or "every decomposition fails"
        return f"no plan for {format_calls(self._problem.mission)}: {explanation}"

    def _generate_lines(self, label: str, blocker: Blocker, depth: int) -> Iterator[str]:
        label = "  " * depth + label
        if isinstance(blocker, str):
            yield label + blocker
            return
        call, state = blocker
        if (call, state.fingerprint) in self._visited:
            yield f"{label}{format_atom(call)} recurses in the same state"
            return
        call, state, recursion_depth = self._follow_recursion(call, state)
        suffix = f", at recursion depth {recursion_depth}" if recursion_depth > 1 else ""
        yield f"{label}no method of {format_atom(call)} works{suffix}"
        task = self._problem.tasks[call[0]]
        arguments, is_chosen = dict(zip(task.params, call[1:], strict=True)), False
        for method in task.methods if depth < MAX_DEPTH else ():
            binding = self._find_first_binding(method, state, arguments)
            if binding is None:
                reason: Blocker = method.query.explain_failure(state, arguments)
            elif is_chosen:
                reason = f"{task.get_chooser(call)} would not choose it"
            else:
                reason = self._find_blocker([ground_call(pattern, binding) for pattern in method.subtasks], state)
                is_chosen = task.chooser is not None
            objects = [f"{name[1:]} = {binding[name]}" for name in method.query.variables] if binding else []
            heading = f"{method.name} (first with {', '.join(objects)}): " if objects else f"{method.name}: "
            yield from self._generate_lines(heading, reason, depth + 1)
        self._visited.discard((call, state.fingerprint))

    def _follow_recursion(self, call: Call, state: State) -> tuple[Call, State, int]:
        """Follow tail recursion while the first applicable method reaches the same task in a new state."""
        task, recursion_depth = self._problem.tasks[call[0]], 1
        while True:
            self._visited.add((call, state.fingerprint))
            arguments = dict(zip(task.params, call[1:], strict=True))
            bindings = ((method, self._find_first_binding(method, state, arguments)) for method in task.methods)
            applicable = ((method, binding) for method, binding in bindings if binding is not None)
            calls = [ground_call(p, binding) for method, binding in islice(applicable, 1) for p in method.subtasks]
            blocker = self._find_blocker(calls, state) if calls and calls[-1][0] == call[0] else ""
            if isinstance(blocker, str) or blocker[0][0] != call[0] or blocker[1].fingerprint == state.fingerprint:
                return call, state, recursion_depth
            if (blocker[0], blocker[1].fingerprint) in self._visited:
                return call, state, recursion_depth
            (call, state), recursion_depth = blocker, recursion_depth + 1

    def _find_first_binding(self, method: Method, state: State, arguments: Binding) -> Binding | None:
        return next(method.find_bindings(state, arguments, self._limits.tick), None)

    def _find_blocker(self, calls: Sequence[Call], start: State) -> Blocker:
        state, last_call = start.copy(), Call(("",))
        for count, call in enumerate(calls, 1):
            self._limits.tick()
            actions = [call]
            if call[0] in self._problem.tasks:
                branches = self._solve(call, state) if count < len(calls) else None
                if branches is None:
                    return call, state
                actions = [branch.call for branch in branches if branch.step is not None]
            for last_call in actions:
                step = self._problem.create_step(last_call)
                if last_call in self._avoid:
                    return f"{step} keeps failing"
                if (prediction := step.predict_result(state)) is None:
                    return f"{step} is not applicable: {step.explain_failure(state)}"
                state.apply_changes(prediction.changes)
        done, end = self._problem.done, StateAfterAction(state, last_call)
        if done is None or done.evaluate(end, {}):
            return "an argument has the wrong type"
        return f"the final state does not satisfy `done`: {done.explain_failure(end, {})}"
