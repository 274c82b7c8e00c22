// Selects the nodes to show: one robot's, with the active path expanded and the rest collapsed.

const MAX_ROW_CHARACTERS = 50; // children with longer labels in all are reduced to the active ones and the next

/** How much of the tree is shown, from most to least. The page uses the first that fits. */
export const DETAILS = ["active and next", "active", "deepest active"];

const countDescendants = (node) => (node.children ?? []).reduce((sum, child) => sum + 1 + countDescendants(child), 0);

export const isActive = (node) => node?.status === "RUNNING" || node?.status === "FAILURE";

const measureActiveDepth = (node) =>
  isActive(node)
    ? 1 + (node.children ?? []).reduce((depth, child) => Math.max(depth, measureActiveDepth(child)), 0)
    : 0;

/** Return whether the subtree of `node` is for `robot`, or null if it names no agent. */
function concernsRobot(node, robot) {
  const results = (node.children ?? []).map((child) => concernsRobot(child, robot));
  if (node.agents) results.push(node.agents.includes(robot));
  return results.includes(true) || (results.includes(false) ? false : null);
}

/** Return the children of `node` for `robot`. A sequence keeps all, since the robot waits for the others' steps. */
function listChildren(node, robot, isInIntention) {
  const children = node.children ?? [];
  if (!robot || (isInIntention && node.kind !== "parallel")) return children;
  return children.filter((child) => concernsRobot(child, robot) !== false);
}

/** Replace each run of inactive `items` with a single node, unless the user has expanded that. */
function omitSiblings(items, key, { toggled, detail }) {
  const characterCount = items.reduce((sum, item) => sum + item.name.length + 4, 0);
  const keepsNext = detail === DETAILS[0];
  if ((keepsNext && characterCount <= MAX_ROW_CHARACTERS) || toggled.get(`${key}/…`)) return items;
  const hasActive = items.some(isActive);
  const groups = [];
  items.forEach((item, index) => {
    const isKept = hasActive ? isActive(item) || (keepsNext && isActive(items[index - 1])) : index < 2;
    if (isKept) groups.push(item);
    else if (Array.isArray(groups.at(-1))) groups.at(-1).push(item);
    else groups.push([item]);
  });
  return groups.map((group) => {
    if (!Array.isArray(group)) return group;
    if (group.length === 1 && keepsNext) return group[0];
    const isDone = group.every((item) => item.status === "SUCCESS");
    const [name, status] = isDone ? [`${group.length} done`, "SUCCESS"] : [`${group.length} more`, "INVALID"];
    return { key: `${key}/…`, name, kind: "omitted", status, children: [], isExpandable: true, isExpanded: false };
  });
}

/**
 * Return the visible tree. `options` has the `robot`, the `detail`, and `toggled`, which maps the key of each node
 * that the user has clicked to whether it is expanded.
 */
export function buildVisibleTree(node, options, key = "", isInIntention = false, isPreferred = true) {
  const isInside = isInIntention || Boolean(node.agents);
  const all = listChildren(node, options.robot, isInside);
  const isExpanded = options.toggled.get(key) ?? (!key || (isActive(node) && isPreferred));
  const depths = all.map((child) => (options.detail === DETAILS.at(-1) ? measureActiveDepth(child) : 0));
  const deepestIndex = depths.indexOf(Math.max(...depths));
  const nameCounts = new Map();
  const children = (isExpanded ? all : []).map((child, index) => {
    nameCounts.set(child.name, (nameCounts.get(child.name) ?? 0) + 1);
    const childKey = `${key}/${child.name}#${nameCounts.get(child.name)}`;
    return buildVisibleTree(child, options, childKey, isInside, !depths[index] || index === deepestIndex);
  });
  const expansion = { isExpanded, isExpandable: all.length > 0, hiddenCount: isExpanded ? 0 : countDescendants(node) };
  return { ...node, ...expansion, key, children: omitSiblings(children, key, options) };
}

/** Return `item` and its descendants in depth-first order, each with its `depth`. */
export function flattenTree(item, depth = 0) {
  return [Object.assign(item, { depth }), ...item.children.flatMap((child) => flattenTree(child, depth + 1))];
}
