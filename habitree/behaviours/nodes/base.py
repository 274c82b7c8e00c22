"""The base class of the executive's leaves, and short names for the py_trees statuses."""

from collections.abc import Iterator

from py_trees.behaviour import Behaviour
from py_trees.common import Status

from habitree.behaviours.runtime.context import Context
from habitree.behaviours.runtime.reservation import Reservation

RUNNING, SUCCESS, FAILURE, INVALID = Status.RUNNING, Status.SUCCESS, Status.FAILURE, Status.INVALID


def find_reservation(node: Behaviour) -> Reservation:
    """Return the reservation of the intention above `node`."""
    while not isinstance(reservation := getattr(node, "reservation", None), Reservation):
        assert node.parent is not None
        node = node.parent
    return reservation


class Leaf(Behaviour):
    """A leaf behaviour with access to the executive's context.

    It has py_trees' lifecycle without the debug messages. py_trees formats those even when they are not shown, which
    costs more than the work of most leaves.
    """

    def __init__(self, name: str, context: Context) -> None:
        super().__init__(name)
        self.context = context

    def tick(self) -> Iterator[Behaviour]:
        if self.status is not RUNNING:
            self.initialise()
        self.status = self.update()
        if self.status is not RUNNING:
            self.terminate(self.status)
        yield self

    def stop(self, new_status: Status) -> None:
        self.terminate(new_status)
        self.status = new_status
