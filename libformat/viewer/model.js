// A profile's tree of stacks, and the sums over what is selected. Weights give shares.
import { countText, durationText, sizeText, sumOf } from "./numbers.js";
import { stateNumber, stateText } from "./state.js";

export const FRAME_KINDS = ["other", "application", "program", "library", "kernel", "jit"];
/** @type {ContextColumn[]} */
export const FILTERS = ["cgroup", "application", "pid", "tid", "cpu"];
export const NEWER = 1;
export const OLDER = 2;

export class Model {
  /** @param {ProfileData} data */
  constructor(data) {
    const { rise } = data.nodes;
    this.data = data;
    this.names = data.functions.name;
    this.functionOf = Int32Array.from(data.nodes.function);
    this.parent = new Int32Array(rise.length);
    /** The first node after a node's subtree. */
    this.end = new Int32Array(rise.length).fill(rise.length);
    for (let node = 1; node < rise.length; node++) {
      let above = node - 1;
      for (let left = rise[node]; left; left--, above = this.parent[above]) this.end[above] = node;
      this.parent[node] = above;
    }
    /** Rows are in order of node, so those of a subtree follow each other. */
    this.firstRow = new Int32Array(rise.length + 1).fill(data.rows.step.length);
    for (let row = 0, node = 0, next = 0; row < data.rows.step.length; row++)
      for (node += data.rows.step[row]; next <= node; next++) this.firstRow[next] = row;
    this.rowContext = Int32Array.from(data.rows.context);
    this.rowWeight = Float64Array.from(data.rows.weight);
    this.rowSamples = Float64Array.from(data.rows.samples);
    /** The image that each row's samples fell in. */
    this.rowImage = new Int32Array(data.rows.step.length);
    for (let row = 0, node = 0; row < data.rows.step.length; row++)
      this.rowImage[row] = data.functions.image[this.functionOf[(node += data.rows.step[row])]];
    this.contextWeight = this.weightsByContext(-1);
    /** @type {Slice | undefined} */
    this.last = undefined;
  }

  /** @param {number} image Only the samples in it count, unless it is -1. */
  weightsByContext(image) {
    const weights = new Float64Array(this.data.contexts.event.length);
    for (let row = 0; row < this.rowContext.length; row++)
      if (image < 0 || this.rowImage[row] === image) weights[this.rowContext[row]] += this.rowWeight[row];
    return weights;
  }

  /** The image that the samples are limited to, or -1. */
  image() {
    return stateNumber("image", this.data.functions.images.length);
  }

  /** @param {number} fn Markers such as [truncated], and applications, are no functions. */
  isFunction(fn) {
    return !["other", "application"].includes(this.kindOf(fn));
  }

  /** The function that was chosen, or else the one that the flame graph is zoomed to; or -1. */
  chosenFunction() {
    const zoomed = Number(stateText("zoom").split(".").at(-1) || -1);
    const chosen = stateNumber("function", this.names.length);
    return chosen >= 0 ? chosen : zoomed in this.names && this.isFunction(zoomed) ? zoomed : -1;
  }

  /** @param {number} fn */
  imageOf(fn) {
    return this.data.functions.images[this.data.functions.image[fn]];
  }

  /** @param {number} fn */
  kindOf(fn) {
    return FRAME_KINDS[this.data.functions.kind[fn]];
  }

  /**
   * @param {ContextColumn} column
   * @param {number} id
   */
  label(column, id) {
    if (column === "cgroup") return this.data.contexts.cgroups[id] ?? "?";
    if (column === "application") return this.names[id] ?? "?";
    const { contexts } = this.data;
    const owner = column === "cpu" ? undefined : this.names[contexts.application[contexts[column].lastIndexOf(id)]];
    return id < 0 ? "all" : owner ? `${id} (${owner})` : String(id);
  }

  /** @returns {[number, number] | undefined} The first and last selected interval. */
  span() {
    const [first, last] = stateText("span")
      .split("-")
      .map((text) => (/^\d+$/.test(text) ? Number(text) : NaN));
    return first <= last && last < this.data.intervals.length ? [first, last] : undefined;
  }

  event() {
    return Math.max(0, stateNumber("event", this.data.events.length));
  }

  /**
   * For each context: NEWER, OLDER, or 0 if the state leaves it out.
   * @param {[number, number] | undefined} span
   */
  sides(span) {
    const { contexts } = this.data;
    const event = this.event();
    const filters = FILTERS.map((column) => ({ ids: contexts[column], id: stateNumber(column) })).filter(
      ({ id }) => id >= 0,
    );
    return Uint8Array.from(contexts.event, (own, i) => {
      if (own !== event || filters.some(({ ids, id }) => ids[i] !== id)) return 0;
      if (contexts.older[i]) return OLDER;
      return !span || (contexts.interval[i] >= span[0] && contexts.interval[i] <= span[1]) ? NEWER : 0;
    });
  }

  /** What the state selects. */
  slice() {
    const key = ["event", "span", "image", ...FILTERS].map(stateText).join();
    if (this.last?.key !== key) this.last = new Slice(this, key);
    return this.last;
  }

  /** @param {number} samples */
  samplesText(samples) {
    if (this.data.areCounts) return `${countText(samples)} instructions`;
    const unit = this.data.events[this.event()]?.unit;
    if (unit === "microseconds") return durationText(samples * 1000);
    if (unit === "bytes") return sizeText(samples);
    return `${countText(samples)} ${samples === 1 ? "sample" : "samples"}`;
  }
}

/** One quantity, for each node. */
export class Sums {
  /**
   * @param {Model} model
   * @param {Uint8Array} sides
   * @param {number} side
   * @param {Float64Array} values Of the rows.
   */
  constructor(model, sides, side, values) {
    const { rowContext, rowImage } = model;
    const image = model.image();
    const before = new Float64Array(values.length + 1);
    for (let row = 0; row < values.length; row++)
      before[row + 1] =
        before[row] + (sides[rowContext[row]] === side && (image < 0 || rowImage[row] === image) ? values[row] : 0);
    this.model = model;
    this.before = before;
    this.all = before[values.length];
  }

  /** @param {number} node */
  self(node) {
    return this.before[this.model.firstRow[node + 1]] - this.before[this.model.firstRow[node]];
  }

  /** @param {number} node */
  total(node) {
    return this.before[this.model.firstRow[this.model.end[node]]] - this.before[this.model.firstRow[node]];
  }

  /**
   * By group of functions. A stack counts once in a total, however often the group is on it.
   * @param {ArrayLike<number>} groupOf
   * @param {number} groups
   */
  by(groupOf, groups) {
    const { functionOf, end, data } = this.model;
    const application = FRAME_KINDS.indexOf("application");
    const [self, total, countedUntil] = [new Float64Array(groups), new Float64Array(groups), new Int32Array(groups)];
    for (let node = 1; node < end.length; node = this.total(node) ? node + 1 : end[node]) {
      const fn = functionOf[node];
      const group = groupOf[fn];
      if (data.functions.kind[fn] === application) continue;
      self[group] += this.self(node);
      if (node < countedUntil[group]) continue;
      total[group] += this.total(node);
      countedUntil[group] = end[node];
    }
    return { self, total };
  }

  /**
   * The totals of a function's callers and callees. A stack counts once for each pair.
   * @param {number} fn
   */
  neighbours(fn) {
    const { functionOf, parent, end } = this.model;
    /** @type {Map<number, { total: number, until: number }>[]} */
    const [callers, callees] = [new Map(), new Map()];
    /** @type {(sums: typeof callers, other: number, node: number) => void} */
    const add = (sums, other, node) => {
      const sum = sums.get(other) ?? { total: 0, until: 0 };
      if (node >= sum.until) sums.set(other, { total: sum.total + this.total(node), until: end[node] });
    };
    for (let node = 1; node < end.length; node = this.total(node) ? node + 1 : end[node]) {
      if (!this.total(node) || !parent[parent[node]]) continue;
      if (functionOf[node] === fn) add(callers, functionOf[parent[node]], node);
      if (functionOf[parent[node]] === fn) add(callees, functionOf[node], node);
    }
    return { callers, callees };
  }
}

export class Slice {
  /**
   * @param {Model} model
   * @param {string} key
   */
  constructor(model, key) {
    const { compares } = model.data;
    this.key = key;
    this.sides = model.sides(model.span());
    this.weight = new Sums(model, this.sides, NEWER, model.rowWeight);
    this.samples = new Sums(model, this.sides, NEWER, model.rowSamples);
    this.older = compares ? new Sums(model, this.sides, OLDER, model.rowWeight) : undefined;
    const { intervals, olderMs } = model.data;
    const [first, last] = model.span() ?? [0, intervals.length];
    const newerMs = sumOf(intervals.slice(first, last + 1).map(({ from, until }) => until - from));
    /** The older weight that counts as 100%. By rate, it is what the newer side would have had in that time. */
    this.olderWhole = olderMs && newerMs ? (this.weight.all * olderMs) / newerMs : (this.older?.all ?? 0);
  }
}

/**
 * @param {string[]} names
 * @returns {boolean[] | undefined} Which of them the search finds, if there is one.
 */
export function searchIn(names) {
  const wanted = stateText("search").trim().toLowerCase();
  return wanted ? names.map((name) => name.toLowerCase().includes(wanted)) : undefined;
}
