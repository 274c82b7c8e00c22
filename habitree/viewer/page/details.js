// The facts, the plans, the intentions and the totals of a moment.

import { byId, createHtml, createNotice, createSvg, formatCount, formatFact, formatNumber, formatTime } from "./dom.js";

const STEP_MARKS = { done: "✓", running: "▶", planned: "·" };

const createIndented = (depth, className, ...children) =>
  createHtml("div", { class: className, style: { marginLeft: `${12 * depth}px` } }, ...children);

export function drawFacts({ facts, fact_count }, showHistory) {
  const items = facts.map(([name, value, isChanged]) =>
    createHtml(
      "li",
      { class: isChanged ? "changed" : "", title: "Show its history", onclick: () => showHistory(name) },
      formatFact(name, value),
    ),
  );
  if (fact_count > facts.length) items.push(createNotice(`and ${formatNumber(fact_count - facts.length)} more`, "li"));
  byId("facts").replaceChildren(...(items.length ? items : [createNotice("No fact at this moment.", "li")]));
}

function createPlan({ goal, expert, why, rules, step_count, decomposition }) {
  return createHtml(
    "div",
    {},
    createHtml("h3", {}, goal),
    createHtml(
      "small",
      {},
      expert ? `${formatCount(step_count, "step")} by ${expert}${why && `: ${why}`}` : "no plan yet",
    ),
    rules.length > 0 && createHtml("div", { class: "warning" }, `habit rules: ${rules.join(", ")}`),
    decomposition.map(({ depth, name, method, status }) =>
      status
        ? createIndented(depth, status, `${STEP_MARKS[status]} ${name}`)
        : createIndented(depth, "", name, createHtml("span", { class: "method" }, ` by ${method}`)),
    ),
  );
}

function createBranchPoint({ call, branches }) {
  const createBranch = ({ option, probability, is_possible, expected_cost, steps, end }) =>
    createIndented(
      1,
      is_possible ? "branch" : "branch muted",
      `${Math.round(100 * probability)}% ${option}${is_possible ? "" : " (ruled out)"}`,
      createHtml("small", {}, `${[...steps, end].join(" → ")}; expected cost ${formatNumber(expected_cost)}`),
    );
  return createHtml("div", {}, createHtml("h3", {}, `Branches at ${call}`), branches.map(createBranch));
}

export function drawPlans({ plans, branch_points }, robot) {
  const isSelected = ({ robots }) => !robot || robots.includes(robot);
  const items = [
    ...plans.filter(isSelected).map(createPlan),
    ...branch_points.filter(isSelected).map(createBranchPoint),
  ];
  const notice = createNotice(`No plan is known${robot && ` for ${robot}`} at this moment.`);
  byId("plans").replaceChildren(...(items.length ? items : [notice]));
}

/** Draw the intentions. `cancelIntention` is null unless the page controls the run. */
export function drawIntentions({ intentions, intention_count }, cancelIntention) {
  const items = intentions.map(({ id, name, priority, progress, reason, robots, deadline, is_late }) => {
    const due = deadline != null && `due at ${formatTime(deadline)}${is_late ? " (late)" : ""}`;
    const isOpen = ["waiting", "running", "suspended"].includes(progress);
    return createHtml(
      "li",
      {},
      createHtml("span", { class: progress }, progress),
      createHtml(
        "div",
        {},
        name,
        createHtml("small", {}, [`priority ${priority}`, robots?.join(", "), due].filter(Boolean).join(" · ")),
        reason && createHtml("small", {}, reason),
      ),
      cancelIntention && isOpen && createHtml("button", { onclick: () => cancelIntention(id, name) }, "Cancel"),
    );
  });
  if (intention_count > items.length) items.push(createNotice(`and ${intention_count - items.length} more`, "li"));
  byId("intentions").replaceChildren(...(items.length ? items : [createNotice("No intention at this moment.", "li")]));
}

function createChart(title, points, column) {
  const values = points.map((point) => point[column]);
  const [low, high] = [Math.min(0, ...values), Math.max(0, ...values)];
  const [start, end] = [points[0][0], points.at(-1)[0]];
  const vertices = points.map(
    (point) => `${(point[0] - start) / (end - start || 1)},${(high - point[column]) / (high - low || 1)}`,
  );
  return [
    createHtml("small", {}, `${title}, from ${formatNumber(low)} to ${formatNumber(high)}`),
    createSvg(
      "svg",
      { viewBox: "0 -0.02 1 1.04", preserveAspectRatio: "none" },
      createSvg("polyline", { points: vertices.join(" ") }),
    ),
  ];
}

export function drawTotals(moment, points) {
  const counts = [formatCount(moment.decisions, "decision"), `reward ${formatNumber(moment.reward)}`];
  if (moment.failed_actions) counts.push(formatCount(moment.failed_actions, "failed action"));
  byId("totals").textContent = counts.join(" · ");
  const names = [
    "decisions",
    "reward",
    "effort",
    "missions_done",
    "missions_failed",
    "failed_actions",
    "goals_done",
    "goals_late",
  ];
  const rows = [
    ...names.filter((name) => name in moment).map((name) => [name.replace("_", " "), moment[name]]),
    ...Object.entries(moment.by_expert).map(([expert, count]) => [`decisions by ${expert}`, count]),
  ];
  const past = [...points.filter(([time]) => time < moment.time), [moment.time, moment.reward, moment.effort]];
  byId("statistics").replaceChildren(
    createHtml(
      "table",
      {},
      rows.map(([name, value]) =>
        createHtml("tr", {}, createHtml("td", {}, name), createHtml("td", {}, formatNumber(value))),
      ),
    ),
    ...createChart("reward", past, 1),
    ...createChart("effort", past, 2),
  );
}
