// The timeline with its failure marks, and the buttons and keys that move the cursor.

import { fetchJson } from "./api.js";
import { byId, createHtml, createTicks, formatCount, formatNumber, formatTime, toPercent } from "./dom.js";

const MAX_MISSION_MARKS = 100;

const timeline = byId("timeline");

export function connectTransport(player, getStatus) {
  async function seekToFailure(direction) {
    const frame = await fetchJson("failure", { frame: player.frame, [direction]: 1 }).catch(() => undefined);
    if (frame === null) byId("position").textContent = `There is no ${direction} failure.`;
    else if (frame !== undefined) player.seekTo({ frame });
  }
  const actions = {
    "previous-failure": () => seekToFailure("previous"),
    "next-failure": () => seekToFailure("next"),
    "previous-frame": () => player.stepBy(-1),
    "next-frame": () => player.stepBy(1),
    play: () => player.togglePlay(getStatus()),
    follow: () => player.followLatest(),
  };
  for (const [id, action] of Object.entries(actions)) byId(id).onclick = action;
  byId("speed").onchange = (event) => (player.speed = Number(event.target.value));
  for (const key of ["time", "mission"]) {
    byId(`go-${key}`).onkeydown = ({ key: pressed, target }) =>
      pressed === "Enter" && target.value ? player.seekTo({ [key]: target.valueAsNumber }) : undefined;
  }
  document.addEventListener("keydown", (event) => {
    const unit = event.shiftKey ? "failure" : "frame";
    const action = {
      ArrowLeft: actions[`previous-${unit}`],
      ArrowRight: actions[`next-${unit}`],
      Home: () => player.seekTo({ frame: 0 }),
      End: actions.follow,
      " ": !event.target.matches("button") && actions.play,
    }[event.key];
    if (!action || event.altKey || event.ctrlKey || event.metaKey || event.target.matches("input, select")) return;
    event.preventDefault();
    action();
  });

  function seekToPointer(event) {
    const { left, width } = timeline.getBoundingClientRect();
    const { start_time, end_time } = getStatus();
    player.seekTo({ time: start_time + ((event.clientX - left) / width) * (end_time - start_time) });
  }
  timeline.onpointerdown = (event) => {
    timeline.setPointerCapture(event.pointerId);
    seekToPointer(event);
  };
  timeline.onpointermove = (event) => timeline.hasPointerCapture(event.pointerId) && seekToPointer(event);
}

export function drawTransport(player, status, moment, { failures, failure_count, points }) {
  const span = status.end_time - status.start_time || 1;
  const createMark = (className, time) =>
    createHtml("div", {
      class: className,
      style: { left: toPercent(Math.max(0.002, (time - status.start_time) / span)) },
    });
  const missionStarts = points.filter((point, index) => index && point[3] !== points[index - 1][3]);
  timeline.replaceChildren(
    ...createTicks(status.start_time, span, 14),
    ...(missionStarts.length <= MAX_MISSION_MARKS ? missionStarts : []).map(([time]) => createMark("mission", time)),
    ...failures.map((time) => createMark("mark", time)),
    createMark("cursor", player.time),
  );
  Object.assign(timeline, {
    ariaValueMin: status.start_time,
    ariaValueMax: status.end_time,
    ariaValueNow: player.time,
  });
  byId("play").textContent = player.mode === "stopped" ? "Play" : "Stop";
  byId("follow").ariaPressed = player.mode === "following";
  byId("clock").textContent = `${formatTime(player.time)}${moment ? `, mission ${moment.episode}` : ""}`;
  const isPast = status.isOpen && player.mode !== "following";
  byId("position").className = isPast ? "warning" : "muted";
  byId("position").textContent = [
    `frame ${formatNumber(player.frame)} of ${formatNumber(status.last)}`,
    `${formatCount(failure_count, "failure")} in ${formatTime(status.end_time)}`,
    moment?.state.name === "paused" && "paused at this moment",
    isPast && "not following the run",
  ]
    .filter(Boolean)
    .join(" · ");
}
