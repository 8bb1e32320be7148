// Tables that lead from a cgroup or an application down to a function, its callers and its callees.
import { h, hint, panel } from "./dom.js";
import { FILTERS, NEWER, searchIn } from "./model.js";
import { changeText, countText, share } from "./numbers.js";
import { chooser, go, link, stateChoice, stateNumber } from "./state.js";
import { shareColumn, table } from "./table.js";

/** @type {Record<string, string>} */
export const LEVELS = {
  cgroup: "Cgroup",
  application: "Application",
  pid: "Process",
  tid: "Thread",
  cpu: "CPU",
  image: "Image",
  function: "Function",
};

/** @typedef {import("./model.js").Model} Model */
/** @typedef {{ id: number, name: string, self: number, total: number, samples: number, before: number }} Line */

/** @type {(path: string) => string} */
export const baseName = (path) => (path.startsWith("/") ? path.slice(path.lastIndexOf("/") + 1) : path);

/**
 * @param {Model} model
 * @param {ContextColumn} column
 */
function contextLines(model, column) {
  const { sides, weight, olderWhole } = model.slice();
  const { rows, contexts } = model.data;
  /** @type {Map<number, Line>} */
  const lines = new Map();
  rows.context.forEach((context, row) => {
    if (!sides[context]) return;
    const id = contexts[column][context];
    const line = lines.get(id) ?? { id, name: model.label(column, id), self: 0, total: 0, samples: 0, before: 0 };
    lines.set(id, line);
    if (sides[context] === NEWER) {
      line.self += share(rows.weight[row], weight.all);
      line.samples += rows.samples[row];
    } else {
      line.before += share(rows.weight[row], olderWhole);
    }
  });
  return [...lines.values()];
}

/**
 * @param {Model} model
 * @param {boolean} byImage
 * @returns {Line[]}
 */
export function codeLines(model, byImage) {
  const { weight, samples, older, olderWhole } = model.slice();
  const { functions } = model.data;
  const names = byImage ? functions.images : model.names;
  const groupOf = byImage ? functions.image : Int32Array.from(names.keys());
  const [now, counts, before] = [weight, samples, older].map((sums) => sums?.by(groupOf, names.length));
  const lines = [];
  for (let id = 0; now && counts && id < names.length; id++)
    if (now.total[id] || before?.total[id])
      lines.push({
        id,
        name: names[id] || "[folded]",
        self: share(now.self[id], weight.all),
        total: share(now.total[id], weight.all),
        samples: counts.self[id],
        before: share(before?.self[id] ?? 0, olderWhole),
      });
  return lines;
}

/** @type {(model: Model, fn: number) => HTMLElement} */
const functionLink = (model, fn) =>
  link(
    { view: "code", function: fn },
    { title: model.imageOf(fn) },
    h("i", { class: "dot", style: `background:var(--${model.kindOf(fn)})` }),
    model.names[fn],
  );

/**
 * @param {Model} model
 * @param {string} level
 */
function profileColumns(model, level) {
  const { compares, hasStacks, events } = model.data;
  const isCode = level === "image" || level === "function";
  /** @type {(import("./table.js").Column<Line> | false)[]} */
  const columns = [
    shareColumn(isCode ? "Self" : "Share", (line) => line.self),
    compares && shareColumn("Before", (line) => line.before),
    compares && {
      title: "Change",
      value: (line) => line.self - line.before,
      show: ({ self, before }) =>
        h(
          "span",
          { class: Math.abs(self - before) >= 0.5 && (self > before ? "grew" : "shrank") },
          changeText(self - before),
        ),
    },
    isCode && hasStacks && shareColumn("Total", (line) => line.total),
    {
      title: { microseconds: "µs", bytes: "Bytes", samples: "Samples" }[events[model.event()]?.unit ?? "samples"],
      value: (line) => line.samples,
      show: (line) => countText(line.samples),
    },
    {
      title: LEVELS[level],
      isText: true,
      value: (line) => line.name,
      show: (line) => (level === "function" ? functionLink(model, line.id) : line.name),
    },
    level === "function" && { title: "Image", isText: true, value: (line) => baseName(model.imageOf(line.id)) },
  ];
  return columns.filter((column) => column !== false);
}

/**
 * @param {Model} model
 * @param {number} fn
 */
function neighbourPanels(model, fn) {
  const { weight: newer, older } = model.slice();
  const isGone = older && !Object.values(newer.neighbours(fn)).some(({ size }) => size);
  const weight = isGone ? older : newer;
  return Object.entries(weight.neighbours(fn)).map(([id, sums]) => {
    /** @type {import("./table.js").Column<[number, { total: number }]>[]} */
    const columns = [
      shareColumn("Total", ([, { total }]) => share(total, weight.all)),
      {
        title: "Function",
        isText: true,
        value: ([other]) => model.names[other],
        show: ([other]) => functionLink(model, other),
      },
    ];
    return panel(
      `${id === "callers" ? "Callers" : "Callees"} of ${model.names[fn]}${isGone ? ", before" : ""}`,
      table(id, columns, [...sums], { order: "Total", pick: ([other]) => go({ function: other }) }),
    );
  });
}

/**
 * Those that tell anything apart, from the outermost.
 * @param {Model} model
 */
function levelsOf(model) {
  const { contexts } = model.data;
  const apart = FILTERS.filter(
    (column) => column === "application" || contexts[column].some((id) => id !== contexts[column][0]),
  );
  return [...apart, "image", "function"];
}

/**
 * @param {Model} model
 * @returns {Child[]}
 */
export function profileView(model) {
  const levels = levelsOf(model);
  const level = stateChoice("by", ["function", ...levels]);
  const column = FILTERS.find((name) => name === level);
  const image = level === "function" ? stateNumber("image") : -1;
  const all = column ? contextLines(model, column) : codeLines(model, level === "image");
  const matches = searchIn(all.map(({ name }) => name));
  const lines = all.filter(
    ({ id }, i) => (matches?.[i] ?? true) && (image < 0 || model.data.functions.image[id] === image),
  );
  /** @type {(line: Line) => number} */
  const heat = ({ self, before }) => Math.max(self, before);
  const [hottest] = lines.sort((a, b) => heat(b) - heat(a) || b.total - a.total);
  const chosen = stateNumber("function", model.names.length);
  const fn = level !== "function" ? -1 : chosen >= 0 ? chosen : (hottest?.id ?? -1);
  const next = level === "tid" ? "image" : (levels[levels.indexOf(level) + 1] ?? level);
  /** @param {Line} line */
  const pick = ({ id }) => go({ [level]: id < 0 ? null : id, by: next });
  return [
    h(
      "div",
      { class: "bar" },
      chooser("by", Object.fromEntries(levels.map((name) => [name, LEVELS[name]])), {}, "segments", level),
      hint(
        level !== "function"
          ? "Choose a row to look inside it."
          : `Choose a name for its code${model.data.hasStacks ? ", or a row for its callers and callees" : ""}.`,
      ),
    ),
    h(
      "div",
      { class: "split" },
      table("lines", profileColumns(model, level), lines, {
        order: model.data.compares ? "" : column ? "Share" : "Self",
        pick,
        isPicked: ({ id }) => level === "function" && id === fn,
      }),
      fn >= 0 && model.data.hasStacks && h("aside", {}, ...neighbourPanels(model, fn)),
    ),
  ];
}
