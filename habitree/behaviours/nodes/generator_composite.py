"""A composite node whose children are created one at a time by a generator."""

from collections.abc import Callable, Generator, Iterator
from enum import Enum
from typing import Any

from py_trees.behaviour import Behaviour
from py_trees.common import Status
from py_trees.composites import Composite

from habitree.behaviours.nodes.base import FAILURE, RUNNING, SUCCESS
from habitree.behaviours.nodes.subtrees import get_failure_reason, has_unsensed_result, is_completing
from habitree.behaviours.runtime.context import Context
from habitree.common.errors import FailureError, LimitError


class Signal(Enum):
    """A request that a generator yields instead of a node."""

    AWAIT_FACTS = "await facts"  # the work so far is done, and the generator resumes after the next fact update


NodeGenerator = Generator[Behaviour | Signal | None, None, None]

MAX_CHILDREN_PER_TICK = 100


class GeneratorComposite(Composite):
    """Runs each behaviour that a generator yields. None or a Signal makes it wait for one tick.

    A child's failure is raised in the generator as a FailureError. The node fails if the generator raises one.

    Args:
        name: The node's name.
        context: The executive's services.
        create_generator: Called each time that the node starts.
        is_infinite: Whether the generator is an infinite loop, which the end of a mission does not wait for.
        frame: The variables from which a new generator would continue, or None if it could not. They are cleared at
            each start.
    """

    def __init__(
        self,
        name: str,
        context: Context,
        create_generator: Callable[[], NodeGenerator],
        is_infinite: bool = False,
        frame: dict[str, Any] | None = None,
    ) -> None:
        super().__init__(name)
        self.is_infinite = is_infinite
        self.frame = frame
        self.has_exceeded_limit = False  # whether its last failure was a LimitError
        self._context = context
        self._create_generator = create_generator
        self._generator: NodeGenerator | None = None
        self._is_awaiting_facts = False

    def initialise(self) -> None:
        self.remove_all_children()
        self._generator, self.status, self.feedback_message = None, RUNNING, ""
        self._is_awaiting_facts = False
        if self.frame:
            self.frame.clear()

    def restore_frame(self, frame: dict[str, Any], has_child: bool) -> Behaviour | None:
        """Continue from a stored `frame`. If it `has_child`, run the generator up to that child, and return it."""
        if self.frame is not None:
            self.initialise()
            self.frame.update(frame)
            if has_child:
                self._generator = self._create_generator()
                self._resume_generator(None)
        return self.current_child

    def is_completing(self, is_step_completing: Callable[[Any], bool]) -> bool:
        """Return whether the current child is completing, or the generator only awaits a fact update."""
        child = self.current_child
        return is_completing(child, is_step_completing) if child else self._is_awaiting_facts

    def tick(self) -> Iterator[Behaviour]:
        if self.status is not RUNNING:
            self.initialise()
        if self._generator is None:
            if self._context.supervisor.is_draining:
                yield self
                return
            self._generator = self._create_generator()
        for _ in range(MAX_CHILDREN_PER_TICK):
            failure = None
            if child := self.current_child:
                yield from child.tick()
                if child.status is RUNNING:
                    break
                failure = None if child.status is SUCCESS else FailureError(get_failure_reason(child))
            if not self._resume_generator(failure):
                break
        else:
            self._context.request_poll()
        yield self

    def terminate(self, new_status: Status) -> None:
        generator, self._generator = self._generator, None
        if generator:
            generator.close()

    def _resume_generator(self, failure: FailureError | None) -> bool:
        """Resume the generator, raising `failure` in it if given. Return whether it yielded a child to tick."""
        assert self._generator is not None
        self.current_child, self._is_awaiting_facts = None, False
        self._context.journal_hooks.record_progress(self)
        try:
            child = self._generator.throw(failure) if failure else next(self._generator)
        except StopIteration:
            self.stop(SUCCESS)
        except (FailureError, LimitError) as error:
            self.feedback_message = str(error) or f"{self.name} failed"
            self.has_exceeded_limit = isinstance(error, LimitError)
            self.stop(FAILURE)
        else:
            if isinstance(child, Signal):
                self._is_awaiting_facts, child = True, None
                self._context.request_tick()
            if child is not None and child.parent is not self:
                self.remove_all_children()
                self.add_child(child)
            self.current_child = child
        return self.current_child is not None


def await_reported_facts(node: Behaviour, context: Context) -> NodeGenerator:
    """Wait for the facts that a skill below `node` has reported in this tick, if one has ended."""
    if has_unsensed_result(node, context):
        yield Signal.AWAIT_FACTS
