// The position in the run, which every panel shows. It follows the latest frame, plays at a speed, or stands still.

const URL_INTERVAL_MS = 500; // browsers limit the rate of history updates

export class Player extends EventTarget {
  mode = "following"; // or "playing", or "stopped"
  speed = 5;
  time = 0; // of the cursor, which may lie between two frames
  frame = 0;
  #target = null; // a requested position: {frame}, {time} or {mission}
  #playClock = 0;
  #urlClock = -Infinity;

  /** Request a redraw, as after a change of a filter. */
  notifyChange() {
    this.dispatchEvent(new Event("change"));
  }

  seekTo(target, mode = "stopped") {
    [this.#target, this.mode] = [target, mode];
    this.notifyChange();
  }

  stepBy(frameCount) {
    this.seekTo({ frame: (this.#target?.frame ?? this.frame) + frameCount });
  }

  followLatest() {
    this.seekTo(null, "following");
  }

  togglePlay(status) {
    if (this.mode !== "stopped") this.seekTo(this.#target ?? { frame: this.frame, cursor: this.time });
    else if (this.#target || this.frame < status.last) this.seekTo(this.#target ?? { time: this.time }, "playing");
    else if (status.isOpen) this.followLatest();
    else this.seekTo({ frame: 0 }, "playing");
  }

  /** Return the position to fetch next. */
  getTarget(status) {
    if (this.#target) return this.#target;
    if (this.mode === "stopped") return { frame: this.frame, cursor: this.time };
    const time = this.time + (this.speed * Math.min(performance.now() - this.#playClock, 1000)) / 1000;
    if (this.mode === "playing" && time < status.end_time) return { time };
    this.mode = "following";
    return { frame: status.last, cursor: status.end_time };
  }

  /** Move the cursor to the fetched `moment` of `target`, which is null if it is unreadable. */
  applyMoment(target, moment, status) {
    if (this.#target === target) this.#target = null;
    const time = target.time ?? target.cursor ?? moment?.time ?? this.time;
    this.time = Math.min(Math.max(time, moment?.time ?? 0), Math.max(status.end_time, moment?.time ?? 0));
    this.frame = moment?.number ?? target.frame ?? this.frame;
    this.#playClock = performance.now();
    if (this.mode === "following" && !status.isOpen && this.frame === status.last) this.mode = "stopped";
  }

  /** Go to the position in the URL's `parameters`, unless it is of another run. Return whether there was one. */
  readUrl(parameters, status) {
    const [frame, time, mission] = ["frame", "time", "mission"].map((key) => Number.parseFloat(parameters.get(key)));
    if ((parameters.get("run") ?? status.run) !== status.run || [frame, time, mission].every(Number.isNaN))
      return false;
    if (frame >= 0) this.seekTo({ frame, ...(time >= 0 && { cursor: time }) });
    else this.seekTo(time >= 0 ? { time } : { mission: mission || 1 });
    return true;
  }

  writeUrl(status, robot) {
    if (this.mode === "playing" && performance.now() < this.#urlClock + URL_INTERVAL_MS) return;
    const position = this.mode === "following" ? {} : { frame: this.frame, time: Number(this.time.toFixed(3)) };
    const hash = `#${new URLSearchParams({ run: status.run, ...position, ...(robot && { robot }) })}`;
    if (hash !== location.hash) history.replaceState(null, "", hash);
    this.#urlClock = performance.now();
  }
}
