// The machine's metrics, as lanes under the timeline. Selecting a span in a lane shows who caused it.
import { followDrag, hideTip, showTip, svg } from "./dom.js";
import { clockText, mostOf, sizeText } from "./numbers.js";
import { go } from "./state.js";

const GAUGE = { height: 26, gap: 6, label: 14 };

/** @type {(value: number) => string} */
const rateText = (value) => `${sizeText(value)}/s`;

/** @type {(value: number) => string} */
const shareText = (value) => `${value.toFixed(1)}%`;

/**
 * A lane has up to three series. `order` is the column of the table of processes that explains it, and
 * `least` is the lowest top of its scale, so that noise does not look like a spike.
 * @type {{ id: string, title: string, order: string, least: number, text: (value: number) => string,
 *   series: Record<string, string> }[]}
 */
const GAUGES = [
  {
    id: "memory",
    title: "Memory",
    order: "Growth",
    least: 0,
    text: sizeText,
    series: { memory_used_bytes: "used", swap_used_bytes: "swap" },
  },
  {
    id: "disk",
    title: "Disk",
    order: "I/O",
    least: 1 << 20,
    text: rateText,
    series: { written_bytes_per_second: "written", read_bytes_per_second: "read" },
  },
  {
    id: "network",
    title: "Network",
    order: "CPU",
    least: 1 << 17,
    text: rateText,
    series: { received_bytes_per_second: "received", sent_bytes_per_second: "sent" },
  },
  {
    id: "pressure",
    title: "Pressure",
    order: "Waiting",
    least: 10,
    text: shareText,
    series: { cpu_pressure_percent: "CPU", memory_pressure_percent: "memory", io_pressure_percent: "I/O" },
  },
];

/** @typedef {{ x: number, width: number }} Place */

/**
 * Each interval's figure is a step, with its peak as a fainter area behind. An absent one is left blank.
 * @param {Metrics["lanes"][string]} series
 * @param {Place[]} places
 * @param {(value: number) => number} yOf
 * @param {string} color
 */
function gaugeMarks({ values, peaks }, places, yOf, color) {
  const areas = places.map(({ x, width }, i) =>
    peaks[i] ? `M${x} ${yOf(0)}V${yOf(peaks[i] ?? 0)}h${width}V${yOf(0)}z` : "",
  );
  const steps = places.map(({ x, width }, i) => (values[i] === null ? "" : `M${x} ${yOf(values[i] ?? 0)}h${width}`));
  return [
    svg("path", { d: areas.join(""), fill: color, opacity: 0.25 }),
    svg("path", { d: steps.join(""), stroke: color, "stroke-width": 1.5, fill: "none" }),
  ];
}

/**
 * @param {(typeof GAUGES)[number]} gauge
 * @param {ProfileData} data
 * @param {Metrics} metrics
 * @param {{ places: Place[], width: number, intervalAt: (x: number) => number, span: [number, number] | undefined }} axis
 */
function gaugeLane(gauge, { intervals }, metrics, { places, width, intervalAt, span }) {
  const series = Object.entries(gauge.series).map(([name, label]) => ({ label, ...metrics.lanes[name] }));
  const highest = mostOf(series.flatMap(({ peaks }) => peaks.map((peak) => peak ?? 0)));
  const bottom = GAUGE.label + GAUGE.height;
  /** @type {(value: number) => number} */
  const yOf = (value) => bottom - (value / (Math.max(highest, gauge.least) || 1)) * GAUGE.height;
  const isAbsent = series.every(({ values }) => values.every((value) => value === null));
  const shade = svg("path", { class: "shade" });
  /** @param {[number, number] | undefined} chosen */
  const showSpan = (chosen) => {
    const [left, right] = chosen ? [places[chosen[0]].x, places[chosen[1]].x + places[chosen[1]].width] : [0, width];
    shade.setAttribute(
      "d",
      `M0 ${GAUGE.label}H${left}V${bottom}H0zM${right} ${GAUGE.label}H${width}V${bottom}H${right}z`,
    );
  };
  /** @param {PointerEvent} event */
  const pointerdown = (event) =>
    followDrag(event, (from, to, isDone) => {
      showSpan([intervalAt(from), intervalAt(to)]);
      if (isDone) go({ span: `${intervalAt(from)}-${intervalAt(to)}`, view: "processes", processes: gauge.order });
    });
  /** @param {MouseEvent} event */
  const mousemove = (event) => {
    const i = intervalAt(event.offsetX);
    const { from, until, zone } = intervals[i];
    const lines = series.map(({ label, values, peaks }) =>
      values[i] === null
        ? `${label}: not measured`
        : `${label}: ${gauge.text(values[i] ?? 0)}, at most ${gauge.text(peaks[i] ?? 0)}`,
    );
    showTip(event, [`${clockText(from, zone, true)} to ${clockText(until, zone)}`, ...lines]);
  };
  showSpan(span);
  return svg(
    "svg",
    {
      id: `lane-${gauge.id}`,
      class: "gauge",
      width,
      height: bottom + GAUGE.gap,
      pointerdown,
      mousemove,
      mouseleave: hideTip,
    },
    svg(
      "text",
      { x: places[0].x, y: GAUGE.label - 4 },
      `${gauge.title}: ${isAbsent ? "not measured" : `up to ${gauge.text(highest)}`}`,
      ...series.map(({ label }, i) => !isAbsent && svg("tspan", { dx: 10, style: `fill:var(--series-${i})` }, label)),
    ),
    svg("path", { class: "axis", d: `M${places[0].x} ${bottom}H${width}` }),
    ...series.flatMap((one, i) => gaugeMarks(one, places, yOf, `var(--series-${i})`)),
    shade,
  );
}

/**
 * @param {ProfileData} data
 * @param {Parameters<typeof gaugeLane>[3]} axis
 * @returns {Child[]}
 */
export function gaugeLanes(data, axis) {
  const { metrics } = data;
  return metrics ? GAUGES.map((gauge) => gaugeLane(gauge, data, metrics, axis)) : [];
}
