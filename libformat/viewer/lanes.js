// A lane for each thread of a trace: its states, under them its waits, and under those its calls.
import { followDrag, h, hideTip, hint, legend, onKeys, palette, penFor, showTip, writeWithin } from "./dom.js";
import { clamp, countText, durationText, roundedUp } from "./numbers.js";
import { go, stateNumber } from "./state.js";

const LANE = { names: 170, axis: 22, row: 17, padding: 7, deepest: 12 };
const LEAST_SPAN_NS = 200;
const [STATES_TRACK, CALLS_TRACK, MOMENTS_TRACK] = [0, 2, 3];

/** @typedef {{ track: Track, from: Float64Array, row: Uint8Array, isMoments: boolean }} PlacedTrack */
/** @typedef {{ title: string, top: number, height: number, tracks: PlacedTrack[] }} Lane */

/**
 * @param {Track} track
 * @param {number} kind
 * @param {number} firstRow
 * @returns {PlacedTrack}
 */
function placeTrack(track, kind, firstRow) {
  const from = Float64Array.from(track.step);
  const row = new Uint8Array(from.length).fill(firstRow);
  /** @type {number[]} */
  const openUntil = [];
  for (let i = 0; i < from.length; i++) {
    from[i] += from[i - 1] ?? 0;
    if (kind !== CALLS_TRACK) continue;
    while (openUntil[openUntil.length - 1] <= from[i]) openUntil.pop();
    row[i] += Math.min(openUntil.length, LANE.deepest);
    openUntil.push(from[i] + track.length[i]);
  }
  return { track, from, row, isMoments: kind === MOMENTS_TRACK };
}

/**
 * @param {TraceData} data
 * @returns {Lane[]}
 */
export function placeLanes(data) {
  let top = 0;
  return [...data.lanes]
    .sort((a, b) => a.pid - b.pid || a.tid - b.tid)
    .map((lane) => {
      let rows = 0;
      const tracks = lane.tracks.map((track, kind) => {
        const placed = placeTrack(track, kind, kind === STATES_TRACK || kind === MOMENTS_TRACK ? 0 : rows);
        rows = placed.row.reduce((most, row) => Math.max(most, row + 1), Math.max(rows, 1));
        return placed;
      });
      const height = rows * LANE.row + LANE.padding;
      top += height;
      return { title: lane.tid ? `${lane.tid} ${lane.name ?? ""}` : "trace", top: top - height, height, tracks };
    });
}

export class LaneView {
  /**
   * @param {TraceData} data
   * @param {Lane[]} lanes
   */
  constructor(data, lanes) {
    this.data = data;
    this.lanes = lanes;
    this.from = data.from;
    this.until = data.until;
    this.width = 0;
    this.scrolled = 0;
    this.band = h("div", { class: "band", hidden: true });
    this.canvas = h("canvas", {
      id: "lanes",
      tabindex: 0,
      role: "application",
      "aria-label": "Threads over time",
      keydown: this.keys(),
      mouseleave: hideTip,
      mousemove: (event) => showTip(event, this.describe(event)),
      pointerdown: (event) => this.drag(event),
      wheel: (event) => this.wheel(event),
    });
    this.spacer = h("div", {}, h("div", { class: "pinned" }, this.canvas, this.band));
    this.scroller = h(
      "div",
      { class: "scroller", tabindex: -1, scroll: () => this.paint(this.scroller.scrollTop) },
      this.spacer,
    );
  }

  /** @type {(ns: number) => number} */
  xOf = (ns) => LANE.names + ((ns - this.from) / (this.until - this.from)) * (this.width - LANE.names);

  /** @type {(x: number) => number} */
  timeAt = (x) =>
    this.from + ((Math.max(x, LANE.names) - LANE.names) / (this.width - LANE.names)) * (this.until - this.from);

  /**
   * @param {number} from
   * @param {number} until
   */
  show(from, until, isSmallStep = true) {
    const length = clamp(until - from, LEAST_SPAN_NS, this.data.until - this.data.from);
    const start = clamp(from, this.data.from, this.data.until - length);
    go({ from: Math.round(start), until: Math.round(start + length) }, isSmallStep && stateNumber("from") >= 0);
  }

  /** @param {number} factor */
  zoom(factor, around = (this.from + this.until) / 2) {
    this.show(around - (around - this.from) * factor, around + (this.until - around) * factor);
  }

  /** @param {number} part Of what is shown. */
  pan(part) {
    const step = (this.until - this.from) * part;
    this.show(this.from + step, this.until + step);
  }

  keys() {
    const [closer, further] = [() => this.zoom(0.5), () => this.zoom(2)];
    return onKeys({
      "+": closer,
      "=": closer,
      "-": further,
      ArrowLeft: () => this.pan(-0.2),
      ArrowRight: () => this.pan(0.2),
      Escape: () => go({ from: null, until: null }),
    });
  }

  /** @param {WheelEvent} event */
  wheel(event) {
    const isZoom = event.ctrlKey || event.metaKey;
    if (!isZoom && Math.abs(event.deltaX) <= Math.abs(event.deltaY)) return;
    event.preventDefault();
    if (isZoom) this.zoom(Math.exp(clamp(event.deltaY, -60, 60) / 150), this.timeAt(event.offsetX));
    else this.pan(event.deltaX / this.width);
  }

  /** @param {PointerEvent} event */
  drag(event) {
    followDrag(event, (left, right, isDone) => {
      this.band.hidden = isDone;
      this.band.style.cssText = `left:${left}px;width:${right - left}px`;
      if (isDone && right - left > 4) this.show(this.timeAt(left), this.timeAt(right), false);
    });
  }

  /** @param {MouseEvent} event */
  describe({ offsetX, offsetY }) {
    const y = offsetY - LANE.axis + this.scrolled;
    const lane = this.lanes.find(({ top, height }) => y >= top && y < top + height);
    if (!lane || offsetX < LANE.names) return lane ? [lane.title] : [];
    const [early, late, wanted] = [
      this.timeAt(offsetX - 2),
      this.timeAt(offsetX + 2),
      Math.floor((y - lane.top - 3) / LANE.row),
    ];
    return lane.tracks.flatMap(({ track, from, row }) => {
      const i = from.findLastIndex(
        (start, at) => row[at] === wanted && start <= late && start + track.length[at] >= early,
      );
      if (i < 0) return [];
      const more = track.count[i] > 1 ? `, with ${countText(track.count[i] - 1)} shorter ones` : "";
      return [
        this.data.texts[track.label[i]] + more,
        `${track.length[i] ? `${durationText(track.length[i])}, ` : ""}at ${(from[i] / 1e9).toFixed(6)} s`,
      ];
    });
  }

  /**
   * @param {CanvasRenderingContext2D} pen
   * @param {(name: string) => string} color
   * @param {PlacedTrack} placed
   * @param {number} top
   */
  paintTrack(pen, color, { track, from, row, isMoments }, top) {
    const paintedUntil = new Float64Array(LANE.deepest + 4);
    for (let i = 0; i < from.length && from[i] <= this.until; i++) {
      if (from[i] + track.length[i] < this.from) continue;
      const left = Math.max(LANE.names, this.xOf(from[i]));
      const right = Math.min(this.width, Math.max(left + 1, this.xOf(from[i] + track.length[i])));
      const [style, y] = [this.data.texts[track.style[i]], top + row[i] * LANE.row];
      if (right < paintedUntil[row[i]] + 0.5 && style !== "lost") continue;
      paintedUntil[row[i]] = right;
      pen.fillStyle = color(!isMoments || style === "lost" ? style : style === "user" ? "mark" : "faint");
      if (isMoments) pen.fillRect(left, y - 2, 1.5, style === "lost" || style === "user" ? LANE.row : 3);
      else pen.fillRect(left, y, right - left, LANE.row - 1);
      const room = !isMoments
        ? right - left
        : style === "user"
          ? Math.min(200, this.xOf(from[i + 1] ?? Infinity) - left)
          : 0;
      if (room < 28) continue;
      pen.fillStyle = color("text");
      writeWithin(pen, this.data.texts[track.label[i]], left + 4, y + LANE.row / 2, room - 8);
    }
  }

  /** @param {number} scrolled */
  paint(scrolled) {
    const height = this.scroller.clientHeight;
    const [pen, color] = [penFor(this.canvas, this.width, height), palette()];
    this.scrolled = scrolled;
    for (const lane of this.lanes) {
      const top = LANE.axis + lane.top - scrolled;
      if (top + lane.height < 0 || top > height) continue;
      pen.fillStyle = color("rule");
      pen.fillRect(0, top + lane.height - 1, this.width, 1);
      pen.fillStyle = color("text");
      writeWithin(pen, lane.title, 0, top + 3 + LANE.row / 2, LANE.names - 8);
      for (const track of lane.tracks) this.paintTrack(pen, color, track, top + 3);
    }
    pen.fillStyle = color("page");
    pen.fillRect(0, 0, this.width, LANE.axis);
    pen.fillStyle = color("faint");
    const every = roundedUp(((this.until - this.from) * 110) / this.width);
    for (let at = Math.ceil(this.from / every) * every; at < this.until; at += every) {
      pen.fillRect(this.xOf(at), 4, 1, LANE.axis - 6);
      pen.fillText(
        `${(at / 1e9).toFixed(clamp(9 - Math.floor(Math.log10(every)), 0, 9))} s`,
        this.xOf(at) + 4,
        LANE.axis / 2,
      );
    }
  }

  /** @returns {Child[]} */
  view() {
    const { from, until, grain } = this.data;
    const isZoomed = stateNumber("from") >= from && stateNumber("from") < stateNumber("until");
    const last = this.lanes.at(-1);
    [this.from, this.until] = isZoomed
      ? [stateNumber("from"), stateNumber("until")]
      : [from, Math.max(until, from + 1)];
    this.spacer.style.height = `${LANE.axis + (last ? last.top + last.height : 0)}px`;
    queueMicrotask(() => {
      this.width = this.scroller.clientWidth;
      this.scroller.scrollTop = this.scrolled;
      this.paint(this.scroller.scrollTop);
    });
    /** @type {(id: string, label: string, click: () => void) => HTMLElement} */
    const button = (id, label, click) => h("button", { id, click }, label);
    return [
      h(
        "div",
        { class: "bar" },
        button("closer", "Zoom in", () => this.zoom(0.5)),
        button("further", "Zoom out", () => this.zoom(2)),
        button("whole", "All", () => go({ from: null, until: null })),
        h("span", { id: "shown", class: "hint grow" }, durationText(this.until - this.from)),
        legend([
          ["running", "running"],
          ["waiting for a CPU", "waiting"],
          ["sleeping", "sleeping"],
          ["uninterruptible", "uninterruptible"],
          ["lock", "lock"],
          ["I/O", "io"],
          ["pipe or socket", "ipc"],
          ["call or region", "user"],
          ["lost", "lost"],
        ]),
      ),
      this.scroller,
      hint(
        "Drag, Ctrl with the wheel, + and − zoom; the arrows move; Escape shows all. Ticks are wake-ups, faults and signals.",
        grain > 0 &&
          ` Neighbours within ${durationText(grain)} were merged; make the page with --since and --until to see each.`,
      ),
    ];
  }
}
