"""A binary min-heap in a matrix of floats. Row 0 holds the size, and each other row a key and a value."""

from habitree.decision.goal_search.compilation import inner_kernel
from habitree.decision.mdp.kernels import Array


@inner_kernel
def push_entry(heap: Array, key: float, value: float) -> None:
    """Add an entry to `heap`, which must have a free row. Entries are ordered by `key`, then by `value`."""
    index = int(heap[0, 0]) + 1
    heap[0, 0] = index
    while index > 1 and (key < heap[index >> 1, 0] or (key == heap[index >> 1, 0] and value < heap[index >> 1, 1])):
        heap[index, 0], heap[index, 1] = heap[index >> 1, 0], heap[index >> 1, 1]
        index >>= 1
    heap[index, 0], heap[index, 1] = key, value


@inner_kernel
def pop_entry(heap: Array) -> tuple[float, float]:
    """Remove the least entry of `heap`, which must not be empty, and return its key and value."""
    size, least = int(heap[0, 0]), (heap[1, 0], heap[1, 1])
    heap[0, 0] = size - 1
    key, value, index = heap[size, 0], heap[size, 1], 1
    while 2 * index < size:
        child = 2 * index
        left, right = heap[child, 0], heap[child + 1, 0]
        if child + 1 < size and (right < left or (right == left and heap[child + 1, 1] < heap[child, 1])):
            child += 1
        if key < heap[child, 0] or (key == heap[child, 0] and value <= heap[child, 1]):
            break
        heap[index, 0], heap[index, 1] = heap[child, 0], heap[child, 1]
        index = child
    heap[index, 0], heap[index, 1] = key, value
    return least
