"""Formats the summary of a run as text."""

from habitree.common.formatting import format_columns, format_count, format_duration
from habitree.trees.summary import Summary


def format_summary(summary: Summary) -> str:
    """Return the report that ends `habitree run`: totals, a table of experts, failed intentions and timings."""
    rate = f" ({summary.reward / summary.decisions:.3f} a decision)" if summary.decisions else ""
    totals = [f"{summary.name}: reward {summary.reward:,.6g} in {format_count(summary.decisions, 'decision')}{rate}"]
    mission_counts = {"done": summary.missions_done, "failed": summary.missions_failed}
    totals += [f"{format_count(number, 'mission')} {outcome}" for outcome, number in mission_counts.items() if number]
    totals += [format_count(summary.failed_actions, "failed action")] if summary.failed_actions else []
    quarters = {"first quarter": summary.first_quarter, "last quarter": summary.last_quarter}
    periods = {"share": summary.decisions_by_expert}
    if len(summary.decisions_by_expert) > 1 and all(quarters.values()):
        periods |= quarters
    rows = [["expert", "decisions", *periods, "effort"]]
    for expert, decision_count in summary.decisions_by_expert.items():
        percentages = [f"{counts[expert] / (counts.total() or 1):.0%}" for counts in periods.values()]
        rows.append([expert, f"{decision_count:,}", *percentages, f"{summary.effort_by_expert.get(expert, 0):,}"])
    lines = [", ".join(totals), "", *([*format_columns(rows), ""] if len(rows) > 1 else [])]
    if summary.goals_done or summary.goals_late:
        done = f"{format_count(summary.goals_done, 'goal')} done, in {format_duration(summary.mean_goal_seconds)}"
        worst = f", by at most {format_duration(summary.max_lateness)}" if summary.max_lateness else ""
        lines.append(f"{done} on average; {summary.goals_late:,} late{worst}")
    for name, failure_count in summary.failed_intentions.items():
        lines.append(f"{name} failed {format_count(failure_count, 'time')}, last because {summary.last_reasons[name]}")
    thinking, clock = format_duration(summary.thinking_seconds), format_duration(summary.clock_seconds)
    lines.append(f"Thinking took {thinking} of the robot's {clock}. The run took {format_duration(summary.seconds)}.")
    return "\n".join(lines)
