// The behaviour tree, with py_trees' shapes and status colours. Only the user changes its scale.

import { byId, createHtml, createSvg } from "./dom.js";
import { layOutTree, traceEdge } from "./tree_layout.js";
import { buildVisibleTree, DETAILS, flattenTree, isActive } from "./tree_model.js";

const MAX_DIAGRAM_NODES = 60; // a larger tree switches to the outline, unless the user has chosen the form
const MARGIN = 8;
const STATUS_MARKS = { SUCCESS: "✓", FAILURE: "✕" };

const pane = byId("tree");
const toggled = new Map();
const view = { x: 0, y: 0, scale: 1, isManual: false };
let shown = null; // the tree and the robot
let detail = DETAILS[0];
let isFormChosen = false;

const getColumns = ({ x, width }) => [x - width / 2, x + width / 2];
const getRows = ({ y, height }) => [y, y + height];
const getExtent = (items, getRange) => [
  Math.min(...items.map((item) => getRange(item)[0])),
  Math.max(...items.map((item) => getRange(item)[1])),
];

function createNode(item) {
  const { name, kind, status, message, hiddenCount } = item;
  const attributes = { class: `node ${status} ${item.isExpandable ? "expandable" : ""}`, title: `${kind}, ${status}` };
  const toggleNode = () => {
    toggled.set(item.key, !item.isExpanded);
    redrawTree();
  };
  return createHtml(
    "div",
    { ...attributes, ...(item.isExpandable && { onclick: toggleNode }) },
    createHtml("i", { class: `shape ${kind}` }),
    STATUS_MARKS[status],
    createHtml("div", {}, createHtml("span", { class: "label" }, name), message && createHtml("small", {}, message)),
    hiddenCount > 0 && createHtml("span", { class: "count" }, `+${hiddenCount}`),
  );
}

function applyView() {
  const diagram = byId("diagram");
  if (diagram) diagram.style.transform = `translate(${view.x}px, ${view.y}px) scale(${view.scale})`;
}

/** Return the shift along one axis that shows `whole` if it fits, and otherwise as much of it as `focus` allows. */
function computeShift(size, whole, focus, isCentred) {
  const [low, high] = [MARGIN - whole[0], size - MARGIN - whole[1]];
  if (low <= high) return isCentred ? (low + high) / 2 : low;
  return Math.min(Math.max((size - focus[0] - focus[1]) / 2, high), low);
}

/** Pan so that the deepest failed or running node is in sight, with its siblings. */
function panToActivePath(items) {
  const tip = items.filter(isActive).reduce((best, item) => (item.depth > best.depth ? item : best), items[0]);
  const focus = [items.find((item) => item.children.includes(tip)) ?? tip, tip];
  view.x = Math.round(computeShift(pane.clientWidth, getExtent(items, getColumns), getExtent(focus, getColumns), true));
  view.y = Math.round(computeShift(pane.clientHeight, getExtent(items, getRows), getExtent(focus, getRows), false));
}

/** Draw `items`, and return the width that they take. */
function drawDiagram(items) {
  const elements = items.map(createNode);
  const edges = createSvg("svg", { width: 1, height: 1 });
  pane.replaceChildren(createHtml("div", { id: "diagram" }, edges, elements));
  items.forEach((item, index) =>
    Object.assign(item, { width: elements[index].offsetWidth, height: elements[index].offsetHeight }),
  );
  layOutTree(items);
  items.forEach(({ x, y, width }, index) =>
    Object.assign(elements[index].style, { left: `${x - width / 2}px`, top: `${y}px` }),
  );
  for (const item of items) {
    const children = item.children.toSorted((a, b) => isActive(a) - isActive(b)); // an active edge is drawn on top
    edges.append(...children.map((child) => createSvg("path", { class: child.status, d: traceEdge(item, child) })));
  }
  if (!view.isManual) panToActivePath(items);
  applyView();
  const [left, right] = getExtent(items, getColumns);
  return right - left;
}

const listVisibleItems = () => flattenTree(buildVisibleTree(shown.tree, { robot: shown.robot, toggled, detail }));

function redrawTree() {
  if (!shown) return;
  const isDetailFixed = view.isManual || toggled.size > 0; // so that the user's click or zoom changes nothing else
  const details = isDetailFixed ? [detail] : DETAILS;
  detail = details[0];
  const items = listVisibleItems();
  if (items.length > MAX_DIAGRAM_NODES && !isFormChosen) byId("tree-form").value = "outline";
  if (pane.classList.toggle("outline", byId("tree-form").value === "outline")) {
    const elements = items.map(createNode);
    items.forEach((item, index) => (elements[index].style.marginLeft = `${16 * item.depth}px`));
    return pane.replaceChildren(...elements);
  }
  for (detail of details) if (drawDiagram(listVisibleItems()) <= pane.clientWidth - 2 * MARGIN) break;
}

/** Draw `tree` for `robot`, or for all robots if that is empty. A null `tree` stops the redrawing. */
export function drawTree(tree, robot) {
  shown = tree && { tree, robot };
  redrawTree();
}

pane.addEventListener(
  "wheel",
  (event) => {
    if (!byId("diagram")) return;
    event.preventDefault();
    const bounds = pane.getBoundingClientRect();
    const [x, y] = [event.clientX - bounds.left, event.clientY - bounds.top];
    const scale = Math.min(Math.max(view.scale * 1.15 ** -Math.sign(event.deltaY), 0.25), 4);
    const ratio = scale / view.scale;
    Object.assign(view, { x: x - (x - view.x) * ratio, y: y - (y - view.y) * ratio, scale, isManual: true });
    applyView();
  },
  { passive: false },
);

pane.addEventListener(
  "pointerdown",
  (event) => byId("diagram") && !event.target.closest(".expandable") && pane.setPointerCapture(event.pointerId),
);
pane.addEventListener("pointermove", (event) => {
  if (!pane.hasPointerCapture(event.pointerId) || !(event.movementX || event.movementY)) return;
  Object.assign(view, { x: view.x + event.movementX, y: view.y + event.movementY, isManual: true });
  applyView();
});

byId("tree-form").onchange = () => {
  isFormChosen = true;
  redrawTree();
};
byId("reset-view").onclick = () => {
  Object.assign(view, { scale: 1, isManual: false });
  toggled.clear();
  redrawTree();
};
new ResizeObserver(redrawTree).observe(pane);
