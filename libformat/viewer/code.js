// A function's source beside its instructions. Pointing at a line of either marks the other's.
import { emptyView, h, hint } from "./dom.js";
import { NEWER } from "./model.js";
import { countText, mostOf, percentText, share, sumOf } from "./numbers.js";
import { codeLines } from "./profile.js";
import { link, menu, stateNumber } from "./state.js";
import { rowKeys } from "./table.js";

const LINES_AROUND = 3;
const MOST_LINES_BRIDGED = 25;

/** @typedef {{ self: number, calls: number }} Heat Shares of all that is selected, or a count. */
/** @typedef {{ text: (value: number) => string, add: (a: number, b: number) => number }} Scale */

/**
 * @param {import("./model.js").Model} model
 * @param {CodeBody} body
 * @returns {Heat[]}
 */
export function instructionHeats(model, { hits, text, function: fn }) {
  const { sides, weight } = model.slice();
  const { code, contexts, areCounts } = model.data;
  const event = model.event();
  const whole = areCounts
    ? 100
    : !code.isByEvent
      ? weight.all
      : sumOf(model.contextWeight.filter((_, i) => contexts.event[i] === event && !contexts.older[i]));
  const heats = text.map(() => ({ self: 0, calls: 0 }));
  const image = model.image();
  hits.instruction.forEach((at, i) => {
    // The page does not say in which image the samples under a call fell.
    if (image >= 0 && (hits.isCall[i] || model.data.functions.image[fn] !== image)) return;
    if (code.isByEvent ? hits.context[i] === event : sides[hits.context[i]] === NEWER)
      heats[at][hits.isCall[i] ? "calls" : "self"] += share(hits.weight[i], whole);
  });
  return heats;
}

/**
 * @param {Scale} scale
 * @param {Heat | undefined} heat
 * @param {number} hottest
 * @param {string} place Links the lines of the two sides.
 * @param {string} label
 * @param {string} text
 */
function codeRow(scale, heat, hottest, place, label, text) {
  const warmth = heat ? Math.sqrt((heat.self + heat.calls) / (hottest || 1)) : 0;
  return h(
    "div",
    { class: "row", tabindex: -1, "data-place": place, style: `--heat:${warmth.toFixed(2)}` },
    h("span", { class: "self" }, heat?.self ? scale.text(heat.self) : ""),
    h("span", { class: "calls" }, heat?.calls ? percentText(heat.calls) : ""),
    h("span", { class: "label" }, label),
    h("span", { class: "words" }, text),
  );
}

/** @type {(heats: Iterable<Heat>) => number} */
const hottestOf = (heats) => mostOf([...heats].map(({ self, calls }) => self + calls));

/**
 * @param {CodeBody} body
 * @param {Heat[]} heats
 * @param {Scale} scale
 */
function heatsByLine(body, heats, scale) {
  /** @type {Map<number, Map<number, Heat>>} */
  const files = new Map(body.home < 0 ? [] : [[body.home, new Map([[body.entry, { self: 0, calls: 0 }]])]]);
  body.file.forEach((file, i) => {
    if (file < 0 || !body.line[i]) return;
    const lines = files.get(file) ?? new Map();
    const { self, calls } = lines.get(body.line[i]) ?? { self: 0, calls: 0 };
    files.set(file, lines.set(body.line[i], { self: scale.add(self, heats[i].self), calls: calls + heats[i].calls }));
  });
  return files;
}

/**
 * The lines with code, and those around and between them whose text is at hand.
 * @param {number[]} numbers
 * @param {Record<number, string>} texts
 */
function linesToShow(numbers, texts) {
  const shown = new Set(numbers.sort((a, b) => a - b));
  numbers.forEach((number, i) => {
    const last = numbers[i + 1] - number <= MOST_LINES_BRIDGED ? numbers[i + 1] : number + LINES_AROUND;
    for (let near = number - LINES_AROUND; near <= last; near++) if (near in texts) shown.add(near);
  });
  return [...shown].sort((a, b) => a - b);
}

/**
 * @param {Code} code
 * @param {CodeBody} body
 * @param {Heat[]} heats
 * @param {Scale} scale
 */
function sourceRows({ files, noSource }, body, heats, scale) {
  const byLine = heatsByLine(body, heats, scale);
  const hottest = hottestOf([...byLine.values()].flatMap((lines) => [...lines.values()]));
  if (!byLine.size)
    return [hint(`It has no line numbers.${body.isScript ? "" : " Build with -g, or install its debug symbols."}`)];
  return [...byLine].flatMap(([file, own]) => {
    const { path, lines, isNewer } = files[file];
    const doubt = noSource
      ? "its text was left out"
      : !Object.keys(lines).length
        ? "not found; give --search-dirs"
        : isNewer && `newer than the ${body.isScript ? "recording" : "build"}, so lines may have moved`;
    const rows = linesToShow([...own.keys()], lines).map((number, i, all) => {
      const row = codeRow(
        scale,
        own.get(number),
        hottest,
        own.has(number) ? `${file}:${number}` : "",
        String(number),
        lines[number] ?? "",
      );
      row.classList.toggle("after-gap", i > 0 && all[i - 1] < number - 1);
      return row;
    });
    return [h("div", { class: "file", tabindex: -1 }, path, doubt && h("em", {}, ` (${doubt})`)), ...rows];
  });
}

/**
 * @param {CodeBody} body
 * @param {Heat[]} heats
 * @param {Scale} scale
 */
function assemblyRows(body, heats, scale) {
  const hottest = hottestOf(heats);
  let address = BigInt(`0x${body.start}`);
  return body.text.map((text, i) => {
    const row = codeRow(
      scale,
      heats[i],
      hottest,
      body.file[i] < 0 ? "" : `${body.file[i]}:${body.line[i]}`,
      address.toString(16),
      text,
    );
    address += BigInt(body.size[i]);
    return row;
  });
}

/** @param {HTMLElement | undefined} row */
function centre(row) {
  row?.parentElement?.scrollTo({ top: row.offsetTop - row.parentElement.clientHeight / 2 });
}

/** @type {(rows: HTMLElement[]) => HTMLElement | undefined} */
const warmestRow = (rows) =>
  rows.reduce(
    (best, row) =>
      Number(row.style.getPropertyValue("--heat")) > Number(best.style.getPropertyValue("--heat")) ? row : best,
    rows[0],
  );

/** @param {HTMLElement[][]} sides */
function linkSides(sides) {
  /** @type {HTMLElement[]} */
  let marked = [];
  sides.forEach((rows, side) => {
    for (const row of rows) {
      const mark = () => {
        for (const other of marked) other.classList.remove("linked");
        marked = row.dataset.place ? sides.flat().filter((other) => other.dataset.place === row.dataset.place) : [];
        for (const other of marked) other.classList.add("linked");
      };
      const reveal = () => centre(warmestRow(sides[1 - side].filter((other) => other.classList.contains("linked"))));
      row.onmouseenter = row.onfocus = mark;
      row.onclick = reveal;
      row.onkeydown = rowKeys(reveal);
    }
    const start = warmestRow(rows);
    if (start) start.tabIndex = 0;
    queueMicrotask(() => centre(start));
  });
}

/** @type {(id: string, title: string, label: string, rows: HTMLElement[]) => HTMLElement} */
function codePane(id, title, label, rows) {
  const head = h(
    "div",
    { class: "row head" },
    ...[
      ["self", "Self"],
      ["calls", "Calls"],
      ["label", label],
      ["words", title],
    ].map(([kind, text]) => h("span", { class: kind }, text)),
  );
  const pane = h("div", { id, class: "code" }, head);
  for (const row of rows) pane.append(row);
  return pane;
}

/**
 * @param {import("./model.js").Model} model
 * @returns {Child[]}
 */
export function codeView(model) {
  const { code } = model.data;
  const lines = codeLines(model, false).sort((a, b) => b.self - a.self || b.total - a.total);
  const chosen = model.chosenFunction();
  const fn = lines.some(({ id }) => id === chosen)
    ? chosen
    : (lines.find(({ id }) => code.bodies.some((body) => body.function === id)) ?? lines[0])?.id;
  if (fn === undefined) return [emptyView("No samples are selected.")];
  const line = lines.find(({ id }) => id === fn);
  const bodies = code.bodies.filter((body) => body.function === fn || body.inlined.includes(fn));
  const body = bodies[Math.max(0, stateNumber("body", bodies.length))];
  const loop = "loops" in code.pipeline ? code.pipeline.loops.findIndex((one) => code.bodies[one.body] === body) : -1;
  const title = h(
    "div",
    { class: "bar" },
    h("h2", { id: "function" }, model.names[fn]),
    h("span", { id: "shares" }, `self ${percentText(line?.self ?? 0)}, total ${percentText(line?.total ?? 0)}`),
    model.data.compares &&
      h(
        "span",
        { id: "shares-before" },
        `before: self ${percentText(line?.before ?? 0)}, total ${percentText(line?.totalBefore ?? 0)}`,
      ),
    h("span", { class: "hint grow" }, model.imageOf(fn)),
    (bodies.length > 1 || (body && body.function !== fn)) &&
      menu(
        "body",
        bodies.map((one) => `in ${model.names[one.function]} at ${one.start}`),
      ),
    link({ view: "profile", by: "function", function: fn }, { class: "chip" }, "Callers"),
    loop >= 0 && link({ view: "pipeline", loop }, { class: "chip" }, "Pipeline"),
  );
  if (!body) {
    const why =
      !model.isFunction(fn) && model.names[fn] === model.imageOf(fn)
        ? "this is no function, and only marks samples whose code or callers are not known"
        : Object.hasOwn(code.absent, model.imageOf(fn))
          ? code.absent[model.imageOf(fn)]
          : "the page holds the hottest functions only; select this one with --include-symbols, or use opannotate";
    return [title, emptyView(`No code: ${why}.`)];
  }
  const heats = instructionHeats(model, body);
  /** @type {Scale} A line ran as often as its most-run instruction. */
  const scale = model.data.areCounts ? { text: countText, add: Math.max } : { text: percentText, add: (a, b) => a + b };
  const [source, assembly] = [
    sourceRows(code, body, heats, scale),
    body.isScript ? [] : assemblyRows(body, heats, scale),
  ];
  linkSides([source, assembly]);
  return [
    title,
    code.isByEvent &&
      hint("These shares are of the whole profile, whatever is selected: it has too many threads or intervals."),
    h(
      "div",
      { class: model.data.areCounts ? "panes counts" : "panes" },
      codePane("source", "Source", "Line", source),
      !body.isScript && codePane("assembly", "Assembly", "Address", assembly),
    ),
  ];
}
