// The load over time, stacked by application. Selecting a span filters every view.
import { followDrag, h, hideTip, hint, legend, onKeys, showTip, svg } from "./dom.js";
import { gaugeLanes } from "./gauges.js";
import { NEWER } from "./model.js";
import { clamp, clockText, durationText, mostOf, percentText, share, sumOf } from "./numbers.js";
import { go } from "./state.js";

const PLOT = { left: 44, top: 16, height: 68, axis: 18 };
const NAMED_APPLICATIONS = 6;
const SEAMLESS_MS = 100;

/**
 * A gap takes little room however long it was, so that a night without samples hides nothing.
 * @param {ProfileData["intervals"]} intervals
 * @param {number} width
 */
function placeIntervals(intervals, width) {
  const recorded = Math.max(1, sumOf(intervals.map(({ from, until }) => until - from)));
  let end = 0;
  const places = intervals.map(({ from, until }, i) => {
    const jump = i ? from - intervals[i - 1].until : 0;
    const gap = Math.abs(jump) < SEAMLESS_MS ? 0 : clamp(jump, recorded / 200, recorded / 25);
    const start = end + gap;
    end = start + Math.max(until - from, recorded / 1000);
    return { start, end, gap, jump };
  });
  const scale = (width - PLOT.left - 1) / end;
  return places.map((place) => ({
    x: PLOT.left + place.start * scale,
    width: (place.end - place.start) * scale,
    gap: place.gap * scale,
    jump: place.jump,
  }));
}

/**
 * For each interval: the height of each leading application and, last, of the rest.
 * @param {import("./model.js").Model} model
 */
function stackApplications(model) {
  const { contexts, intervals, events } = model.data;
  const [sides, event] = [model.sides(undefined), model.event()];
  const all = intervals.map(() => 0);
  /** @type {Map<number, number>} */
  const totals = new Map();
  model.contextWeight.forEach((weight, i) => {
    if (contexts.event[i] !== event || contexts.older[i]) return;
    all[contexts.interval[i]] += weight;
    totals.set(contexts.application[i], (totals.get(contexts.application[i]) ?? 0) + weight);
  });
  const leaders = [...totals]
    .sort((a, b) => b[1] - a[1])
    .slice(0, NAMED_APPLICATIONS)
    .map(([fn]) => fn);
  const isLoad = Boolean(events[event]?.loads.every((load) => load >= 0));
  const heights = intervals.map(() => Array(NAMED_APPLICATIONS + 1).fill(0));
  (model.image() < 0 ? model.contextWeight : model.weightsByContext(model.image())).forEach((weight, i) => {
    const [at, rank] = [contexts.interval[i], leaders.indexOf(contexts.application[i])];
    if (sides[i] !== NEWER || !weight) return;
    const unit = isLoad ? events[event].loads[at] / all[at] : 1 / Math.max(1, intervals[at].until - intervals[at].from);
    heights[at][rank < 0 ? NAMED_APPLICATIONS : rank] += weight * unit;
  });
  /** @type {[string, string][]} */
  const layers = leaders.map((fn, rank) => [model.names[fn], `series-${rank}`]);
  if (totals.size > leaders.length) layers.push(["others", `series-${NAMED_APPLICATIONS}`]);
  return { heights, layers, isLoad };
}

/**
 * The times below, and the bookmarks above, as far as there is room for them.
 * @param {ProfileData["intervals"]} intervals
 * @param {ReturnType<typeof placeIntervals>} places
 * @param {number} width
 */
function timelineLabels(intervals, places, width) {
  const bottom = PLOT.top + PLOT.height;
  const withDate = intervals[intervals.length - 1].until - intervals[0].from > 43200e3;
  const room = withDate ? 190 : 110;
  const free = { time: 0, mark: 0 };
  return intervals.flatMap(({ from, zone, mark }, i) => {
    const { x, gap, jump } = places[i];
    const right = x + places[i].width;
    const parts = [];
    if (gap)
      parts.push(
        svg(
          "rect",
          { class: "gap", x: x - gap, y: PLOT.top, width: gap, height: PLOT.height },
          svg("title", {}, jump > 0 ? `Nothing was recorded for ${durationText(jump * 1e6)}` : "The clock went back"),
        ),
      );
    if (x >= free.time && x + room / 2 < width) {
      parts.push(
        svg("path", { class: "axis", d: `M${x} ${bottom}v5` }),
        svg("text", { x: x + 3, y: bottom + 14 }, clockText(from, zone, withDate)),
      );
      free.time = x + room;
    }
    if (mark) parts.push(svg("path", { class: "mark", d: `M${right} 3V${bottom}` }, svg("title", {}, mark)));
    if (mark && right >= free.mark) {
      const [text, isLate] = [mark.slice(0, 30), right > width - 200];
      parts.push(
        svg("text", { class: "mark", x: right + (isLate ? -4 : 4), y: 11, "text-anchor": isLate && "end" }, text),
      );
      free.mark = right + 7 * text.length;
    }
    return parts;
  });
}

/**
 * A triangle above each interval in which something happened.
 * @param {ProfileData} data
 * @param {ReturnType<typeof placeIntervals>} places
 */
function happeningMarks({ metrics }, places) {
  return [...new Set(metrics?.happenings.map(({ interval }) => interval))].map((i) =>
    svg("path", { class: "happening", d: `M${places[i].x + places[i].width / 2 - 5} ${PLOT.top - 9}h10l-5 8z` }),
  );
}

/** Whether Shift and an arrow move the span's start, and not its end. */
let movesStart = false;

/** @param {import("./model.js").Model} model */
function timelineKeys(model) {
  const last = model.data.intervals.length - 1;
  /** @type {(step: number) => (event: KeyboardEvent) => void} */
  const move = (step) => (event) => {
    const span = model.span();
    const [from, to] = span ?? (step > 0 ? [0, 0] : [last, last]);
    if (from === to || !event.shiftKey) movesStart = step < 0;
    const [fixed, edge] = movesStart ? [to, from] : [from, to];
    const next = span ? clamp(edge + step, 0, last) : edge;
    go(
      { span: event.shiftKey ? `${Math.min(fixed, next)}-${Math.max(fixed, next)}` : `${next}-${next}` },
      Boolean(span),
    );
  };
  return onKeys({ ArrowLeft: move(-1), ArrowRight: move(1), Escape: () => go({ span: null }) });
}

/**
 * @param {import("./model.js").Model} model
 * @param {number} width
 * @returns {Child[]}
 */
export function timelineView(model, width) {
  const { intervals } = model.data;
  if (!intervals.length) return [];
  const places = placeIntervals(intervals, width);
  const { heights, layers, isLoad } = stackApplications(model);
  const peak = mostOf(heights.map(sumOf)) || 1;
  const bars = layers.map(([, color], rank) => {
    const steps = places.map(({ x, width: own }, i) => {
      const [below, height] = [sumOf(heights[i].slice(0, rank)), heights[i][rank]].map(
        (value) => (value / peak) * PLOT.height,
      );
      const inner = own > 5 ? own - 1 : own;
      return height ? `M${x} ${PLOT.top + PLOT.height - below}h${inner}v${-height}h${-inner}z` : "";
    });
    return svg("path", { d: steps.join(""), fill: `var(--${color})` });
  });
  const shade = svg("path", { class: "shade" });
  /** @param {[number, number] | undefined} span */
  const showSpan = (span) => {
    const [left, right] = span ? [places[span[0]].x, places[span[1]].x + places[span[1]].width] : [PLOT.left, width];
    shade.setAttribute(
      "d",
      `M${PLOT.left} ${PLOT.top}H${left}v${PLOT.height}H${PLOT.left}zM${right} ${PLOT.top}H${width}v${PLOT.height}H${right}z`,
    );
  };
  /** @type {(x: number) => number} */
  const intervalAt = (x) =>
    Math.max(
      0,
      places.findLastIndex((place) => place.x <= x),
    );
  /** @param {PointerEvent} event */
  const pointerdown = (event) =>
    followDrag(event, (from, to, isDone) => {
      showSpan([intervalAt(from), intervalAt(to)]);
      if (isDone) go({ span: `${intervalAt(from)}-${intervalAt(to)}` });
    });
  /** @param {MouseEvent} event */
  const mousemove = (event) => {
    const i = intervalAt(event.offsetX);
    const { from, until, zone } = intervals[i];
    const parts = layers.map(
      ([name], rank) =>
        heights[i][rank] &&
        `${percentText(isLoad ? heights[i][rank] : share(heights[i][rank], sumOf(heights[i])))} ${name}`,
    );
    const happened = model.data.metrics?.happenings.filter(({ interval }) => interval === i) ?? [];
    parts.push(...happened.slice(0, 8).map(({ text }) => text));
    const isOnBar = event.offsetX <= places[i].x + places[i].width;
    showTip(
      event,
      isOnBar ? [`${clockText(from, zone, true)} to ${clockText(until, zone)}`, ...parts.filter(Boolean)] : [],
    );
  };
  showSpan(model.span());
  return [
    svg(
      "svg",
      {
        id: "timeline",
        width,
        height: PLOT.top + PLOT.height + PLOT.axis,
        tabindex: 0,
        role: "application",
        "aria-label": "Timeline. The arrows select, with Shift a span.",
        pointerdown,
        mousemove,
        mouseleave: hideTip,
        keydown: timelineKeys(model),
      },
      svg("path", {
        class: "axis",
        d: `M${PLOT.left} ${PLOT.top + PLOT.height}H${width}M${PLOT.left} ${PLOT.top}H${width}`,
      }),
      svg(
        "text",
        { x: PLOT.left - 6, y: PLOT.top + 8, "text-anchor": "end" },
        isLoad ? `${Number(peak.toPrecision(2))}%` : "peak",
      ),
      svg("text", { x: PLOT.left - 6, y: PLOT.top + PLOT.height, "text-anchor": "end" }, isLoad ? "load" : "rate"),
      ...bars,
      shade,
      ...timelineLabels(intervals, places, width),
      ...happeningMarks(model.data, places),
    ),
    h(
      "div",
      { class: "bar" },
      legend(layers),
      places.some(({ gap }) => gap) && hint("Dashed: not recorded"),
      h("span", { class: "grow" }),
      hint(
        intervals.length > 3 || intervals.every(({ from, until }) => until - from <= 1100)
          ? "Drag to select a span."
          : "For a finer timeline, record with --window=1.",
      ),
    ),
    ...gaugeLanes(model.data, { places, width, intervalAt, span: model.span() }),
  ];
}
