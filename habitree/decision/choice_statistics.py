"""Choice statistics: how often each human takes each option, and how often each observation occurs."""

from collections import Counter
from collections.abc import Mapping, Sequence

from habitree.domains.learnt import Persistent, Rows, Table, Tables
from habitree.domains.logic.state import State, format_atom, format_calls
from habitree.domains.model.tasks import Choice
from habitree.domains.plans.policy import BranchPoint

DECAY = 0.98  # of the earlier counts at each result, so that about the last 50 results decide
PRIOR_COUNT = 2.0  # the weight of the prior, as a number of results
MAX_CONTEXTS = 10_000  # the least recently updated one is discarded

type _Context = tuple[str, str, str]  # the human or "", the task or action, and the options on offer


class ChoiceStatistics(Persistent):
    """Estimates the probabilities at a branch point from decayed counts, with a Dirichlet prior.

    A context is a human, a call and the options on offer. The prior of a human's choice comes from the methods that
    this human has chosen for the same task with any arguments. A planner in another thread may read the counts.
    """

    storage_kind = "Choices"

    def __init__(self) -> None:
        self._counts: dict[_Context, Mapping[str, float]] = {}

    def record_outcome(self, point: BranchPoint, index: int) -> None:
        """Record that the option at `index` of `point` has occurred."""
        for context, labels in _list_contexts(point):
            counts = {label: count * DECAY for label, count in self._counts.get(context, {}).items()}
            counts[labels[index]] = counts.get(labels[index], 0.0) + 1
            self._counts.pop(context, None)
            self._counts[context] = counts
        while len(self._counts) > MAX_CONTEXTS:
            del self._counts[next(iter(self._counts))]

    def estimate_probabilities(self, point: BranchPoint, state: State | None = None) -> Sequence[float]:
        """Return the probability of each option of `point`. None of them is zero. This is a `ProbabilityModel`."""
        probabilities = point.priors
        for context, labels in _list_contexts(point):
            if counts := self._counts.get(context):
                total, sizes = PRIOR_COUNT + sum(counts.values()), Counter(labels)
                pairs = zip(labels, probabilities, strict=True)
                probabilities = [(counts.get(name, 0) / sizes[name] + PRIOR_COUNT * p) / total for name, p in pairs]
        return probabilities

    def remember(self) -> Tables:
        rows = ((*context, *item) for context, counts in list(self._counts.items()) for item in counts.items())
        return {"choices": Table(("human", "call", "options", "option", "count"), rows)}

    def recall(self, rows: Rows) -> None:
        for human, call, options, label, count in rows["choices"]:
            self._counts[human, call, options] = {**self._counts.get((human, call, options), {}), label: count}


def _list_contexts(point: BranchPoint) -> list[tuple[_Context, list[str]]]:
    """Return the contexts of `point` from general to specific, each with the label of every option in it."""
    call = format_atom(point.call)
    if point.human is None:  # the priors tell apart what earlier observations have ruled out
        labels = list(map(str, point.options))
        options = sorted(f"{label}: {prior:.3g}" for label, prior in zip(labels, point.priors, strict=True))
        return [(("", call, "; ".join(options)), labels)]
    choices = [option for option in point.options if isinstance(option, Choice)]
    methods = [choice.method for choice in choices]
    labels = [f"{choice.method}: {format_calls(choice.subtasks)}" for choice in choices]
    pairs = (point.call[0], methods), (call, labels)
    return [((point.human, name, "; ".join(sorted({*names}))), names) for name, names in pairs]
