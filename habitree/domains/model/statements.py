"""The syntax tree of a procedure body: one immutable class per statement.

To add a statement, define its class here, list it in `procedure_schema`, and give it a case in `build_node`.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import ClassVar

from habitree.domains.logic.effects import Effect
from habitree.domains.logic.expressions import ALWAYS, Expression
from habitree.domains.logic.state import Atom, Binding, format_atom, ground_pattern


@dataclass(frozen=True)
class Statement:
    """Base class of the statements.

    Attributes:
        keyword: The YAML key of the statement.
        body: The members of a block, or each list of statements, such as `do`, as a single statement.
    """

    keyword: ClassVar[str]
    body: tuple["Statement", ...] = field(default=(), kw_only=True)

    def walk_statements(self) -> Iterator["Statement"]:
        """Yield this statement and all nested ones, in pre-order."""
        yield self
        for statement in self.body:
            yield from statement.walk_statements()

    def contains_statement(self, *classes: type["Statement"]) -> bool:
        """Return whether this statement or a nested one is an instance of one of `classes`."""
        return any(isinstance(statement, classes) for statement in self.walk_statements())

    def format_label(self, binding: Binding) -> str:
        """Return the name of the statement's node, with variables replaced according to `binding`."""
        return self.keyword


@dataclass(frozen=True)
class CallStatement(Statement):
    """Base class of the calls. `call` is the name and the arguments, which may be variables."""

    call: Atom

    def format_label(self, binding: Binding) -> str:
        return format_atom(ground_pattern(self.call, binding))


@dataclass(frozen=True)
class ConditionStatement(Statement):
    """Base class of the statements whose value is a condition."""

    condition: Expression

    def format_label(self, binding: Binding) -> str:
        return self.keyword if self.condition is ALWAYS else f"{self.keyword} {self.condition.format_text(binding)}"


@dataclass(frozen=True)
class NumericStatement(Statement):
    """Base class of the statements whose value is a count, or a duration in seconds."""

    amount: Expression

    def format_label(self, binding: Binding) -> str:
        return f"{self.keyword} {self.amount.format_text(binding)}"


@dataclass(frozen=True)
class NamedStatement(Statement):
    """Base class of the statements whose label is the constant `name`."""

    name: str

    def format_label(self, binding: Binding) -> str:
        return self.name


class ActionCall(CallStatement):
    """Executes one action of the domain."""


class TaskCall(CallStatement):
    """Plans an HTN task and executes the plan."""


class ProcedureCall(CallStatement):
    """Runs another procedure."""


@dataclass(frozen=True)
class SkillCall(NamedStatement):
    """Runs a skill for which the domain has no action."""

    arguments: tuple[Expression, ...]


@dataclass(frozen=True)
class BehaviourCall(NamedStatement):
    """Runs a user's py_trees subtree. `source` is the subtree, its factory, or a `module:name` reference to either."""

    source: object
    arguments: tuple[Expression, ...] = ()


@dataclass(frozen=True)
class PythonBody(NamedStatement):
    """Runs the Python function that `reference` names, as the body of the procedure `name`."""

    reference: str


@dataclass(frozen=True)
class Assert(NamedStatement):
    """Applies `effects` to the facts. `retract` is an Assert with negated effects."""

    effects: tuple[Effect, ...]


@dataclass(frozen=True)
class Fail(Statement):
    """Fails with `reason`."""

    keyword = "fail"
    reason: str


@dataclass(frozen=True)
class Post(Statement):
    """Posts `goal`, a call or an Achieve, as an intention of its own. It does not wait for the result."""

    keyword = "post"
    goal: Statement
    priority: Expression
    deadline: Expression | None

    def format_label(self, binding: Binding) -> str:
        return f"{self.keyword} {self.goal.format_label(binding)}"


class Achieve(ConditionStatement):
    """Tries the procedures that achieve the condition until it holds."""

    keyword = "achieve"


class Test(ConditionStatement):
    """Runs the procedures that test the condition, then fails unless it holds."""

    keyword = "test"


class Wait(ConditionStatement):
    """Blocks until the condition holds."""

    keyword = "wait"


class Preserve(ConditionStatement):
    """Fails its body when the condition becomes false."""

    keyword = "preserve"


class Maintain(ConditionStatement):
    """Suspends its body when the condition becomes false, achieves the condition, and resumes the body."""

    keyword = "maintain"


class While(ConditionStatement):
    """Repeats its body while the condition holds."""

    keyword = "while"


class If(ConditionStatement):
    """Runs its first member if the condition holds at its start, and otherwise its second, if it has one."""

    keyword = "if"


class Every(NumericStatement):
    """Starts its body at intervals of `amount` seconds, until the body fails or is stopped."""

    keyword = "every"


class Sleep(NumericStatement):
    """Blocks for `amount` seconds."""

    keyword = "sleep"


class Loop(NumericStatement):
    """Repeats its body `amount` times."""

    keyword = "loop"


class InfiniteLoop(Statement):
    """Repeats its body until it fails or is stopped: `loop: forever`."""

    keyword = "loop"


class Retry(NumericStatement):
    """Runs its body again after a failure, at most `amount` times."""

    keyword = "retry"


class Timeout(NumericStatement):
    """Fails its body after `amount` seconds."""

    keyword = "timeout"


class Sequence(Statement):
    """Runs its members in order, until one fails."""

    keyword = "sequence"


class Parallel(Statement):
    """Runs its members concurrently, until all succeed or one fails."""

    keyword = "parallel"


class Race(Statement):
    """Runs its members concurrently. The first that ends decides the result, and the others are cancelled."""

    keyword = "race"


class Finally(Statement):
    """Runs its first member and then, however that has ended, its second."""

    keyword = "finally"


class Choice(Statement):
    """Runs its members in order, until one succeeds."""

    keyword = "choice"
