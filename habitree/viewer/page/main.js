// Polls the server. Each cycle fetches all that one moment needs, and only then draws it, in every panel at once.

import { fetchJson, ServerError, setRunId } from "./api.js";
import { cancelIntention, drawControl, readToken } from "./control.js";
import { drawFacts, drawIntentions, drawPlans, drawTotals } from "./details.js";
import { byId, createHtml, createNotice, formatTime } from "./dom.js";
import { describeEvent, EventList } from "./events.js";
import { drawHeader } from "./header.js";
import { Player } from "./player.js";
import { drawRobots, PAST_SHARE } from "./robots.js";
import { drawScene, loadScene } from "./scene.js";
import { connectTransport, drawTransport } from "./transport.js";
import { drawTree } from "./tree.js";

const POLL_INTERVALS_MS = { playing: 60, following: 120, stopped: 400 };
const TIMELINE_INTERVAL_MS = 1000;
const MAX_UNFILTERED_ROBOTS = 2; // with more, the tree starts with one robot's
const MIN_GANTT_SPAN = 30; // seconds
const STEPS_IN_GANTT = 10; // of median duration, unless the user zooms

const player = new Player();
const eventList = new EventList(player);
let status = null;
let lossTime = null;
let hasShownEnd = false;
let timeline = { failures: [], failure_count: 0, points: [], last: -1, clock: -Infinity };
let ganttSpan = null; // in seconds
let robot = null; // an empty string selects all
let drawnKey = null;
let wakeUp = () => {};

function readUrl() {
  const parameters = new URLSearchParams(location.hash.slice(1));
  readToken(parameters, status.run);
  if (parameters.has("token")) history.replaceState(null, "", "#");
  robot = parameters.get("robot") ?? robot;
  return player.readUrl(parameters, status);
}

function selectRobot(name) {
  robot = name;
  player.notifyChange();
}

function drawRobotSelector({ robots }) {
  const names = robots.map(({ name }) => name);
  if (robot === null || (robot && !names.includes(robot))) robot = names.length > MAX_UNFILTERED_ROBOTS ? names[0] : "";
  if (byId("robot").length !== names.length + 1) {
    byId("robot").replaceChildren(
      ...["", ...names].map((value) => createHtml("option", { value }, value || "all robots")),
    );
  }
  if (byId("robot").value !== robot) byId("robot").value = robot;
  byId("robot").hidden = names.length < 2;
}

function chooseGanttSpan({ ended, running, planned }) {
  const durations = [...ended, ...running, ...planned]
    .map((step) => step.end - step.start)
    .filter((seconds) => seconds > 0);
  const median = durations.toSorted((a, b) => a - b)[durations.length >> 1];
  return median ? Math.max(MIN_GANTT_SPAN, STEPS_IN_GANTT * median) : null;
}

function drawMoment(moment, canControl) {
  drawRobotSelector(moment);
  drawRobots(moment, player.time, ganttSpan ?? 60, robot, { seekTo: (target) => player.seekTo(target), selectRobot });
  const failure = moment.last_failure;
  const cause = failure && describeEvent(failure).filter(Boolean).join(": ");
  byId("last-failure").textContent = failure ? `Last failure, at ${formatTime(failure.time)}: ${cause}` : "";
  byId("last-failure").onclick = () => failure && player.seekTo({ frame: failure.frame });
  drawTree(moment.tree, moment.robots.length > 1 ? robot : "");
  drawFacts(moment, (fact) => eventList.showHistory(fact));
  drawPlans(moment, moment.robots.length > 1 ? robot : "");
  drawIntentions(moment, canControl ? cancelIntention : null);
  drawTotals(moment, timeline.points);
  eventList.drawEvents(moment.number);
  drawScene(moment, player.time, player.mode !== "stopped");
}

function drawNothing(cause) {
  drawTree(null);
  drawScene(null);
  for (const panel of document.querySelectorAll(".moment")) {
    const text = `Nothing for this moment: ${cause}.`;
    panel.replaceChildren(
      panel.matches("tbody")
        ? createHtml("tr", {}, createHtml("td", { colspan: 6, class: "empty" }, text))
        : createNotice(text),
    );
  }
  byId("last-failure").textContent = byId("totals").textContent = "";
}

async function updateStatus() {
  const isFollowing = player.mode === "following" && !document.hidden;
  const next = await fetchJson("status", { ...(isFollowing && { following: 1 }), ...(hasShownEnd && { ended: 1 }) });
  if (status && next.run !== status.run) {
    location.reload(); // another run has taken the port, and nothing of the old one may stay
    await new Promise(() => {});
  }
  const isFirst = !status;
  status = { ...next, isOpen: next.is_live && ["live", "paused", "stalled"].includes(next.state.name) };
  lossTime = null;
  if (!isFirst) return;
  setRunId(status.run);
  connectTransport(player, () => status);
  if (!readUrl() && !status.isOpen) player.seekTo({ frame: 0 }, "playing"); // a run that is over plays from its start
}

async function updateMoment(canControl) {
  if (status.last < 0) return drawNothing("the run has no frame yet");
  if (status.last !== timeline.last && (!status.isOpen || performance.now() > timeline.clock + TIMELINE_INTERVAL_MS)) {
    timeline = { ...(await fetchJson("timeline")), last: status.last, clock: performance.now() };
  }
  const target = player.getTarget(status);
  const getKey = (position) => JSON.stringify([position, player.mode, canControl, status.last, timeline.last]);
  if (getKey(target) === drawnKey && !eventList.isSearching) return;
  drawnKey = "pending"; // a change during the requests resets it
  let moment = null;
  try {
    const { cursor, ...position } = target;
    const parameters = { ...position, facts: byId("fact-filter").value, past: PAST_SHARE * (ganttSpan ?? 60) };
    moment = await fetchJson("moment", parameters);
    await Promise.all([loadScene(moment), eventList.fetchEvents(moment.number, status.last)]);
    player.applyMoment(target, moment, status);
    if (ganttSpan === null && (ganttSpan = chooseGanttSpan(moment))) player.notifyChange();
    drawMoment(moment, canControl);
  } catch (error) {
    if (!(error instanceof ServerError)) throw error;
    player.applyMoment(target, null, status);
    drawNothing(error.message);
  }
  drawTransport(player, status, moment, timeline);
  player.writeUrl(status, moment?.robots.length > 1 && robot);
  if (drawnKey === "pending")
    drawnKey = getKey(player.mode === "stopped" ? { frame: player.frame, cursor: player.time } : target);
}

async function pollServer() {
  try {
    await updateStatus();
    const canControl = drawControl(status, true);
    if (status.isOpen) drawHeader(status, null);
    await updateMoment(canControl);
    hasShownEnd = !status.isOpen;
  } catch (error) {
    const isNetworkError = error.name === "TimeoutError" || /fetch|network|load failed/i.test(error.message);
    if (isNetworkError) lossTime ??= new Date();
    else reportError(error);
    if (!isNetworkError) drawNothing(`it cannot be drawn (${error.message})`);
    drawnKey = "failed";
  }
  if (!status) return;
  drawHeader(status, lossTime);
  if (lossTime) drawControl(status, false);
}

player.addEventListener("change", () => {
  drawnKey = null;
  wakeUp();
});
addEventListener("hashchange", () => status && !lossTime && readUrl());
byId("robot").onchange = (event) => selectRobot(event.target.value);
byId("fact-filter").oninput = () => player.notifyChange();
for (const [id, factor] of [
  ["gantt-in", 0.5],
  ["gantt-out", 2],
]) {
  byId(id).onclick = () => {
    ganttSpan = Math.max(0.1, factor * (ganttSpan ?? 60));
    player.notifyChange();
  };
}
byId("tabs").onclick = ({ target }) => {
  if (!target.matches("button")) return;
  for (const tab of byId("tabs").children) [tab.ariaPressed, byId(tab.value).hidden] = [tab === target, tab !== target];
};

for (;;) {
  await pollServer();
  if (!status || lossTime || (drawnKey !== null && !eventList.isSearching) || status.last < 0) {
    await new Promise((resolve) => setTimeout((wakeUp = resolve), lossTime ? 500 : POLL_INTERVALS_MS[player.mode]));
  }
}
