// A lane for each thread of a trace: its states, under them its waits, and under those its calls.
import { followDrag, h, hideTip, hint, legend, onKeys, palette, penFor, showTip, writeWithin } from "./dom.js";
import { clamp, countText, durationText, roundedUp } from "./numbers.js";
import { go, stateNumber } from "./state.js";

const LANE = { names: 170, axis: 22, row: 17, padding: 7, deepest: 12 };
const LEAST_SPAN_NS = 200;
const [STATES_TRACK, WAITS_TRACK, CALLS_TRACK, MOMENTS_TRACK] = [0, 1, 2, 3];

/** @typedef {{ track: Track, from: Float64Array, row: Uint8Array, isMoments: boolean }} PlacedTrack */
/** @typedef {{ tid: number, title: string, top: number, height: number, tracks: PlacedTrack[] }} Lane */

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
      return {
        tid: lane.tid,
        title: lane.tid ? `${lane.tid} ${lane.name ?? ""}` : "trace",
        top: top - height,
        height,
        tracks,
      };
    });
}

/**
 * The slice of a row that is at a time, or else the nearest within reach; or -1.
 * @param {PlacedTrack} placed
 * @param {number} wanted The row.
 * @param {number} time
 * @param {number} reach
 */
function sliceAt({ track, from, row }, wanted, time, reach) {
  let nearest = -1;
  for (let i = 0, least = reach; i < from.length && from[i] <= time + reach; i++) {
    const distance = Math.max(from[i] - time, time - from[i] - track.length[i], 0);
    if (row[i] === wanted && distance <= least) [nearest, least] = [i, distance];
  }
  return nearest;
}

/**
 * The state that chooses a wait, and shows it with a margin.
 * @param {number} tid
 * @param {number} from
 * @param {number} length
 */
export function waitInView(tid, from, length) {
  const margin = Math.max(length / 4, LEAST_SPAN_NS);
  return {
    view: "lanes",
    thread: tid,
    wait: from,
    from: Math.max(0, Math.round(from - margin)),
    until: Math.round(from + length + margin),
  };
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
    this.status = h("p", { id: "wait", class: "hint reading", "aria-live": "polite" });
    this.band = h("div", { class: "band", hidden: true });
    this.canvas = h("canvas", {
      id: "lanes",
      tabindex: 0,
      role: "application",
      "aria-label": "Threads over time",
      keydown: onKeys({ ...this.keys(), ...this.focusedKeys() }),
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

  /** The chosen thread's lane, and its chosen wait or -1. */
  chosen() {
    const lane = this.lanes.find(({ tid }) => tid === stateNumber("thread"));
    const waits = lane?.tracks[WAITS_TRACK];
    const time = stateNumber("wait");
    const at = waits && time >= 0 ? waits.from.findLastIndex((start) => start <= time) : -1;
    return { lane, waits, at };
  }

  /**
   * Chooses a wait, and moves the view to it if it is outside.
   * @param {Lane} lane
   * @param {number} at
   */
  choose(lane, at) {
    const { from, track } = lane.tracks[WAITS_TRACK];
    go({ thread: lane.tid, wait: from[at] }, true);
    if (from[at] > this.until || from[at] + track.length[at] < this.from)
      this.pan((from[at] - (this.from + this.until) / 2) / (this.until - this.from));
  }

  /** @param {number} step To the next or the previous wait of the same thread. */
  stepWait(step) {
    const { lane, waits, at } = this.chosen();
    if (lane && waits && at >= 0) this.choose(lane, clamp(at + step, 0, waits.from.length - 1));
    else this.stepLane(1);
  }

  /** @param {number} step To the next or the previous thread that has waits. */
  stepLane(step) {
    const lanes = this.lanes.filter(({ tracks }) => tracks[WAITS_TRACK].from.length);
    const { lane: current, at } = this.chosen();
    const lane = lanes[current && at >= 0 ? clamp(lanes.indexOf(current) + step, 0, lanes.length - 1) : 0];
    const waits = lane?.tracks[WAITS_TRACK];
    if (lane) this.choose(lane, sliceAt(waits, waits.row[0], Math.max(stateNumber("wait"), this.from), Infinity));
  }

  /** These work wherever the focus is, while the lanes are shown. */
  keys() {
    /** @type {(action: () => void) => () => void} */
    const ifShown = (action) => () => this.canvas.isConnected && action();
    const [closer, further] = [ifShown(() => this.zoom(0.5)), ifShown(() => this.zoom(2))];
    return {
      "+": closer,
      "=": closer,
      "-": further,
      n: ifShown(() => this.stepWait(1)),
      p: ifShown(() => this.stepWait(-1)),
      ArrowLeft: ifShown(() => this.pan(-0.2)),
      ArrowRight: ifShown(() => this.pan(0.2)),
      Escape: ifShown(() => go({ from: null, until: null, thread: null, wait: null })),
    };
  }

  focusedKeys() {
    const zoomToWait = () => {
      const { lane, waits, at } = this.chosen();
      if (lane && waits && at >= 0) go(waitInView(lane.tid, waits.from[at], waits.track.length[at]));
    };
    return { ArrowUp: () => this.stepLane(-1), ArrowDown: () => this.stepLane(1), Enter: zoomToWait };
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
    const [time, wanted] = [this.timeAt(offsetX + 0.5), Math.floor((y - lane.top - 3) / LANE.row)];
    return lane.tracks.flatMap((placed) =>
      this.sliceText(placed, sliceAt(placed, wanted, time, this.timeAt(offsetX + 2.5) - time)),
    );
  }

  /**
   * @param {PlacedTrack} placed
   * @param {number} i
   */
  sliceText({ track, from }, i) {
    if (i < 0) return [];
    const more = track.count[i] > 1 ? `, with ${countText(track.count[i] - 1)} shorter ones` : "";
    return [
      this.data.texts[track.label[i]] + more,
      `${track.length[i] ? `${durationText(track.length[i])}, ` : ""}at ${(from[i] / 1e9).toFixed(6)} s`,
    ];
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
    const { lane, waits, at } = this.chosen();
    if (lane && waits && at >= 0) {
      const [left, right] = [0, waits.track.length[at]].map((ns) =>
        clamp(this.xOf(waits.from[at] + ns), LANE.names, this.width),
      );
      pen.strokeStyle = color("text");
      pen.strokeRect(left, LANE.axis + lane.top - scrolled + 3 + waits.row[at] * LANE.row, right - left, LANE.row - 1);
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
    const [start, end] = [Math.max(stateNumber("from"), from), Math.min(stateNumber("until"), until)];
    const last = this.lanes.at(-1);
    const { lane, waits, at } = this.chosen();
    [this.from, this.until] = start < end ? [start, end] : [from, Math.max(until, from + 1)];
    this.spacer.style.height = `${LANE.axis + (last ? last.top + last.height : 0)}px`;
    this.status.textContent = lane && waits && at >= 0 ? `${lane.title}: ${this.sliceText(waits, at).join("; ")}` : "";
    queueMicrotask(() => {
      const lowest = lane ? LANE.axis + lane.top + lane.height - this.scroller.clientHeight : 0;
      this.width = this.scroller.clientWidth;
      this.scroller.scrollTop = lane ? clamp(this.scrolled, lowest, lane.top) : this.scrolled;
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
      this.status,
      this.scroller,
      hint(
        "Drag, Ctrl with the wheel, + and − zoom; Left and Right move; Escape shows all. The keys n and p choose a wait, ",
        "Up and Down its thread, and Enter zooms to it. Ticks are wake-ups, faults and signals.",
        grain > 0 &&
          ` Neighbours within ${durationText(grain)} were merged; make the page with --since and --until to see each.`,
      ),
    ];
  }
}
