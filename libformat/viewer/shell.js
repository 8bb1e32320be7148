// What every kind of page has at its top.
import { fill, h, onKeys } from "./dom.js";
import { switchTheme } from "./state.js";

/**
 * @param {string} title
 * @param {string} machine
 * @param {[label: string, value: string, isWarning?: boolean][]} facts
 * @param {string[]} notes
 */
export function pageHeader(title, machine, facts, notes) {
  const items = facts.map(([label, value, isWarning]) =>
    h("div", { class: isWarning && "warning" }, h("dt", {}, label), h("dd", {}, value)),
  );
  const isOpen = notes.some((note) => note.startsWith("warning"));
  return h(
    "header",
    {},
    h(
      "div",
      { class: "bar" },
      h("b", { class: "brand" }, "opscope"),
      h("h1", {}, title),
      h("span", { class: "hint grow" }, machine),
      h("button", { id: "theme", click: switchTheme, title: "Light or dark", "aria-label": "Light or dark" }, "◐"),
    ),
    h("dl", { id: "facts" }, ...items),
    notes.length > 0 &&
      h(
        "details",
        { id: "notes", open: isOpen },
        h("summary", {}, `${notes.length} ${notes.length > 1 ? "lines of notes" : "note"}`),
        h("pre", {}, notes.join("\n")),
      ),
  );
}

/**
 * Digits choose a tab, and "/" goes to the search.
 * @param {Child[]} parts
 * @param {Record<string, () => void>} keys More keys that work wherever the focus is.
 */
export function openPage(parts, keys = {}) {
  /** @type {Record<string, () => void>} */
  const actions = { ...keys, "/": () => document.getElementById("search")?.focus() };
  for (let i = 0; i < 9; i++)
    actions[i + 1] = () => /** @type {HTMLElement | undefined} */ (document.querySelectorAll(".tabs a")[i])?.click();
  addEventListener("keydown", (event) => {
    if (!(event.target instanceof HTMLInputElement || event.target instanceof HTMLSelectElement))
      onKeys(actions)(event);
  });
  document.body.append(fill(h("div", { id: "page" }), parts));
}
