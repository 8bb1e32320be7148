// The flame graph. It hangs from its root, so that a deep one needs no scrolling to start reading.
import { emptyView, fill, h, hideTip, legend, onKeys, palette, penFor, showTip, writeWithin } from "./dom.js";
import { bottomUp, childrenOf, topDown } from "./frames.js";
import { searchIn } from "./model.js";
import { changeText, mostOf, percentText, share } from "./numbers.js";
import { chooser, go, link, stateChoice, stateText } from "./state.js";

const FRAME_HEIGHT = 20;
const LEAST_FRAME_WIDTH = 0.7;

/** @typedef {import("./frames.js").Frame} Frame */
/** @typedef {{ frame: Frame, above?: Box, x: number, width: number, depth: number }} Box */

/**
 * Rows of boxes. The frames down to the zoomed one have the whole width.
 * @param {Frame} root
 * @param {"weight" | "older"} size
 * @param {number} width
 */
function layOutFlame(root, size, width) {
  /** @type {Box} */
  let zoomed = { frame: root, x: 0, width, depth: 0 };
  const rows = [[zoomed]];
  for (const fn of stateText("zoom").split(".")) {
    const frame = childrenOf(zoomed.frame).find((child) => String(child.fn) === fn && child[size]);
    if (!frame) break;
    rows.push([(zoomed = { frame, above: zoomed, x: 0, width, depth: rows.length })]);
  }
  const scale = width / zoomed.frame[size];
  for (let row = [zoomed]; row.length;) {
    /** @type {Box[]} */
    const below = [];
    for (const above of row) {
      let { x } = above;
      for (const frame of childrenOf(above.frame)) {
        if (frame[size] * scale >= LEAST_FRAME_WIDTH)
          below.push({ frame, above, x, width: frame[size] * scale, depth: rows.length });
        x += frame[size] * scale;
      }
    }
    if (below.length) rows.push(below);
    row = below;
  }
  return { rows, zoomed };
}

/** @param {Box} box */
function zoomPath(box) {
  const path = [];
  for (let at = box; at.above; at = at.above) path.unshift(at.frame.fn);
  return path.join(".");
}

class Flame {
  /**
   * @param {import("./model.js").Model} model
   * @param {Frame} root
   * @param {"weight" | "older"} size
   * @param {number} width
   */
  constructor(model, root, size, width) {
    const { rows, zoomed } = layOutFlame(root, size, width);
    this.model = model;
    this.root = root;
    this.olderWhole = model.slice().olderWhole;
    this.rows = rows;
    this.zoomed = zoomed;
    this.current = zoomed;
    this.matches = searchIn(model.names);
    this.status = h("p", { id: "frame", class: "status", "aria-live": "polite" });
    this.cursor = h("div", { class: "cursor" });
    this.canvas = h("canvas", {
      id: "flame",
      tabindex: 0,
      role: "application",
      "aria-label": "Flame graph",
      keydown: this.keys(),
      click: (event) => this.open(this.boxAt(event)),
      mousemove: (event) => this.hover(event),
      mouseleave: () => this.leave(),
    });
    this.paint(penFor(this.canvas, width, rows.length * FRAME_HEIGHT));
    this.moveTo(zoomed);
  }

  /** @param {Frame} frame */
  change(frame) {
    return share(frame.weight, this.root.weight) - share(frame.older, this.olderWhole);
  }

  /** @param {CanvasRenderingContext2D} pen */
  paint(pen) {
    const color = palette();
    const boxes = this.rows.flat();
    const { compares } = this.model.data;
    const mostChange = compares ? Math.max(1, mostOf(boxes.map(({ frame }) => Math.abs(this.change(frame))))) : 1;
    for (const { frame, x, width, depth } of boxes) {
      const [y, inner] = [depth * FRAME_HEIGHT, width > 3 ? width - 1 : width];
      const opacity = (this.matches ? !this.matches[frame.fn] : depth < this.zoomed.depth) ? 0.3 : 1;
      pen.globalAlpha = opacity;
      pen.fillStyle = color(compares ? "application" : this.model.kindOf(frame.fn));
      pen.fillRect(x, y, inner, FRAME_HEIGHT - 1);
      if (compares) {
        pen.globalAlpha = opacity * Math.sqrt(Math.abs(this.change(frame)) / mostChange);
        pen.fillStyle = color(this.change(frame) > 0 ? "grew" : "shrank");
        pen.fillRect(x, y, inner, FRAME_HEIGHT - 1);
      }
      pen.globalAlpha = Math.max(opacity, 0.65);
      pen.fillStyle = color("text");
      writeWithin(pen, this.model.names[frame.fn], x + 4, y + FRAME_HEIGHT / 2, width - 8);
    }
  }

  /** @param {Frame} frame */
  describe(frame) {
    const { model, root } = this;
    const before = `before ${percentText(share(frame.older, this.olderWhole))}, ${changeText(this.change(frame))} points`;
    const numbers = `${percentText(share(frame.weight, root.weight))}, ${model.samplesText(frame.samples)}`;
    return [model.names[frame.fn], root.older ? `${numbers}; ${before}` : numbers, model.imageOf(frame.fn)];
  }

  /** @param {Box | undefined} box */
  moveTo(box) {
    if (!box) return;
    const [name, ...rest] = this.describe(box.frame);
    this.current = box;
    this.outline(box);
    fill(this.status, [
      this.hasCode(box) ? link({ view: "code", function: box.frame.fn }, {}, name) : h("b", {}, name),
      ...rest.map((text) => h("span", {}, text)),
    ]);
  }

  /** @param {Box} box */
  outline(box) {
    this.cursor.style.cssText = `left:${box.x}px;top:${box.depth * FRAME_HEIGHT}px;width:${box.width}px`;
  }

  leave() {
    hideTip();
    this.outline(this.current);
  }

  /** @param {Box} box */
  hasCode(box) {
    return this.model.isFunction(box.frame.fn);
  }

  /** @param {MouseEvent} event */
  boxAt({ offsetX, offsetY }) {
    return this.rows[Math.floor(offsetY / FRAME_HEIGHT)]?.find(({ x, width }) => offsetX >= x && offsetX < x + width);
  }

  /**
   * The line above the graph stays with the chosen frame, so that the mouse can reach its link.
   * @param {MouseEvent} event
   */
  hover(event) {
    const box = this.boxAt(event);
    this.outline(box ?? this.current);
    showTip(event, box ? this.describe(box.frame) : []);
  }

  /** @param {Box | undefined} box */
  open(box) {
    if (box === this.zoomed && this.hasCode(box)) go({ view: "code", function: box.frame.fn });
    else if (box) go({ zoom: zoomPath(box), function: null, body: null });
  }

  keys() {
    /** @type {(find: (box: Box) => Box | undefined) => () => void} */
    const move = (find) => () => {
      this.moveTo(find(this.current));
      this.cursor.scrollIntoView({ block: "nearest" });
    };
    /** @type {(step: number) => () => void} */
    const sideways = (step) => move((box) => this.rows[box.depth][this.rows[box.depth].indexOf(box) + step]);
    return onKeys({
      ArrowUp: move((box) => box.above),
      ArrowDown: move((box) => this.rows[box.depth + 1]?.find(({ above }) => above === box)),
      ArrowLeft: sideways(-1),
      ArrowRight: sideways(1),
      Enter: () => this.open(this.current),
      Escape: () => go({ zoom: null }),
    });
  }
}

/**
 * The share of the stacks that pass through such a node.
 * @param {import("./model.js").Sums} sums
 * @param {(node: number) => boolean} isWanted
 */
function shareUnder(sums, isWanted) {
  const { end } = sums.model;
  let sum = 0;
  for (let node = 1; node < end.length; node = isWanted(node) || !sums.total(node) ? end[node] : node + 1)
    if (isWanted(node)) sum += sums.total(node);
  return share(sum, sums.all);
}

/**
 * @param {import("./model.js").Model} model
 * @param {number} width
 * @returns {Child[]}
 */
export function flameView(model, width) {
  const { compares, hasStacks } = model.data;
  const slice = model.slice();
  const root = stateText("direction") === "up" ? bottomUp(slice) : topDown(slice);
  const side = stateChoice("widths", slice.older?.all && !root.weight ? ["before", "after"] : ["after", "before"]);
  const sums = side === "before" && slice.older ? slice.older : slice.weight;
  const widths =
    compares && chooser("widths", { after: "Widths after", before: "Widths before" }, {}, "segments", side);
  if (!sums.all)
    return [
      h("div", { class: "bar" }, widths),
      emptyView(`No samples are selected${compares ? ` on the side ${side}` : ""}.`),
    ];
  const gone = slice.older ? shareUnder(slice.older, (node) => !slice.weight.total(node)) : 0;
  const matches = searchIn(model.names);
  const flame = new Flame(model, root, sums === slice.weight ? "weight" : "older", width);
  return [
    h(
      "div",
      { class: "bar" },
      chooser("direction", { down: "Top-down", up: "Bottom-up" }, { zoom: null }),
      widths,
      sums === slice.weight &&
        gone > 0 &&
        link(
          { widths: "before" },
          { id: "gone", class: "chip" },
          `${percentText(gone)} of before is in stacks that are gone`,
        ),
      flame.zoomed.above && link({ zoom: null }, { id: "unzoom", class: "chip" }, "Zoom out"),
      matches &&
        h(
          "b",
          { id: "matched" },
          `Matched: ${percentText(shareUnder(sums, (node) => matches[model.functionOf[node]]))}`,
        ),
      h(
        "span",
        { class: "hint grow" },
        hasStacks
          ? "Click or Enter zooms; a second time, it opens the code."
          : "This profile has no call stacks; record with --callgraph.",
      ),
      legend(
        compares
          ? [
              [`${model.data.olderMs ? "rate" : "share"} grew`, "grew"],
              [`${model.data.olderMs ? "rate" : "share"} shrank`, "shrank"],
            ]
          : [
              ["program", "program"],
              ["library", "library"],
              ["kernel", "kernel"],
              ["JIT", "jit"],
            ],
      ),
    ),
    flame.status,
    h("div", { class: "stage" }, flame.canvas, flame.cursor),
  ];
}
