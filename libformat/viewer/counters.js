// The page of ocount: totals, a chart for each series, a heat map of the CPUs, and the CPI by cause.
import { emptyView, fill, h, hideTip, hint, legend, onKeys, palette, panel, penFor, showTip, svg } from "./dom.js";
import {
  briefText,
  clamp,
  clockText,
  countText,
  durationText,
  mostOf,
  percentText,
  roundedUp,
  sumOf,
} from "./numbers.js";
import { openPage, pageHeader } from "./shell.js";
import { chooser, keepDrawn, menu, stateChoice, stateNumber } from "./state.js";
import { table } from "./table.js";

const MOST_STEPS = 400; // across a chart; more intervals are averaged
const CHART = { left: 52, top: 16, axis: 20 };

/** @typedef {{ first: number, end: number, from: number, until: number }} Step Intervals, and seconds from the start. */

class Counters {
  /** @param {CountersData} data */
  constructor(data) {
    const { intervals } = data;
    const stride = Math.ceil(intervals.length / MOST_STEPS);
    this.data = data;
    this.series = Object.values(data.series).filter(({ kind }) => kind !== "resource");
    this.start = intervals.length ? intervals[0].until - intervals[0].seconds * 1000 : 0;
    /** @type {Step[]} */
    this.steps = [];
    for (let first = 0, from = 0; first < intervals.length; first += stride) {
      const end = Math.min(first + stride, intervals.length);
      const until = Math.max(from, (intervals[end - 1].until - this.start) / 1000);
      this.steps.push({ first, end, from, until });
      from = until;
    }
    this.seconds = this.steps.at(-1)?.until || 1;
  }

  /**
   * An event's count for each second, or the mean of anything else. NaN if it was not counted.
   * @param {Series} series
   */
  level({ kind, values }, { first, end } = { first: 0, end: values.length }) {
    let [sum, seconds] = [0, 0];
    for (let i = first; i < end; i++) {
      const value = values[i];
      if (value === null || value === undefined) continue;
      sum += kind === "event" ? value : value * this.data.intervals[i].seconds;
      seconds += this.data.intervals[i].seconds;
    }
    return seconds ? sum / seconds : NaN;
  }

  /** @type {(seconds: number, width: number) => number} */
  xOf = (seconds, width) => CHART.left + (seconds / this.seconds) * (width - CHART.left - 1);

  /** @type {(x: number, width: number) => Step | undefined} */
  stepAt = (x, width) => this.steps.findLast(({ from }) => this.xOf(from, width) <= x);

  /** @param {Step} step Its times get as many digits as tell them apart. */
  stepText({ from, until, first }) {
    const digits = clamp(Math.ceil(-Math.log10(until - from || 1e-3)) + 1, 1, 4);
    const clock = clockText(this.start + from * 1000, this.data.intervals[first].zone);
    return `${from.toFixed(digits)} to ${until.toFixed(digits)} s (${clock})`;
  }

  /**
   * An event's exact count and its rate, or the mean of anything else.
   * @param {Series} series
   * @param {Step} step
   */
  valueText(series, step) {
    const level = this.level(series, step);
    if (series.kind !== "event" || Number.isNaN(level)) return levelText(series, level);
    const count = countText(sumOf(series.values.slice(step.first, step.end).map(Number)));
    return `${count}${series.unit ? ` ${series.unit}` : ""} (${levelText(series, level)})`;
  }
}

/**
 * Lets the arrows move through a chart's steps and rows. The result shows what they have reached.
 * @param {Counters} counters
 * @param {number} rows
 * @param {(step: Step, row: number) => string[]} describe
 */
function chartReader(counters, rows, describe) {
  const status = h("p", { class: "hint reading", "aria-live": "polite" });
  let [at, row] = [0, 0];
  /** @type {(across: number, down?: number) => () => void} */
  const move =
    (across, down = 0) =>
    () => {
      [at, row] = [clamp(at + across, 0, counters.steps.length - 1), clamp(row + down, 0, rows - 1)];
      status.textContent = describe(counters.steps[at], row).join("; ");
    };
  const keydown = onKeys({
    ArrowLeft: move(-1),
    ArrowRight: move(1),
    Home: move(-Infinity),
    End: move(Infinity),
    ...(rows > 1 && { ArrowUp: move(0, -1), ArrowDown: move(0, 1) }),
  });
  return { status, attributes: { tabindex: 0, role: "application", keydown, focus: move(0) } };
}

/** @type {(series: Series) => string} */
const scopeOf = ({ scope, id }) => (scope ? `${scope} ${id}` : "all");

/** @type {(series: Series, level: number) => string} */
const levelText = ({ kind, unit }, level) =>
  Number.isNaN(level)
    ? "not counted"
    : kind === "event" && unit === "ns"
      ? `${durationText(level)}/s`
      : briefText(level) + (kind === "event" ? "/s" : !unit ? "" : unit === "%" ? unit : ` ${unit}`);

/**
 * The seconds, and the bookmarks.
 * @param {Counters} counters
 * @param {number} width
 * @param {number} bottom
 */
function chartAxis(counters, width, bottom) {
  const parts = [svg("path", { class: "axis", d: `M${CHART.left} ${bottom}H${width}` })];
  const every = roundedUp((counters.seconds * 70) / width);
  for (let at = 0; counters.xOf(at, width) < width - 30; at += every)
    parts.push(
      svg("path", { class: "axis", d: `M${counters.xOf(at, width)} ${bottom}v5` }),
      svg("text", { x: counters.xOf(at, width) + 3, y: bottom + 14 }, `${Number(at.toPrecision(6))} s`),
    );
  for (const { name, time } of counters.data.marks.slice(0, 100)) {
    const x = counters.xOf((time - counters.start) / 1000, width);
    parts.push(
      svg("path", { class: "mark", d: `M${x} 3V${bottom}` }),
      svg("text", { class: "mark", x: x + 4, y: 11 }, name),
    );
  }
  return parts;
}

/**
 * @param {Counters} counters
 * @param {Series[]} layers They are stacked.
 * @param {number} width
 * @param {number} height
 */
function stepChart(counters, layers, width, height) {
  const levels = counters.steps.map((step) => layers.map((series) => Math.max(0, counters.level(series, step) || 0)));
  const peak = roundedUp(0.98 * mostOf(levels.map(sumOf)));
  const bottom = CHART.top + height;
  const areas = layers.map((_, layer) =>
    svg("path", {
      fill: `var(--series-${layer})`,
      d: counters.steps
        .map(({ from, until }, i) => {
          const [below, own] = [sumOf(levels[i].slice(0, layer)), levels[i][layer]].map(
            (level) => (level / peak) * height,
          );
          return `M${counters.xOf(from, width)} ${bottom - below}v${-own}H${counters.xOf(until, width)}v${own}z`;
        })
        .join(""),
    }),
  );
  /** @type {(step: Step) => string[]} */
  const describe = (step) => [
    counters.stepText(step),
    ...layers.map((one) => `${one.name}: ${counters.valueText(one, step)}`),
  ];
  /** @param {MouseEvent} event */
  const mousemove = (event) => {
    const step = counters.stepAt(event.offsetX, width);
    showTip(event, step ? describe(step) : []);
  };
  const { status, attributes } = chartReader(counters, 1, describe);
  const chart = svg(
    "svg",
    {
      class: "chart",
      width,
      height: bottom + CHART.axis,
      ...attributes,
      "aria-label": `${layers[0].name}. The arrows read its values.`,
      mousemove,
      mouseleave: hideTip,
    },
    svg("path", { class: "axis", d: `M${CHART.left} ${CHART.top}H${width}` }),
    svg(
      "text",
      { x: CHART.left - 6, y: CHART.top + 4, "text-anchor": "end" },
      levelText(layers[0], peak).replace(/ [a-zA-Z]{3,}.*/, ""),
    ),
    ...areas,
    ...chartAxis(counters, width, bottom),
  );
  return h("div", {}, chart, status);
}

/**
 * @param {Counters} counters
 * @param {Series[]} among
 * @returns {[Child, Series[]]} A menu if there are several scopes, and the series of the chosen one.
 */
function chooseScope(counters, among = counters.series) {
  const scopes = [...new Set(among.map(scopeOf))];
  const chosen = scopes[Math.max(0, stateNumber("scope", scopes.length))];
  return [
    scopes.length > 1 && h("div", { class: "bar" }, menu("scope", scopes)),
    among.filter((series) => scopeOf(series) === chosen),
  ];
}

/** @type {(counters: Counters, width: number) => Child[]} */
function chartsView(counters, width) {
  const [scopes, series] = chooseScope(counters);
  const each = width > 900 ? Math.floor(width / 2) - 12 : width;
  const absent = series.filter((one) => Number.isNaN(counters.level(one)));
  const charts = series
    .filter((one) => !absent.includes(one))
    .map((one) => panel(one.name, stepChart(counters, [one], each, 90)));
  return [
    scopes,
    h("div", { class: "charts", style: `--each:${each}px` }, ...charts),
    absent.length > 0 &&
      panel("Not counted", ...absent.map((one) => hint(`${one.name}: ${one.problem ?? "it never ran"}`))),
  ];
}

/** @type {(counters: Counters, width: number) => Child[]} */
function heatView(counters, width) {
  /** @type {(series: Series) => string} */
  const titleOf = ({ name, scope, source }) => `${name} by ${scope}${source ? `, from the ${source}` : ""}`;
  const titles = [...new Set(counters.series.filter(({ scope }) => scope).map(titleOf))];
  if (!titles.length)
    return [emptyView("Nothing was counted by CPU. Give --system-wide or --cpu-list, and for events --separate-cpu.")];
  const chosen =
    stateNumber("map", titles.length) < 0
      ? Math.max(
          0,
          titles.findIndex((title) => title.startsWith("utilization by cpu")),
        )
      : stateNumber("map");
  const rows = counters.series.filter((series) => series.scope && titleOf(series) === titles[chosen]);
  const levels = rows.map((series) => counters.steps.map((step) => counters.level(series, step) || 0));
  const peak = rows[0].unit === "%" ? 100 : mostOf(levels.flat()) || 1;
  const height = Math.max(3, Math.min(28, Math.floor(480 / rows.length)));
  /** @type {(step: Step, row: number) => string[]} */
  const describe = (step, row) => [
    `${scopeOf(rows[row])}: ${counters.valueText(rows[row], step)}`,
    counters.stepText(step),
  ];
  /** @param {MouseEvent} event */
  const mousemove = (event) => {
    const [row, step] = [Math.floor(event.offsetY / height), counters.stepAt(event.offsetX, width)];
    showTip(event, rows[row] && step ? describe(step, row) : []);
  };
  const { status, attributes } = chartReader(counters, rows.length, describe);
  const canvas = h("canvas", {
    id: "heat",
    ...attributes,
    "aria-label": titles[chosen],
    mousemove,
    mouseleave: hideTip,
  });
  const [pen, color] = [penFor(canvas, width, rows.length * height), palette()];
  rows.forEach((series, row) => {
    pen.globalAlpha = 1;
    pen.fillStyle = color("faint");
    if (row % Math.ceil(14 / height) === 0)
      pen.fillText(scopeOf(series), 0, (row + 0.5) * height + (height < 14 ? 5 : 0), CHART.left - 4);
    pen.fillStyle = color("hot");
    counters.steps.forEach(({ from, until }, i) => {
      const [left, right] = [from, until].map((seconds) => Math.round(counters.xOf(seconds, width)));
      pen.globalAlpha = 0.05 + (0.95 * levels[row][i]) / peak;
      pen.fillRect(left, row * height, right - left, height - (height > 6 ? 1 : 0));
    });
  });
  return [
    h(
      "div",
      { class: "bar" },
      menu("map", titles, chosen),
      h("span", { class: "grow" }),
      "0",
      h("i", { class: "ramp" }),
      levelText(rows[0], peak),
    ),
    canvas,
    svg("svg", { class: "chart", width, height: CHART.top + CHART.axis }, ...chartAxis(counters, width, CHART.top)),
    status,
  ];
}

/** @type {(counters: Counters, width: number) => Child[]} */
function cpiView(counters, width) {
  const counted = counters.series.filter(
    (series) => series.name.startsWith("cpi.") && !Number.isNaN(counters.level(series)),
  );
  const [scopes, layers] = chooseScope(counters, counted);
  if (!layers.length)
    return [
      emptyView(
        "The CPI by cause needs ocount --metrics, on a CPU whose counters tell stalls apart. ophelp --metrics says which open here.",
      ),
    ];
  return [
    scopes,
    panel(
      "Cycles for each instruction, by cause",
      stepChart(counters, layers, width, 240),
      legend(
        layers.map((series, i) => [`${series.name.slice(4)} ${briefText(counters.level(series))}`, `series-${i}`]),
      ),
    ),
  ];
}

/** @type {(counters: Counters) => Child[]} */
function totalsView(counters) {
  /** @type {(series: Series) => number} */
  const total = ({ kind, values }) =>
    kind === "event" && values.some((value) => value !== null) ? sumOf(values.map(Number)) : -1;
  /** @type {import("./table.js").Column<Series>[]} */
  const columns = [
    { title: "Total", value: total, show: (series) => total(series) >= 0 && countText(total(series)) },
    {
      title: "Mean",
      value: (series) => counters.level(series) || 0,
      show: (series) => levelText(series, counters.level(series)),
    },
    {
      title: "Counted",
      value: (series) => series.counted,
      show: (series) => series.counted < 1 && `${percentText(100 * series.counted)} at least`,
    },
    { title: "Name", isText: true, value: (series) => series.name },
    { title: "Of", isText: true, value: scopeOf },
  ];
  /** @type {(series: Series) => string} */
  const reason = (series) => (Number.isNaN(counters.level(series)) ? (series.problem ?? "it never ran") : "");
  if (counters.series.some(reason)) columns.push({ title: "Why it was not counted", isText: true, value: reason });
  return [table("totals", columns, counters.series)];
}

/** @param {CountersData} data */
export function showCounters(data) {
  const counters = new Counters(data);
  /** @type {Record<string, (counters: Counters, width: number) => Child[]>} */
  const views = { charts: chartsView, cpus: heatView, cpi: cpiView, totals: totalsView };
  const [tabs, main] = [h("div", { class: "bar toolbar" }), h("main")];
  /** @type {[string, string][]} */
  const used = Object.values(data.series)
    .filter(({ kind, values }) => kind === "resource" && values[0] !== null)
    .map(({ name, values, unit }) => [
      name.replaceAll("_", " "),
      `${Number(values[0]).toLocaleString("en-US")} ${unit ?? ""}`,
    ]);
  const span = `${clockText(counters.start, data.intervals[0]?.zone ?? 0, true)}, for ${durationText(counters.seconds * 1e9)}`;
  openPage([
    pageHeader(
      `Counters on ${data.host}`,
      data.machine,
      [
        ["Of", data.target],
        ["Span", data.intervals.length ? span : "none"],
        ...used.map(
          ([name, value], i) => /** @type {[string, string]} */ ([i ? name : `The command's ${name}`, value]),
        ),
      ],
      data.notes,
    ),
    tabs,
    main,
  ]);
  keepDrawn(() => {
    fill(tabs, [chooser("view", { charts: "Over time", cpus: "CPUs", cpi: "CPI", totals: "Totals" }, {}, "tabs")]);
    fill(
      main,
      data.intervals.length
        ? views[stateChoice("view", Object.keys(views))](counters, main.clientWidth)
        : [emptyView("Nothing was counted.")],
    );
  });
}
