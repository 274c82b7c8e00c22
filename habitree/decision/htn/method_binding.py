"""Variable binding for methods with `order_by`, `once` or `chosen_by`."""

from collections.abc import Callable, Iterator
from itertools import islice
from typing import Any

from habitree.common.errors import LimitError
from habitree.decision.htn.codegen import StageBuilder
from habitree.decision.htn.stages import TEST, Stage
from habitree.decision.htn.static_analysis import split_literals
from habitree.decision.search.state_encoding import EncodedStateView, StateEncoding, Tick, build_domain
from habitree.domains.logic.query import MAX_BINDINGS
from habitree.domains.logic.state import Atom
from habitree.domains.model.tasks import Method, Task


def create_binding_stage(encoding: StateEncoding, task: Task, method: Method) -> Stage:
    """Return a stage that binds all variables of `method` from its condition alone.

    For a task with `chosen_by`, the human takes the first applicable method and its first binding.
    """
    iterate_bindings = _compile_bindings(encoding, task, method)
    earlier_count = task.methods.index(method) if task.chooser else 0
    earlier_methods = [_compile_bindings(encoding, task, earlier) for earlier in task.methods[:earlier_count]]
    limit = 1 if method.once or task.chooser else None

    def run(state: int, env: Atom, tick: Tick) -> Iterator[Any]:
        if any(next(earlier(state, env, tick), None) for earlier in earlier_methods):
            return iter(())
        return islice(iterate_bindings(state, env, tick), limit)

    return Stage(TEST, run, is_branching=True, is_exclusive=bool(method.subtasks))


def _compile_bindings(encoding: StateEncoding, task: Task, method: Method) -> Callable[..., Iterator[Any]]:
    variables = {**task.params, **method.query.variables}
    domains = {name: build_domain(objects) for name, objects in variables.items()}
    builder = StageBuilder(encoding, domains, list(task.params))
    literals, others = split_literals(method.query.condition)
    builder.add_loop("(0,)")  # makes the result an iterator even if there is no variable to bind
    builder.add_join(list(method.query.variables), [*literals, *((other, {}) for other in others)], in_order=True)
    run = builder.compile_function(f"(None, {builder.format_terms(variables)}, s)")

    def run_sorted(state: int, env: Atom, tick: Tick) -> Iterator[Any]:
        def compute_rank(result: Any) -> float:
            binding = dict(zip(variables, result[1], strict=True))
            return method.compute_rank(EncodedStateView(encoding, state, tick), binding)

        bindings = list(islice(run(state, env, tick), MAX_BINDINGS + 1))
        if len(bindings) > MAX_BINDINGS:
            raise LimitError(f"within the limit of {MAX_BINDINGS:,} bindings for the `order_by` of {method.name}")
        return iter(sorted(bindings, key=compute_rank))

    return run_sorted if method.order_by else run
