"""What rules need to know of a domain. It is computed lazily, and depends on no state."""

from collections.abc import Iterator, Sequence
from functools import cache, cached_property
from itertools import count, islice
from typing import NamedTuple

from habitree.common.errors import LimitError
from habitree.decision.habits.matcher import Matcher, Poll, compile_matcher
from habitree.decision.habits.task_rule import Blockers, MethodText, TaskRule
from habitree.decision.htn.static_analysis import EQUALITY, Literal, split_literals
from habitree.domains.digest import compute_digest
from habitree.domains.logic.expressions import ALWAYS, Expression, Fact, Not, Or, build_conjunction
from habitree.domains.logic.query import Query
from habitree.domains.logic.state import Atom, AtomPattern, Binding, State, ground_pattern
from habitree.domains.model.problem import Problem
from habitree.domains.model.tasks import ROOT_TASK, Method

MAX_RIVAL_BINDINGS = 16  # bindings of an unchosen method whose blockers are evaluated
MAX_RIVAL_CANDIDATES = 20_000


class _Condition(NamedTuple):
    """A conjunct below a method, and for each of its variables the method's variable or an object."""

    text: str
    expression: Expression
    terms: Binding

    def evaluate(self, state: State, binding: Binding) -> bool:
        return bool(
            self.expression.evaluate(state, {name: binding.get(term, term) for name, term in self.terms.items()})
        )


class RuleDomain:
    """Caches the queries of rules, and the static properties of tasks and methods.

    Attributes:
        problem: The domain. Its mission, goal and cost estimates are not read.
        methods: The methods, by the names of their task and of themselves.
        method_ranks: Likewise, their index in the planner's order of preference.
        is_hddl: Whether all methods have HDDL's semantics, under which their order means nothing.
        has_costs: Whether the domain ranks plans.
        is_ordered: Whether the order of methods and objects selects the plan, and not its cost.
    """

    def __init__(self, problem: Problem) -> None:
        self.problem = problem
        self.methods = {(task.name, each.name): each for task in problem.tasks.values() for each in task.methods}
        penalties = problem.social.last_resort
        ranked = sorted(self.methods, key=lambda key: penalties.get(key, 0.0))
        self.method_ranks = {key: rank for rank, key in enumerate(ranked)}
        self.is_hddl = all(method.has_hddl_semantics for method in self.methods.values())
        self.has_costs = problem.has_costs
        self.is_ordered = not (self.is_hddl or self.has_costs)
        self._get_query = cache(self._build_query)
        self._get_matcher = cache(self._compile_matcher)
        self.list_literals = cache(self._list_literals)
        self.find_recursion = cache(self._find_recursion)
        self.split_subtasks = cache(self._split_subtasks)
        self.describe_method = cache(self._describe_method)
        self.find_exit_terms = cache(self._find_exit_terms)
        self._find_reachable = cache(self._compute_reachable)
        self._list_conditions = cache(self._collect_conditions)

    @cached_property
    def digest(self) -> str:
        """A digest of the parts of the domain that decide which plan is best."""
        tasks = {name: task for name, task in self.problem.tasks.items() if name != ROOT_TASK}
        return compute_digest(self.problem.actions, tasks, self.problem.social)

    def is_valid_rule(self, rule: TaskRule) -> bool:
        """Return whether `rule` names only what the domain declares."""
        method = self.methods.get((rule.task, rule.method))
        if method is None or sorted(rule.order) != list(range(len(method.subtasks))):
            return False
        variables, facts = {*self.problem.tasks[rule.task].params, *method.query.variables}, self.problem.facts
        is_ordered = method.ordering is not None or list(rule.order) == sorted(rule.order)
        return is_ordered and all(
            name in facts and len(facts[name]) == len(terms) and all(t in variables or t[:1] != "?" for t in terms)
            for name, *terms in (*(pattern for _, pattern in rule.guard), *(rule.move or ()))
        )

    def match_rule(self, rule: TaskRule, state: State, arguments: Binding, poll: Poll) -> Iterator[Binding]:
        """Yield the bindings of `rule` that extend `arguments`, in the order in which the planner tries them."""
        method = self.methods[rule.task, rule.method]
        if self.has_fixed_order(rule):
            bindings = method.find_bindings(state, arguments, poll)
            is_single = method.once or self.problem.tasks[rule.task].chooser
            return (each for each in islice(bindings, 1 if is_single else None) if self.is_match(rule, state, each))
        return self._get_matcher(rule.task, rule.method, rule.guard)(state, arguments, poll)

    def is_match(self, rule: TaskRule, state: State, binding: Binding) -> bool:
        """Return whether the method's condition and the guard of `rule` hold under the complete `binding`."""
        return bool(self._get_query(rule.task, rule.method, rule.guard).condition.evaluate(state, binding))

    def has_fixed_order(self, rule: TaskRule) -> bool:
        """Return whether the domain, or a human, prescribes the order of the bindings of `rule`."""
        method = self.methods[rule.task, rule.method]
        return bool(method.once or method.order_by or self.problem.tasks[rule.task].chooser)

    def sort_rules(self, rules: Sequence[TaskRule], is_ordered: bool) -> list[TaskRule]:
        """Sort the `rules` of one task by the order of their methods if `is_ordered`, or else by which has won."""

        def compute_rank(rule: TaskRule) -> tuple[int, bool, int]:
            rank = self.method_ranks[rule.task, rule.method]
            if is_ordered or self.problem.tasks[rule.task].chooser:
                return 0, False, rank
            defeats = sum(rule.method in other.outranked and other.method not in rule.outranked for other in rules)
            return defeats, bool(self.find_recursion(rule.task, rule.method)), rank

        return sorted(rules, key=compute_rank)

    def list_rivals(self, task: str, method: str, is_ordered: bool) -> list[Method]:
        """Return the methods of `task` that could be preferred to `method`: if `is_ordered`, the earlier ones."""
        methods, ranks = self.problem.tasks[task].methods, self.method_ranks
        if self.problem.tasks[task].chooser:
            return list(methods[: [each.name for each in methods].index(method)])
        if is_ordered:
            return [each for each in methods if ranks[task, each.name] < ranks[task, method]]
        return [each for each in methods if each.name != method]

    def find_blockers(self, task: str, method: Method, state: State, arguments: Binding) -> Iterator[Blockers]:
        """For each of the first bindings under which `method` applies, yield the false conditions below it."""
        conditions = () if self.is_hddl else self._list_conditions(task, method.name)
        counter = count()

        def count_candidate() -> None:
            if next(counter) > MAX_RIVAL_CANDIDATES:
                raise LimitError(f"{method.name} has more than {MAX_RIVAL_CANDIDATES:,} candidate bindings")

        bindings = self._get_matcher(task, method.name, frozenset())(state, arguments, count_candidate)
        try:
            for binding in islice(bindings, MAX_RIVAL_BINDINGS if conditions else 1):
                yield frozenset(each.text for each in conditions if not each.evaluate(state, binding))
        except LimitError:
            yield frozenset()  # the method may apply

    def create_provisional_rules(self, task: str, learnt: Sequence[TaskRule]) -> Iterator[TaskRule]:
        """Yield a rule without a guard for each method of `task` that must be tried although it has no `learnt` rule.

        These are the methods of the root task and, in YAML, the non-recursive ones that may be cheaper, or that come
        first and were outranked with no condition to explain it.
        """
        for method in self.problem.tasks[task].methods:
            name, rank = method.name, self.method_ranks[task, method.name]
            is_contender = any(
                self.has_costs
                or (frozenset() in rule.outranked.get(name, ()) and rank < self.method_ranks[task, rule.method])
                for rule in learnt
            )
            is_excluded = self.is_hddl or any(rule.method == name for rule in learnt)
            if task == ROOT_TASK or (is_contender and not is_excluded and not self.find_recursion(task, name)):
                order = tuple(range(len(method.subtasks)))
                yield TaskRule(task, name, order, frozenset(), MethodText((), (), (), ()), number=0)

    def _build_query(self, task: str, method: str, guard: frozenset[Literal]) -> Query:
        base = self.methods[task, method].query
        facts = [(holds, Fact(AtomPattern(pattern))) for holds, pattern in sorted(guard)]
        conjuncts = [*(fact if holds else Not((fact,)) for holds, fact in facts), base.condition]
        return Query(base.variables, build_conjunction(conjuncts)) if facts else base

    def _compile_matcher(self, task: str, method: str, guard: frozenset[Literal]) -> Matcher:
        is_sorted = not self.methods[task, method].has_hddl_semantics
        return compile_matcher(self._get_query(task, method, guard), self.problem.tasks[task].params, is_sorted)

    def _list_literals(self, name: str, method: str | None) -> list[Literal]:
        """Return the required facts, true or false, of the action `name`, or of the task `name` by `method`."""
        condition = self.problem.actions[name].when if method is None else self.methods[name, method].query.condition
        literals = split_literals(condition)[0]
        return [each for each in literals if each.pattern[0] != EQUALITY and each.pattern[0] in self.problem.facts]

    def _find_recursion(self, task: str, method: str) -> frozenset[int]:
        """Return the indices of the subtasks of `method` from which `task` can be called again."""
        calls = enumerate(self.methods[task, method].subtasks)
        return frozenset(index for index, call in calls if task in self._find_reachable(call[0]))

    def _split_subtasks(self, task: str, method: str) -> tuple[list[Atom], bool]:
        """Return the actions of `method` that need no simulation, and whether those before its recursion need one.

        They do unless they are one action whose precondition is only literals, which a guard holds.
        """
        subtasks, actions = self.methods[task, method].subtasks, self.problem.actions
        end = min(self.find_recursion(task, method), default=len(subtasks))
        action = actions.get(subtasks[0][0]) if end == 1 else None
        is_covered = not end or (action is not None and _has_only_literals(action.when))
        must_simulate = not is_covered or bool(self.problem.social.states)
        return [call for call in subtasks[end if must_simulate else 0 :] if call[0] in actions], must_simulate

    def _compute_reachable(self, name: str) -> set[str]:
        pending, reached = [name], {name}
        for task in filter(None, map(self.problem.tasks.get, pending)):
            new = {call[0] for method in task.methods for call in method.subtasks} - reached
            reached |= new
            pending += new
        return reached

    def _find_exit_terms(self, task: str) -> set[str]:
        """Return the fact names and the variables on which the non-recursive methods of `task` depend."""
        terms: set[str] = set()
        for method in self.problem.tasks[task].methods:
            if not self.find_recursion(task, method.name):
                actions = filter(None, (self.problem.actions.get(call[0]) for call in method.subtasks))
                terms.update(*method.subtasks, method.query.condition.get_free_variables())
                for condition in (method.query.condition, *(action.when for action in actions)):
                    terms.update(pattern[0] for pattern in condition.list_patterns())
        return terms

    def _describe_method(self, task: str, name: str) -> MethodText:
        method = self.methods[task, name]
        conjuncts = [part for part in method.query.condition.get_conjuncts() if part != ALWAYS]
        texts = (f"({part.format_text({})})" if isinstance(part, Or) else part.format_text({}) for part in conjuncts)
        parameters = tuple(self.problem.tasks[task].params)
        return MethodText(parameters, tuple(method.query.variables), tuple(texts), method.subtasks)

    def _collect_conditions(self, task: str, name: str) -> Sequence[_Condition]:
        """Return the conjuncts below a method, outside its recursion, that its own variables make ground."""
        pending: list[Atom] = list(self.methods[task, name].subtasks)  # "" stands for a variable that is chosen below
        conditions: dict[str, _Condition] = {}
        for call in filter(lambda call: call[0] != task, pending):
            schema = self.problem.actions.get(call[0]) or self.problem.tasks[call[0]]
            terms = {parameter: term for parameter, term in zip(schema.params, call[1:], strict=True) if term}
            methods = self.problem.tasks[call[0]].methods if call[0] in self.problem.tasks else ()
            expressions = [method.query.condition for method in methods] or [getattr(schema, "when", ALWAYS)]
            for conjunct in (part for expression in expressions for part in expression.get_conjuncts()):
                if conjunct != ALWAYS and conjunct.get_free_variables() <= terms.keys():
                    conditions.setdefault(text := conjunct.format_text(terms), _Condition(text, conjunct, terms))
            for method in methods:
                renaming = dict.fromkeys([*schema.params, *method.query.variables], "") | terms
                calls = dict.fromkeys(ground_pattern(subtask, renaming) for subtask in method.subtasks)
                pending += [each for each in calls if each not in pending]
        return list(conditions.values())


def _has_only_literals(condition: Expression) -> bool:
    literals, others = split_literals(condition)
    return all(part == ALWAYS for part in others) and all(pattern[0] != EQUALITY for _, pattern in literals)
