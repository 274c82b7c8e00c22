"""Offline training on a set of problems of one domain."""

from collections.abc import Iterator, Sequence
from contextlib import suppress

from habitree.common.errors import LimitError, NoPlanError
from habitree.decision.goal_rules.examples import Example, Outcome
from habitree.decision.goal_rules.learner import RuleLearner, Search
from habitree.decision.search.search_limits import SearchLimits
from habitree.domains.logic.state import Call
from habitree.domains.model.problem import Problem

SEARCH_NODES = 100_000  # for one problem
REPAIR_NODES = 15_000  # for the refinement after one failure
POLISH_NODES = 60_000  # for the refinement after a pass
MAX_FRUITLESS_REPAIRS = 8  # in a row, after which the remaining failures are not examined
MAX_PASSES = 2
SAMPLE_COUNT = 12  # of the solved problems, which become examples


def train_rules(
    learner: RuleLearner, problems: Sequence[Problem], search: Search, limits: SearchLimits
) -> Iterator[tuple[int, Outcome]]:
    """Train `learner` on `problems`, smallest first. Yield the index of each, and the outcome of the rules on it.

    Only a sample of the problems, and those that the rules fail on, are given to `search`. If the rules change at the
    end of the first pass, a second pass yields every problem again.

    Raises:
        LimitError: The timeout of `limits` has expired. The learner keeps what it has learnt.
    """
    examples = [Example(problem, problem.initially) for problem in problems]
    indices = sorted(range(len(problems)), key=lambda index: len(problems[index].initially))
    samples, examined, fruitless_count = set(indices[:: max(1, len(indices) // SAMPLE_COUNT)]), set[int](), 0
    for _ in range(MAX_PASSES):
        examined_count = len(examined)
        for rank, index in enumerate(indices):
            example = examples[index]
            if learner.can_solve(example, limits):
                if index in samples and index not in examined:
                    calls = _search_example(example, search, limits) if rank < len(indices) / 2 else None
                    learner.add_example(example, calls, has_failed=False)
                    examined.add(index)
            elif fruitless_count < MAX_FRUITLESS_REPAIRS and index not in examined:
                learner.add_example(example, _search_example(example, search, limits), has_failed=True)
                examined.add(index)
                with limits.limit_nodes(REPAIR_NODES):
                    learner.refine_rules(limits, until_solved=example)
                fruitless_count = 0 if learner.can_solve(example, limits) else fruitless_count + 1
            yield index, example.evaluate_rules(learner.rules, limits)
        if len(examined) == examined_count:
            return
        with limits.limit_nodes(POLISH_NODES):
            learner.refine_rules(limits)


def _search_example(example: Example, search: Search, limits: SearchLimits) -> list[Call] | None:
    with suppress(LimitError, NoPlanError), limits.limit_nodes(SEARCH_NODES):
        return search(example.problem, example.start, limits)
    return None
