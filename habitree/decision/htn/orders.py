"""Total orders of a partially ordered method, for the searches that do not interleave tasks."""

from random import Random

from habitree.domains.model.tasks import Method

MAX_ORDERS = 5  # for one method
MAX_ORDERED_SUBTASKS = 150  # in all orders of one method, since each subtask is compiled again
SAMPLES_PER_ORDER = 4


def sample_orders(method: Method) -> list[tuple[int, ...]]:
    """Return a few topological orders of the subtask indices of `method`, other than the written one."""
    if method.ordering is None or not method.subtasks:
        return []
    order_count, rng = min(MAX_ORDERS, MAX_ORDERED_SUBTASKS // len(method.subtasks)), Random(0)
    orders = dict.fromkeys(_sample_order(method, rng) for _ in range(SAMPLES_PER_ORDER * order_count))
    return [order for order in orders if list(order) != sorted(order)][:order_count]


def _sample_order(method: Method, rng: Random) -> tuple[int, ...]:
    remaining = dict(enumerate(method.subtask_predecessors))
    order = []
    while remaining:
        order.append(
            rng.choice([index for index, earlier in remaining.items() if remaining.keys().isdisjoint(earlier)])
        )
        del remaining[order[-1]]
    return tuple(order)
