// The event list: the events up to the moment, or those of the whole run that match a search or change one fact.

import { fetchJson } from "./api.js";
import { byId, createHtml, createNotice, formatFact, formatTime } from "./dom.js";

const MIN_RESULTS = 30; // a search continues by itself until it has found this many

/** Return the text of `event`, and the detail that explains it. */
export function describeEvent(event) {
  if (event.kind === "log") return [event.message, ""];
  if (event.kind === "step") {
    const choice = [event.expert, event.why].filter(Boolean).join(": ");
    return [
      `${event.name} ${event.outcome}`,
      event.is_failure ? event.reason || "the recording has no reason" : choice,
    ];
  }
  const text = event.holds ? formatFact(event.name, event.value ?? event.text ?? true) : `not ${event.name}`;
  return [
    text,
    [event.step && `step ${event.step}`, event.source].filter(Boolean).join(" · ") || "source not recorded",
  ];
}

export class EventList {
  #player;
  #fact = "";
  #result = { key: null, events: [], cursor: null, lastFrame: -1, minCount: MIN_RESULTS };

  constructor(player) {
    this.#player = player;
    byId("search").oninput = byId("event-kind").onchange = byId("history").onclick = () => this.showHistory("");
  }

  showHistory(fact) {
    this.#fact = fact;
    Object.assign(byId("history"), { hidden: !fact, textContent: `History of ${fact} ✕` });
    if (fact) byId("events-tab").click();
    this.#player.notifyChange();
  }

  /** Whether a search has yet to reach the start of the run or to fill the list. */
  get isSearching() {
    return Boolean(this.#result.cursor) && this.#result.events.length < this.#result.minCount;
  }

  /** Fetch what the list lacks for the frame `frame`: one request at most, so that the page stays responsive. */
  async fetchEvents(frame, lastFrame) {
    const filter = this.#fact
      ? { fact: this.#fact }
      : { text: byId("search").value.trim(), kind: byId("event-kind").value };
    const isWholeRun = Boolean(filter.fact || filter.text || filter.kind === "failure");
    const key = JSON.stringify([filter, isWholeRun || frame]);
    const result = this.#result;
    if (key !== result.key) {
      const start = isWholeRun ? lastFrame : frame;
      this.#result = {
        key,
        lastFrame: start,
        minCount: MIN_RESULTS,
        ...(await fetchJson("events", { ...filter, frame: start })),
      };
    } else if (this.isSearching) {
      const { events, cursor } = await fetchJson("events", { ...filter, ...result.cursor });
      Object.assign(result, { events: [...result.events, ...events], cursor });
    } else if (isWholeRun && lastFrame > result.lastFrame) {
      const { events, cursor } = await fetchJson("events", { ...filter, frame: lastFrame });
      const added = events.filter((event) => event.frame > result.lastFrame);
      const isJoined = (!cursor || cursor.frame < result.lastFrame) && result.events.length < 10 * result.minCount;
      Object.assign(result, isJoined ? { events: [...added, ...result.events] } : { events, cursor }, { lastFrame });
    }
  }

  drawEvents(frame) {
    const result = this.#result;
    const items = result.events.map((event) => {
      const [text, detail] = describeEvent(event);
      const severity = event.is_failure ? "failure" : event.level === 3 ? "warning" : "";
      const attributes = { class: `${severity} ${event.frame > frame ? "later" : ""}` };
      return createHtml(
        "li",
        { ...attributes, onclick: () => this.#player.seekTo({ frame: event.frame }) },
        createHtml("time", {}, formatTime(event.time)),
        createHtml("div", {}, text, detail && createHtml("small", {}, detail)),
      );
    });
    const showOlder = () => {
      result.minCount = result.events.length + MIN_RESULTS;
      this.#player.notifyChange();
    };
    if (this.isSearching) items.push(createNotice("Searching…", "li"));
    else if (result.cursor) items.push(createHtml("li", {}, createHtml("button", { onclick: showOlder }, "Older")));
    byId("events").replaceChildren(...(items.length ? items : [createNotice("No event.", "li")]));
  }
}
