// The table of processes: who used the CPU, memory and disk in the selected span.
import { h, hint, panel } from "./dom.js";
import { searchIn } from "./model.js";
import { clockText, countText, durationText, sizeText } from "./numbers.js";
import { chooser, go, stateChoice } from "./state.js";
import { table } from "./table.js";

/** @type {Record<ProcessKey, string>} */
export const PROCESS_KEYS = {
  process: "Process",
  command: "Command",
  user: "User",
  unit: "Unit",
  container: "Container",
  job: "Job",
};

/**
 * Its amounts are in milliseconds and KiB. `process` is one of the group's processes, or -1.
 * @typedef {Record<"cpu" | "delay" | "peak" | "growth" | "read" | "written" | "exits" | "process", number>
 *   & { name: string }} Usage
 */

/**
 * Sums each process over the span. Its growth is its greatest rise above any earlier level in the span.
 * @param {Metrics} metrics
 * @param {[number, number] | undefined} span
 */
function usageByProcess({ rows }, span) {
  /** @type {Map<number, Usage & { lowest: number }>} */
  const sums = new Map();
  rows.process.forEach((process, i) => {
    if (span && (rows.interval[i] < span[0] || rows.interval[i] > span[1])) return;
    const sum = sums.get(process) ?? {
      name: "",
      process,
      cpu: 0,
      delay: 0,
      peak: 0,
      growth: 0,
      read: 0,
      written: 0,
      exits: 0,
      lowest: Infinity,
    };
    sums.set(process, sum);
    for (const column of /** @type {const} */ (["cpu", "delay", "read", "written", "exits"]))
      sum[column] += rows[column][i];
    sum.lowest = Math.min(sum.lowest, rows.before[i]);
    sum.peak = Math.max(sum.peak, rows.peak[i]);
    sum.growth = Math.max(sum.growth, rows.peak[i] - sum.lowest);
  });
  return [...sums.values()];
}

/**
 * The processes of a group need not peak together, so its memory is that of its largest.
 * @param {Metrics} metrics
 * @param {[number, number] | undefined} span
 * @param {ProcessKey} key
 */
function usageByGroup(metrics, span, key) {
  /** @type {Map<string | number, Usage>} */
  const groups = new Map();
  for (const usage of usageByProcess(metrics, span)) {
    const name = usage.process < 0 ? "[others]" : metrics.texts[metrics.processes[key][usage.process]];
    const group = groups.get(key === "process" ? usage.process : name);
    if (!group) groups.set(key === "process" ? usage.process : name, { ...usage, name });
    else {
      for (const column of /** @type {const} */ (["cpu", "delay", "read", "written", "exits"]))
        group[column] += usage[column];
      for (const column of /** @type {const} */ (["peak", "growth"]))
        group[column] = Math.max(group[column], usage[column]);
    }
  }
  return [...groups.values()];
}

/**
 * @param {Metrics} metrics
 * @param {ProcessKey} key
 * @returns {import("./table.js").Column<Usage>[]}
 */
function usageColumns({ processes, texts }, key) {
  /** @type {(title: string, value: (usage: Usage) => number, text: (value: number) => string) => import("./table.js").Column<Usage>} */
  const figure = (title, value, text) => ({ title, value, show: (usage) => text(value(usage)) });
  /** @type {(title: string, column: ProcessKey | "commandLine") => import("./table.js").Column<Usage>} */
  const fact = (title, column) => ({
    title,
    isText: true,
    value: ({ process }) => texts[processes[column][process]] ?? "",
  });
  /** @type {((value: number) => string)[]} */
  const [time, size] = [(ms) => durationText(ms * 1e6), (kib) => sizeText(kib * 1024)];
  const hasLines = processes.commandLine.some((text) => texts[text]);
  return [
    figure("CPU", ({ cpu }) => cpu, time),
    figure("Waiting", ({ delay }) => delay, time),
    figure(key === "process" ? "Memory" : "Largest", ({ peak }) => peak, size),
    figure("Growth", ({ growth }) => growth, size),
    figure("I/O", ({ read, written }) => read + written, size),
    figure("Read", ({ read }) => read, size),
    figure("Written", ({ written }) => written, size),
    figure("Exits", ({ exits }) => exits, countText),
    { title: PROCESS_KEYS[key], isText: true, value: ({ name }) => name },
    ...(key === "process" ? [fact("User", "user"), fact("Job", "job")] : []),
    ...(key === "process" && hasLines ? [fact("Command line", "commandLine")] : []),
  ];
}

/**
 * @param {import("./model.js").Model} model
 * @param {Metrics} metrics
 */
function happeningsPanel(model, metrics) {
  const span = model.span();
  const lines = metrics.happenings
    .filter(({ interval }) => !span || (interval >= span[0] && interval <= span[1]))
    .map(({ interval, time, text }) => `${clockText(time, model.data.intervals[interval].zone, true)}  ${text}`);
  return lines.length > 0 && panel("What happened", h("pre", { id: "happenings" }, lines.join("\n")));
}

/**
 * @param {import("./model.js").Model} model
 * @returns {Child[]}
 */
export function processView(model) {
  const { metrics, groupKey, contexts } = model.data;
  if (!metrics) return [];
  const keys = Object.keys(PROCESS_KEYS);
  const key = /** @type {ProcessKey} */ (stateChoice("group", keys.includes(groupKey) ? [groupKey, ...keys] : keys));
  const all = usageByGroup(metrics, model.span(), key);
  const matches = searchIn(all.map(({ name }) => name));
  /** @param {Usage} usage */
  const pick = ({ name }) =>
    contexts.cgroups.includes(name) && go({ view: "flame", cgroup: contexts.cgroups.indexOf(name) });
  return [
    h(
      "div",
      { class: "bar" },
      chooser("group", PROCESS_KEYS, {}, "segments", key),
      hint(
        `Waiting is for a CPU. ${key === groupKey ? "Choose a row for its flame graph." : "Drag in a lane to see who caused a spike."}`,
      ),
    ),
    happeningsPanel(model, metrics),
    table(
      "processes",
      usageColumns(metrics, key),
      all.filter((_, i) => matches?.[i] ?? true),
      { order: "CPU", pick: key === groupKey ? pick : undefined },
    ),
    ...metrics.absences.map((absence) => hint(`Not measured: ${absence}`)),
  ];
}
