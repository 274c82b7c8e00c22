// Builds elements. Names come from users' files, so they are inserted only as text nodes and attribute values.

export const byId = (id) => document.getElementById(id);

function populateElement(element, { style = {}, onclick, ...attributes }, children) {
  for (const [name, value] of Object.entries(attributes)) element.setAttribute(name, value);
  Object.assign(element.style, style);
  // Not `click`: a live panel may replace the element between the press and the release.
  if (onclick) element.addEventListener("pointerdown", (event) => event.button === 0 && onclick(event));
  if (onclick) element.addEventListener("click", (event) => event.detail === 0 && onclick(event)); // by keyboard
  element.append(...children.flat().filter((child) => child || child === 0));
  return element;
}

export const createHtml = (tag, attributes, ...children) =>
  populateElement(document.createElement(tag), attributes, children);

export const createSvg = (tag, attributes, ...children) =>
  populateElement(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

export const createNotice = (text, tag = "div") => createHtml(tag, { class: "empty" }, text);

export const formatNumber = (value) => value.toLocaleString("en", { maximumFractionDigits: 3 });

export const formatTime = (seconds) => `${seconds.toLocaleString("en", { maximumFractionDigits: 2 })} s`;

export const formatCount = (count, noun) => `${formatNumber(count)} ${noun}${count === 1 ? "" : "s"}`;

export function formatFact(name, value) {
  if (value === true) return name;
  return typeof value === "string" ? `${name}: ${value}` : `${name} == ${formatNumber(value)}`;
}

export const toPercent = (fraction) => `${100 * fraction}%`;

/** Return labelled marks at round times, for an axis that begins at `start` and is `span` seconds long. */
export function createTicks(start, span, maxCount) {
  const power = 10 ** Math.floor(Math.log10(span / maxCount));
  const interval = [1, 2, 5, 10].map((factor) => factor * power).find((each) => span / each <= maxCount) ?? span;
  const first = Math.max(0, Math.ceil(start / interval));
  return Array.from({ length: maxCount + 1 }, (_, index) => (first + index) * interval)
    .filter((time) => time < start + 0.9 * span)
    .map((time) =>
      createHtml("span", { class: "tick", style: { left: toPercent((time - start) / span) } }, formatTime(time)),
    );
}
