"""Action statistics: the recent failure rate and duration of each call, and the cost estimates derived from them."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from statistics import fmean, median_low

from habitree.domains.digest import compute_digest
from habitree.domains.learnt import Persistent, Rows, Table, Tables
from habitree.domains.logic.objects import DECLARED_OBJECTS, get_open_types
from habitree.domains.logic.state import Atom, Call
from habitree.domains.model.actions import Step
from habitree.domains.model.cost_estimates import DECLARED_ESTIMATE, CostEstimate, CostEstimates, get_group_key
from habitree.domains.model.problem import Problem

WINDOW = 30  # attempts stored for each call
MIN_RUN_LENGTH = 3  # the shortest run of equal results that can be significant
MAX_RETRIES = 15
MIN_BASELINE_RATE, MAX_BASELINE_RATE = 0.1, 0.3  # bounds on the baseline failure rate
FAILURE_P_VALUE, CHANGE_P_VALUE = 5e-3, 1e-4  # p-value thresholds for an excess of failures, and for a change point
HYSTERESIS = 1.25  # a cost estimate is kept until the new one differs by this factor
INITIAL_BACKOFF, MAX_BACKOFF = 8, 128  # missions for which a costly call stays unused before it is tried again
RUN_TIME_OBJECT = "?"  # replaces each run-time object in the key of a history


@dataclass(slots=True)
class _History:
    """The latest attempts of one call: their results, and their durations as ratios to the declared duration."""

    step: Step
    results: list[bool] = field(default_factory=list)
    times: list[float] = field(default_factory=list)
    estimate: CostEstimate = DECLARED_ESTIMATE
    idle_count: int = 0  # missions since the last attempt
    backoff: int = INITIAL_BACKOFF
    is_on_trial: bool = False

    def add_attempt(self, succeeded: bool, time: float) -> None:
        """Add an attempt. If the latest run is unlikely under the earlier attempts, discard those."""
        results, times = [*self.results[1 - WINDOW :], succeeded], [*self.times[1 - WINDOW :], time]
        run_length = results[::-1].index(not succeeded) if (not succeeded) in results else len(results)
        probability = (results[:-run_length].count(succeeded) + 0.5) / (len(results) - run_length + 1)
        if run_length >= MIN_RUN_LENGTH and probability**run_length < CHANGE_P_VALUE and run_length < len(results):
            results, times = results[-run_length:], times[-run_length:]
        elif succeeded and run_length >= MIN_RUN_LENGTH and len(times) >= 2 * MIN_RUN_LENGTH:
            old, new = times[:-MIN_RUN_LENGTH], times[-MIN_RUN_LENGTH:]
            if min(new) > HYSTERESIS * max(old) or HYSTERESIS * max(new) < min(old):
                results, times = results[-MIN_RUN_LENGTH:], new
        self.results, self.times, self.idle_count = results, times, 0

    def serialize_cells(self) -> tuple[object, ...]:
        """Return the cells of the table `attempts`, from `duration` on."""
        samples = compute_digest(self.step.action.duration), tuple(self.results), tuple(self.times)
        estimate = self.estimate.attempt_count, self.estimate.time_factor
        return *samples, *estimate, self.idle_count, self.backoff, self.is_on_trial

    def list_times(self, result: bool) -> list[float]:
        return [time for succeeded, time in zip(self.results, self.times, strict=True) if succeeded is result]

    def estimate_cost(self, baseline_rate: float, time_scale: float) -> CostEstimate:
        """Return the cost estimate, from the significant deviations from `baseline_rate` and `time_scale`."""
        successes, failures = self.list_times(True), self.list_times(False)
        attempts = time_ratio = 1.0
        p_value = _compute_binomial_tail(len(failures), len(self.results), baseline_rate)
        if self.estimate.attempt_count > 1 or p_value < FAILURE_P_VALUE:
            attempts = (len(self.results) + 1) / (len(successes) + 1)
        if (count := len(successes)) > 1:
            mean = fmean(successes)
            error = math.sqrt(sum((time - mean) ** 2 for time in successes) / (count * (count - 1)))
            if abs(mean - time_scale) > (2 + 8 / count) * error or self.estimate.time_factor != 1:
                time_ratio = mean / time_scale
        failure_time = max(time_ratio, fmean(failures) / time_scale) if failures else 0.0
        estimate = CostEstimate(attempts, time_ratio + (attempts - 1) * failure_time)
        return DECLARED_ESTIMATE if _is_near(estimate, DECLARED_ESTIMATE, HYSTERESIS**0.5) else estimate


class ActionStatistics(Persistent):
    """Records every attempt by a robot or a human, and publishes cost estimates.

    A costly call that has stayed unused is put on trial: it has its declared cost until it fails or is slow again, and
    its backoff then doubles.

    Attributes:
        cost_estimates: None while all actions perform as declared. The object is replaced and never mutated, so a
            planner in another thread may read it.
    """

    storage_kind = "TrackRecord"

    def __init__(self, problem: Problem) -> None:
        self.cost_estimates: CostEstimates | None = None
        self._problem = problem
        self._histories: dict[Call, _History] = {}
        self._deviating: dict[Call, _History] = {}  # the calls that have deviated from their declaration
        self._baseline_rate, self._time_scale = MIN_BASELINE_RATE, 1.0

    def record_attempt(self, step: Step, succeeded: bool, seconds: float, declared: float) -> None:
        """Record an attempt. A failure updates the estimates immediately, and a duration at the next mission.

        Args:
            step: The attempted step.
            succeeded: Its result.
            seconds: Its measured duration.
            declared: Its declared duration.
        """
        key = _get_history_key(step)
        history = self._histories.get(key) or self._histories.setdefault(key, _History(step))
        time = round(seconds / declared, 6) if declared else self._time_scale  # clock rounding must not break a tie
        history.add_attempt(succeeded, time)
        if not succeeded or abs(time - 1) > 0.05:
            self._deviating[key] = history
        if history.is_on_trial and (not succeeded or time > HYSTERESIS * self._time_scale):
            history.is_on_trial, history.backoff = False, min(2 * history.backoff, MAX_BACKOFF)
            self._update_estimate(history)
            self._publish_estimates()
        elif not succeeded and self._update_estimate(history):
            self._publish_estimates()

    def begin_mission(self) -> None:
        """Update the baselines, the cost estimates and the trials."""
        if not self._deviating:
            return
        self._update_baselines()
        for history in self._histories.values():
            self._update_estimate(history)
            history.idle_count += 1
            if max(history.estimate) <= 1:
                history.is_on_trial, history.backoff = False, INITIAL_BACKOFF
            elif history.idle_count > history.backoff:
                history.is_on_trial = True
        self._publish_estimates()

    def get_retry_limit(self, call: object) -> int:
        """Return the consecutive failure count at which `call` is avoided. Successful retries raise it."""
        results = history.results if (history := self._histories.get(call)) else []  # type: ignore[call-overload]
        if True not in results:
            return MIN_RUN_LENGTH
        failure_rate = 1 - results.count(True) / (len(results) - results[::-1].index(True))
        lengths = range(MIN_RUN_LENGTH, MAX_RETRIES)
        return next((length for length in lengths if failure_rate**length < FAILURE_P_VALUE), MAX_RETRIES)

    def remember(self) -> Tables:
        rows = [
            (call, *history.serialize_cells())
            for call, history in self._histories.items()
            if RUN_TIME_OBJECT not in call
        ]
        columns = "action", "duration", "results", "times", "tries", "time", "idle", "rest", "on_trial"
        baselines = Table(("failures", "pace"), [(self._baseline_rate, self._time_scale)])
        return {"attempts": Table(columns, rows), "usual": baselines}

    def recall(self, rows: Rows) -> None:
        """Load the statistics. Discard the measured durations of an action whose declared duration has changed."""
        self._baseline_rate, self._time_scale = next(iter(rows["usual"]), (MIN_BASELINE_RATE, 1.0))
        for call, duration, results, times, attempts, factor, idle_count, backoff, is_on_trial in rows["attempts"]:
            if len(results) != len(times):
                raise ValueError(f"an action has {len(results)} results and {len(times)} times")
            if duration != compute_digest((step := self._problem.create_step(call)).action.duration):
                times, factor = [self._time_scale] * len(times), attempts
            estimate = CostEstimate(attempts, factor)
            history = _History(step, list(results), list(times), estimate, idle_count, backoff, is_on_trial)
            self._histories[call] = self._deviating[call] = history
        self._publish_estimates()

    def _update_baselines(self) -> None:
        """Update the baseline failure rate, and the time scale: the typical ratio of measured to declared duration."""
        times, failure_rates = defaultdict(list), []
        for history in self._histories.values():
            failure_rates.append(history.results.count(False) / len(history.results))
            if history.step.agents == history.step.robots and (successes := history.list_times(True)):
                times[history.step.call[0]].append(fmean(successes))
        self._baseline_rate = min(max(median_low([0.0, *failure_rates]), MIN_BASELINE_RATE), MAX_BASELINE_RATE)
        ratios = sorted([1.0, *map(median_low, times.values())])
        middle = ratios[(len(ratios) - 1) // 2 : len(ratios) // 2 + 1]
        self._time_scale = min(middle, key=lambda ratio: abs(ratio - 1)) or 1.0

    def _update_estimate(self, history: _History) -> bool:
        estimate = history.estimate_cost(self._baseline_rate, self._time_scale)
        if _is_near(estimate, history.estimate, HYSTERESIS):
            return False
        history.estimate = estimate
        return True

    def _publish_estimates(self) -> None:
        """Replace the estimates. An untried call takes its group's median, with the declared cost as one sample."""
        groups: defaultdict[Atom, dict[Call, CostEstimate]] = defaultdict(dict)
        for call, history in self._histories.items():
            groups[get_group_key(history.step)][call] = DECLARED_ESTIMATE if history.is_on_trial else history.estimate
        by_call: dict[Call, CostEstimate] = {}
        by_group = {}
        for name, group in groups.items():
            samples = sorted([DECLARED_ESTIMATE, *group.values()], key=lambda estimate: estimate.time_factor)
            if (median := samples[len(group) // 2]).time_factor > 1:
                by_group[name] = median
            by_call |= {call: each for call, each in group.items() if each != by_group.get(name, DECLARED_ESTIMATE)}
        estimates = CostEstimates(by_call, by_group) if by_call or by_group else None
        if estimates != self.cost_estimates:
            self.cost_estimates = estimates


def _get_history_key(step: Step) -> Call:
    """Return the call of `step`. The calls on run-time objects share their history, so that its size is bounded."""
    pairs = zip(step.action.params.values(), step.call[1:], strict=True)
    terms = (
        RUN_TIME_OBJECT if get_open_types(domain) and not DECLARED_OBJECTS.has_member(domain, name) else name
        for domain, name in pairs
    )
    return Call((step.call[0], *terms))


def _is_near(first: CostEstimate, second: CostEstimate, factor: float) -> bool:
    return all(a <= b * factor and b <= a * factor for a, b in zip(first, second, strict=True))


def _compute_binomial_tail(failure_count: int, total: int, rate: float) -> float:
    """Return the binomial probability of at least `failure_count` failures in `total` attempts."""
    return 1 - sum(math.comb(total, n) * rate**n * (1 - rate) ** (total - n) for n in range(failure_count))
