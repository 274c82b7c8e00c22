// The image of the scene. It is loaded before a moment is drawn, so that it changes with the other panels.

import { fetchBlob } from "./api.js";
import { byId, formatTime } from "./dom.js";

const MAX_AGE = 0.3; // seconds for which an image counts as showing the moment
const MAX_DIMMED_AGE = 6;

const figure = byId("scene");
let loaded = { key: null, image: null };

figure.onpointerdown = () => figure.toggleAttribute("data-enlarged");

export async function loadScene({ scene }) {
  const key = scene && `${scene.frame} ${scene.time}`;
  if (!scene || key === loaded.key) return;
  const image = Object.assign(new Image(), {
    alt: "The scene",
    src: URL.createObjectURL(await fetchBlob("scene", { frame: scene.frame })),
  });
  await image.decode().catch(() => {}); // a damaged image shows its alternative text
  if (loaded.image) URL.revokeObjectURL(loaded.image.src);
  loaded = { key, image };
}

/** Show the loaded image of `moment`, or say that there is none. `time` is the cursor's. */
export function drawScene(moment, time, isPlaying) {
  if (moment) figure.hidden = !moment.has_scenes;
  const age = moment?.scene ? time - moment.scene.time : Infinity;
  const isCurrent = age <= MAX_AGE && !moment.scene.is_before_reset;
  const isMissing = age > MAX_DIMMED_AGE || moment.scene.is_before_reset;
  if (loaded.image && !loaded.image.isConnected) figure.querySelector("img").replaceWith(loaded.image);
  figure.className = isCurrent ? "" : isMissing ? "outdated missing" : isPlaying ? "outdated" : "outdated dimmed";
  const older = isMissing ? "" : ` This one is ${formatTime(age)} older.`;
  figure.querySelector("figcaption").textContent = isCurrent
    ? `at ${formatTime(moment.scene.time)}`
    : `No image for this moment.${older}`;
}
