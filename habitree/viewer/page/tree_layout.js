// Lays out a tree from the top down. Subtrees are packed as closely as their contours allow.

const SIBLING_GAP = 8;
const LEVEL_GAP = 14;

/** Set each child's `offset` from its parent's centre. Return the subtree's [left, right] extent at each depth. */
function packSubtree(item) {
  const contour = [];
  for (const child of item.children) {
    const extents = packSubtree(child);
    const clearances = extents.slice(0, contour.length).map(([left], depth) => contour[depth][1] + SIBLING_GAP - left);
    child.offset = clearances.length ? Math.max(...clearances) : 0;
    extents.forEach(([left, right], depth) => {
      contour[depth] = [contour[depth]?.[0] ?? left + child.offset, right + child.offset];
    });
  }
  const centre = contour.length ? (contour[0][0] + contour[0][1]) / 2 : 0;
  for (const child of item.children) child.offset -= centre;
  return [[-item.width / 2, item.width / 2], ...contour.map(([left, right]) => [left - centre, right - centre])];
}

/** Set the centre `x` and the top `y` of `items`, which are in depth-first order and have a `width` and a `height`. */
export function layOutTree(items) {
  packSubtree(items[0]);
  const heights = [];
  for (const { depth, height } of items) heights[depth] = Math.max(heights[depth] ?? 0, height);
  const tops = heights.map((_, depth) => heights.slice(0, depth).reduce((sum, height) => sum + height + LEVEL_GAP, 0));
  items[0].x = 0;
  for (const item of items) {
    item.y = tops[item.depth];
    for (const child of item.children) child.x = item.x + child.offset;
  }
}

/** Return the SVG path of the edge from `parent` to `child`. */
export const traceEdge = (parent, child) =>
  `M${parent.x},${parent.y + parent.height}V${child.y - LEVEL_GAP / 2}H${child.x}V${child.y}`;
