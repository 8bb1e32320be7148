// A table that sorts, and shows its first rows.
import { h, onKeys } from "./dom.js";
import { percentText } from "./numbers.js";
import { go, link, stateNumber, stateText } from "./state.js";

const PAGE_ROWS = 40;

/**
 * @template Row
 * @typedef {object} Column
 * @property {string} title
 * @property {(row: Row) => string | number} value What it is sorted by.
 * @property {(row: Row) => Child} [show]
 * @property {boolean} [isText]
 */

/** @type {(percent: number, text?: string) => HTMLElement} */
export const meter = (percent, text = percentText(percent)) =>
  h("span", { class: "meter", style: `--share:${Math.min(percent, 100)}%` }, text);

/**
 * @template Row
 * @param {string} title
 * @param {(row: Row) => number} value
 * @returns {Column<Row>}
 */
export function shareColumn(title, value) {
  return { title, value, show: (row) => meter(value(row)) };
}

/** @param {KeyboardEvent} event */
function focusNeighbour(event) {
  const row = /** @type {Element} */ (event.currentTarget);
  const next = event.key === "ArrowUp" ? row.previousElementSibling : row.nextElementSibling;
  if (next instanceof HTMLElement) next.focus();
}

/**
 * Lets the arrows move among rows, and Enter click one.
 * @param {() => void} click
 */
export function rowKeys(click) {
  const keys = onKeys({ ArrowUp: focusNeighbour, ArrowDown: focusNeighbour, Enter: click });
  return (/** @type {KeyboardEvent} */ event) => event.target === event.currentTarget && keys(event);
}

/**
 * @template Row
 * @param {string} id Also the key of its order in the state.
 * @param {Column<Row>[]} columns
 * @param {Row[]} rows
 * @param {{ order?: string, pick?: (row: Row) => void, isPicked?: (row: Row) => boolean, none?: Child }} options
 *   `order` is a title, after "-" for the reverse of largest, or A, first. `none` explains an empty table.
 */
export function table(id, columns, rows, { order = "", pick, isPicked, none = "None." } = {}) {
  const chosen = [stateText(id), order].find((text) => columns.some(({ title }) => title === text.replace(/^-/, "")));
  const by = columns.find(({ title }) => title === chosen?.replace(/^-/, ""));
  const rises = chosen?.startsWith("-") !== Boolean(by?.isText);
  const keyed = rows.map((row) => ({ row, key: by ? by.value(row) : 0 }));
  keyed.sort((a, b) => (a.key === b.key ? 0 : a.key < b.key === rises ? -1 : 1));

  const heads = columns.map((column, i) =>
    h(
      "th",
      { class: column.isText && "text", "aria-sort": column === by && (rises ? "ascending" : "descending") },
      link(
        { [id]: chosen === column.title ? `-${column.title}` : column.title },
        { id: `${id}-by-${i}` },
        column.title,
      ),
    ),
  );
  const shown = Math.max(PAGE_ROWS, stateNumber(`${id}-rows`));
  const lines = keyed.slice(0, shown).map(({ row }, i) => {
    const click = () => pick?.(row);
    const cells = columns.map(({ value, show, isText }) =>
      h("td", { class: isText && "text", title: isText && value(row) }, show ? show(row) : String(value(row))),
    );
    const acts = pick && { id: `${id}-${i}`, tabindex: i ? -1 : 0, click, keydown: rowKeys(click) };
    return h("tr", { ...acts, "aria-selected": isPicked?.(row) }, ...cells);
  });
  const more = () => go({ [`${id}-rows`]: shown * 5 }, true);
  return h(
    "div",
    { class: "table" },
    h(
      "table",
      { id, style: `--texts:${columns.filter(({ isText }) => isText).length}` },
      h("thead", {}, h("tr", {}, ...heads)),
      h("tbody", {}, ...lines),
    ),
    !rows.length && h("p", { class: "hint" }, none),
    rows.length > shown && h("button", { id: `${id}-more`, click: more }, `Show more of the ${rows.length} rows`),
  );
}
