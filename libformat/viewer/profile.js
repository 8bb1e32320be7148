// Tables that lead from a cgroup or an application down to a function, its callers and its callees.
import { h, hint, panel } from "./dom.js";
import { FILTERS, NEWER, searchIn } from "./model.js";
import { changeText, countText, percentText, share } from "./numbers.js";
import { chooser, go, link, stateChoice } from "./state.js";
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
/** @typedef {{ id: number, name: string, self: number, total: number, samples: number, before: number, totalBefore: number }} Line */

/** @type {(path: string) => string} */
export const baseName = (path) => (path.startsWith("/") ? path.slice(path.lastIndexOf("/") + 1) : path);

/**
 * @param {Model} model
 * @param {ContextColumn} column
 */
function contextLines(model, column) {
  const { sides, weight, olderWhole } = model.slice();
  const { rows, contexts } = model.data;
  const image = model.image();
  /** @type {Map<number, Line>} */
  const lines = new Map();
  rows.context.forEach((context, row) => {
    if (!sides[context] || (image >= 0 && model.rowImage[row] !== image)) return;
    const id = contexts[column][context];
    const line = lines.get(id) ?? {
      id,
      name: model.label(column, id),
      self: 0,
      total: 0,
      samples: 0,
      before: 0,
      totalBefore: 0,
    };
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
        totalBefore: share(before?.total[id] ?? 0, olderWhole),
      });
  return lines;
}

/** @type {(model: Model, fn: number) => HTMLElement} */
const functionLink = (model, fn) =>
  link(
    { view: "code", function: fn },
    { title: model.imageOf(fn), tabindex: -1 },
    h("i", { class: "dot", style: `background:var(--${model.kindOf(fn)})` }),
    model.names[fn],
  );

/**
 * A share and, in a comparison, its value before and its change.
 * @template Row
 * @param {Model} model
 * @param {[string, string, string]} titles
 * @param {(row: Row) => number} now
 * @param {(row: Row) => number} before
 * @returns {import("./table.js").Column<Row>[]}
 */
function shareColumns(model, titles, now, before) {
  /** @type {(row: Row) => number} */
  const change = (row) => now(row) - before(row);
  /** @type {import("./table.js").Column<Row>[]} */
  const columns = [
    shareColumn(titles[0], now),
    { title: titles[1], value: before, show: (row) => percentText(before(row)) },
    {
      title: titles[2],
      value: change,
      show: (row) =>
        h(
          "span",
          { class: Math.abs(change(row)) >= 0.5 && (change(row) > 0 ? "grew" : "shrank") },
          changeText(change(row)),
        ),
    },
  ];
  return columns.slice(0, model.data.compares ? 3 : 1);
}

/** @type {[string, string, string]} */
const TOTAL_TITLES = ["Total", "Total before", "Total change"];

/**
 * @param {Model} model
 * @param {string} level
 */
function profileColumns(model, level) {
  const { hasStacks, events } = model.data;
  const isCode = level === "image" || level === "function";
  /** @type {(import("./table.js").Column<Line> | false)[]} */
  const columns = [
    ...shareColumns(
      model,
      isCode ? ["Self", "Self before", "Self change"] : ["Share", "Before", "Change"],
      (/** @type {Line} */ line) => line.self,
      (line) => line.before,
    ),
    ...(isCode && hasStacks
      ? shareColumns(
          model,
          TOTAL_TITLES,
          (/** @type {Line} */ line) => line.total,
          (line) => line.totalBefore,
        )
      : []),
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
  const { weight, older, olderWhole } = model.slice();
  const [now, before] = [weight.neighbours(fn), older?.neighbours(fn)];
  return /** @type {const} */ (["callers", "callees"]).map((id) => {
    /** @type {import("./table.js").Column<number>[]} */
    const columns = [
      ...shareColumns(
        model,
        ["Total", "Before", "Change"],
        (/** @type {number} */ other) => share(now[id].get(other)?.total ?? 0, weight.all),
        (other) => share(before?.[id].get(other)?.total ?? 0, olderWhole),
      ),
      {
        title: "Function",
        isText: true,
        value: (other) => model.names[other],
        show: (other) => functionLink(model, other),
      },
    ];
    const others = new Set([...now[id].keys(), ...(before?.[id].keys() ?? [])]);
    return panel(
      `${id === "callers" ? "Callers" : "Callees"} of ${model.names[fn]}`,
      table(id, columns, [...others], { order: "Total", pick: (other) => go({ function: other }) }),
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
  const image = level === "function" ? model.image() : -1;
  const all = column ? contextLines(model, column) : codeLines(model, level === "image");
  const matches = searchIn(all.map(({ name }) => name));
  const lines = all.filter(
    ({ id }, i) => (matches?.[i] ?? true) && (image < 0 || model.data.functions.image[id] === image),
  );
  /** @type {(line: Line) => number} */
  const heat = ({ self, before }) => Math.max(self, before);
  const [hottest] = lines.sort((a, b) => heat(b) - heat(a) || b.total - a.total);
  const chosen = model.chosenFunction();
  const fn = level !== "function" ? -1 : all.some(({ id }) => id === chosen) ? chosen : (hottest?.id ?? -1);
  const next = level === "tid" ? "image" : (levels[levels.indexOf(level) + 1] ?? level);
  /** @param {Line} line */
  const pick = ({ id }) =>
    go(
      level === "function" ? { function: id } : { [level]: id < 0 ? null : id, by: next, search: null, function: null },
    );
  const none =
    matches &&
    h(
      "span",
      {},
      `No ${LEVELS[level].toLowerCase()} matches the search. `,
      link({ search: null }, { class: "chip" }, "Clear it"),
    );
  return [
    h(
      "div",
      { class: "bar" },
      chooser(
        "by",
        Object.fromEntries(levels.map((name) => [name, LEVELS[name]])),
        { search: null },
        "segments",
        level,
      ),
      hint(
        level !== "function"
          ? "Choose a row to look inside it."
          : `Choose a name for its code${model.data.hasStacks ? ", or a row for its callers and callees" : ""}.`,
      ),
    ),
    h(
      "div",
      { class: model.data.compares ? "split wide" : "split" },
      table("lines", profileColumns(model, level), lines, {
        order: model.data.compares ? "" : column ? "Share" : "Self",
        pick,
        none,
        isPicked: ({ id }) => level === "function" && id === fn,
      }),
      fn >= 0 && model.data.hasStacks && h("aside", {}, ...neighbourPanels(model, fn)),
    ),
  ];
}
