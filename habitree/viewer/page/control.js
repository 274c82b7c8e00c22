// The commands that change a live run. They are shown only to a page that was opened with the run's token.

import { fetchJson, postCommand, ServerError } from "./api.js";
import { byId, createHtml } from "./dom.js";

const MAX_COMPLETIONS = 50;
const KINDS = { post: ["task", "action", "procedure", "fact"], tell: ["fact", "value"], add_breakpoint: ["action"] };

let token = null;
let vocabulary = { calls: [], objects: {} };
let shownBreakpoints = "";

/** Take the token from the URL's `parameters`. It is kept for this tab, so that a shared URL does not contain it. */
export function readToken(parameters, runId) {
  if (parameters.has("token")) sessionStorage.setItem(`token ${runId}`, parameters.get("token"));
  token = sessionStorage.getItem(`token ${runId}`);
}

async function sendCommand(name, parameters = {}) {
  const showReply = (className, textContent) => Object.assign(byId("reply"), { className, textContent });
  showReply("muted", "sending…");
  try {
    showReply("done", await postCommand(name, token, parameters));
  } catch (error) {
    showReply("failure", error instanceof ServerError ? error.message : "no answer: the command may not have arrived");
  }
}

export function cancelIntention(id, name) {
  if (confirm(`Cancel ${name}?`)) sendCommand("cancel", { id });
}

/** Return the continuations of `text`: a name, or else the next argument of its call. */
function listCompletions(text, kinds) {
  const [, negation, name, earlier] = text.match(/^(\s*(?:not )?)([^(]*)(?:\((.*,\s*)?)?/);
  const calls = vocabulary.calls.filter((call) => kinds.includes(call.kind));
  if (!text.includes("(")) return calls.map((call) => `${negation}${call.name}${call.types.length ? "(" : ""}`);
  const types = calls.find((call) => call.name === name)?.types ?? [];
  const index = (earlier ?? "").split(",").length - 1;
  const suffix = index < types.length - 1 ? ", " : ")";
  return (vocabulary.objects[types[index]] ?? []).map(
    (object) => `${negation}${name}(${earlier ?? ""}${object}${suffix}`,
  );
}

function drawCompletions() {
  const text = byId("command-text").value;
  const matches = listCompletions(text, KINDS[byId("command").value]).filter((each) => each.startsWith(text));
  byId("completions").replaceChildren(
    ...matches.slice(0, MAX_COMPLETIONS).map((value) => createHtml("option", { value })),
  );
  byId("goal-options").hidden = byId("command").value !== "post";
}

/** Show the control bar if the page can control the run, and return whether it can. */
export function drawControl({ breakpoints, state, isOpen }, isConnected) {
  byId("control").hidden = !(token && breakpoints && isOpen && isConnected);
  const [command, label] = state.name === "paused" ? ["resume", "Resume run"] : ["pause", "Pause run"];
  if (byId("pause-run").value !== command) Object.assign(byId("pause-run"), { value: command, textContent: label });
  if (shownBreakpoints !== (shownBreakpoints = String(breakpoints))) {
    const createButton = (text) =>
      createHtml(
        "button",
        { type: "button", title: "Remove this breakpoint", onclick: () => sendCommand("remove_breakpoint", { text }) },
        `● ${text} ✕`,
      );
    byId("breakpoints").replaceChildren(...(breakpoints ?? []).map(createButton));
  }
  return !byId("control").hidden;
}

byId("pause-run").onclick = (event) => sendCommand(event.target.value);
byId("command").onchange = byId("command-text").oninput = drawCompletions;
byId("command-text").onfocus = async () => {
  vocabulary = await fetchJson("vocabulary").catch(() => vocabulary);
  drawCompletions();
};
byId("control").onsubmit = (event) => {
  event.preventDefault();
  const deadline = byId("deadline").value ? byId("deadline").valueAsNumber : null;
  sendCommand(byId("command").value, {
    text: byId("command-text").value,
    priority: byId("priority").valueAsNumber,
    deadline,
  });
};
