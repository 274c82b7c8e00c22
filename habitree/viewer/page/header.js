// The identity of the run and its latest state, whichever moment the panels show.

import { byId } from "./dom.js";

byId("show-traceback").onclick = () => byId("traceback").showModal();

/** Show `status`. `lossTime` is the Date since which the server has not answered, or null. */
export function drawHeader(status, lossTime) {
  const isLost = lossTime && status.isOpen;
  const since = `no answer since ${lossTime?.toLocaleTimeString("en-GB")}`;
  const lost = { name: "connection lost", reason: `${since}: the process was killed, is frozen or is unreachable` };
  const { name, reason, detail = "" } = isLost ? lost : status.state;
  const closed = lossTime && !isLost ? "connection lost, so only this moment can be shown" : "";
  const texts = {
    name: status.name,
    run: `${status.is_live ? "run" : "recording"} ${status.run}`,
    state: name,
    reason,
    note: [status.note, closed].filter(Boolean).join("; "),
  };
  for (const [id, text] of Object.entries(texts)) if (byId(id).textContent !== text) byId(id).textContent = text;
  byId("state").dataset.name = name;
  byId("show-traceback").hidden = !detail;
  if (!byId("traceback").open) byId("traceback").querySelector("pre").textContent = detail;
  document.title = `${status.name}: ${name}`;
}
