// The frames of a flame graph, from the root down or from the leaves up. Each is made when it is needed.

/**
 * @typedef {object} Frame
 * @property {number} fn
 * @property {number} weight
 * @property {number} samples
 * @property {number} older The weight before, in a comparison.
 * @property {() => Frame[]} expand
 * @property {Frame[]} [children]
 */

/**
 * @param {import("./model.js").Slice} slice
 * @param {number} node
 * @returns {Frame}
 */
export function topDown(slice, node = 0) {
  const { weight, samples, older } = slice;
  const { functionOf, end } = weight.model;
  const expand = () => {
    const children = [];
    for (let child = node + 1; child < end[node]; child = end[child])
      if (weight.total(child) || older?.total(child)) children.push(topDown(slice, child));
    return children;
  };
  return {
    fn: functionOf[node],
    weight: weight.total(node),
    samples: samples.total(node),
    older: older?.total(node) ?? 0,
    expand,
  };
}

/**
 * @param {import("./model.js").Slice} slice
 * @param {number[]} stacks Two nodes for each: its leaf, and the frame to go by.
 * @returns {Frame[]}
 */
function groupStacks(slice, stacks) {
  const { functionOf, parent } = slice.weight.model;
  /** @type {Map<number, Frame & { rest: number[] }>} */
  const groups = new Map();
  for (let i = 0; i < stacks.length; i += 2) {
    const [leaf, node] = [stacks[i], stacks[i + 1]];
    let frame = groups.get(functionOf[node]);
    if (!frame) {
      /** @type {number[]} */
      const rest = [];
      frame = { fn: functionOf[node], weight: 0, samples: 0, older: 0, rest, expand: () => groupStacks(slice, rest) };
      groups.set(frame.fn, frame);
    }
    frame.weight += slice.weight.self(leaf);
    frame.samples += slice.samples.self(leaf);
    frame.older += slice.older?.self(leaf) ?? 0;
    if (parent[node]) frame.rest.push(leaf, parent[node]);
  }
  return [...groups.values()];
}

/**
 * @param {import("./model.js").Slice} slice
 * @returns {Frame}
 */
export function bottomUp(slice) {
  const expand = () => {
    const stacks = [];
    const { end } = slice.weight.model;
    for (
      let node = 1;
      node < end.length;
      node = slice.weight.total(node) || slice.older?.total(node) ? node + 1 : end[node]
    )
      if (slice.weight.self(node) || slice.older?.self(node)) stacks.push(node, node);
    return groupStacks(slice, stacks);
  };
  return { ...topDown(slice), expand };
}

/**
 * Heaviest first.
 * @param {Frame} frame
 */
export function childrenOf(frame) {
  return (frame.children ??= frame.expand().sort((a, b) => b.weight - a.weight || b.older - a.older));
}
