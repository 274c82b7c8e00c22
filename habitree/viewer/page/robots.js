// One row for each robot, human and shared resource: what it does now, and its lane of the Gantt chart.

import { byId, createHtml, createTicks, formatTime, toPercent } from "./dom.js";

export const PAST_SHARE = 0.6; // of the Gantt chart's width
const MAX_EXPLAINED_ROBOTS = 3; // with more, the reason for a step is a tooltip

const knownRows = { humans: new Set(), resources: new Set() }; // kept, so that rows do not come and go

function createBar({ start, end, label, title, className }, axis, onclick) {
  const left = Math.max(0, (start - axis.start) / axis.span);
  const right = Math.min(1, (end - axis.start) / axis.span);
  if (right < left) return null;
  const style = {
    left: toPercent(left),
    width: toPercent(right - left),
    ...(right - left < 0.06 && { color: "transparent" }),
  };
  return createHtml("div", { class: `bar ${className}`, title, style, ...(onclick && { onclick }) }, label);
}

function describeStep(step, status) {
  const cause = step.reason ? `: ${step.reason}` : "";
  const title = `${step.name} ${status}${cause}\n${formatTime(step.start)} to ${formatTime(step.end)}, by ${step.expert}`;
  return { ...step, label: step.name.split("(")[0], title, className: status };
}

const describeGrant = (grant) => ({
  ...grant,
  label: grant.holder,
  title: `${grant.holder} holds ${grant.name}`,
  className: "grant",
});

function createStep({ step, goal, is_running, expert, why }, isExplained) {
  const title = [expert, why].filter(Boolean).join(": ");
  return createHtml(
    "td",
    { class: is_running ? "running" : "muted", title },
    step ?? (goal ? "no step" : "idle"),
    isExplained && title && createHtml("small", {}, title),
  );
}

function createDeadline({ deadline, is_late }, time) {
  if (deadline == null) return createHtml("td", {});
  const seconds = Math.round(deadline - time);
  const title = `due at ${formatTime(deadline)}${is_late ? ", and late" : ""}`;
  return createHtml(
    "td",
    { class: is_late ? "late" : "", title },
    seconds < 0 ? `${-seconds} s over` : `in ${seconds} s`,
  );
}

/** Draw the rows at the cursor's `time`, with `span` seconds in the chart. `actions` has seekTo and selectRobot. */
export function drawRobots(moment, time, span, selectedRobot, actions) {
  const axis = { start: time - PAST_SHARE * span, span };
  const steps = [
    ...moment.planned.map((step) => describeStep(step, "planned")),
    ...moment.ended.filter((event) => event.kind === "step").map((step) => describeStep(step, step.outcome)),
    ...moment.running.map((step) => describeStep({ ...step, end: Math.max(step.end, time) }, "running")),
  ];
  const grants = [
    ...moment.ended.filter((event) => event.kind === "resource"),
    ...moment.shared_resources.flatMap(({ name, holders, since }) =>
      holders.map((holder, index) => ({ name, holder, start: since?.[index] ?? time, end: time })),
    ),
  ].map(describeGrant);
  const unknown = {
    start: 0,
    end: moment.ended_since,
    label: "",
    title: "earlier steps are not shown",
    className: "unknown",
  };
  const createLane = (bars) =>
    createHtml(
      "td",
      {},
      createHtml(
        "div",
        { class: "lane" },
        moment.ended_since > Math.max(axis.start, 0) + span / 100 && createBar(unknown, axis),
        bars.map((bar) =>
          createBar(bar, axis, bar.frame !== undefined && (() => actions.seekTo({ frame: bar.frame }))),
        ),
        createHtml("div", { class: "cursor", style: { left: toPercent(PAST_SHARE) } }),
      ),
    );
  const listSteps = (agent) =>
    steps.filter((step) => step.agents.includes(agent) || (!step.agents.length && agent === moment.robots[0]?.name));

  const robotRows = moment.robots.map((robot) =>
    createHtml(
      "tr",
      { class: robot.name === selectedRobot ? "selected" : "", onclick: () => actions.selectRobot(robot.name) },
      createHtml("td", {}, robot.name),
      createStep(robot, moment.robots.length <= MAX_EXPLAINED_ROBOTS),
      createHtml("td", {}, robot.goal),
      createDeadline(robot, time),
      createHtml("td", { class: "waiting" }, robot.waits_for?.replace(/^waits for /, "")),
      createLane(listSteps(robot.name)),
    ),
  );

  for (const agent of steps.flatMap((step) => step.agents)) knownRows.humans.add(agent);
  for (const { name } of moment.robots) knownRows.humans.delete(name);
  for (const { name } of [...grants, ...moment.shared_resources]) knownRows.resources.add(name);
  const createRow = (name, text, bars) =>
    createHtml(
      "tr",
      {},
      createHtml("td", { class: "muted" }, name),
      createHtml("td", { colspan: 4, class: "muted" }, text),
      createLane(bars),
    );
  const humanRows = [...knownRows.humans]
    .sort()
    .map((name) =>
      createRow(name, moment.running.find((step) => step.agents.includes(name))?.name ?? "idle", listSteps(name)),
    );
  const resourceRows = [...knownRows.resources].sort().map((name) => {
    const { holders = [], waiters = [], capacity } = moment.shared_resources.find((usage) => usage.name === name) ?? {};
    const held = holders.length ? `held by ${holders.join(", ")} (${holders.length} of ${capacity})` : "free";
    return createRow(
      name,
      held + (waiters.length ? `; waiting: ${waiters.join(", ")}` : ""),
      grants.filter((grant) => grant.name === name),
    );
  });
  byId("robots").replaceChildren(...robotRows, ...humanRows, ...resourceRows);
  byId("gantt-axis").replaceChildren(
    ...createTicks(axis.start, span, 6).filter((tick) => Number.parseFloat(tick.style.left) < 78),
  );
}
