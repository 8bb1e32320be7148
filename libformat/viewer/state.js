// All that says what is shown is in the address, after "#", so the back button and a link restore it.
import { h, hideTip } from "./dom.js";

/** @typedef {Record<string, string | number | null>} Changes Null and "" remove a key. */

/** @type {(key: string) => string} */
export const stateText = (key) => new URLSearchParams(location.hash.slice(1)).get(key) ?? "";

/**
 * @param {string} key
 * @param {number} limit
 * @returns {number} A whole number below the limit, or else -1.
 */
export function stateNumber(key, limit = Infinity) {
  const text = stateText(key);
  return /^\d+$/.test(text) && Number(text) < limit ? Number(text) : -1;
}

/**
 * @param {string} key
 * @param {string[]} choices The first is the default.
 */
export function stateChoice(key, choices) {
  return choices.includes(stateText(key)) ? stateText(key) : choices[0];
}

/** @param {Changes} changes */
export function addressWith(changes) {
  const keys = new URLSearchParams(location.hash.slice(1));
  for (const [key, value] of Object.entries(changes)) {
    if (value === null || value === "") keys.delete(key);
    else keys.set(key, String(value));
  }
  return `#${keys}`;
}

/**
 * @param {Changes} changes
 * @param {boolean} isSmallStep It takes the place of the last in the history.
 */
export function go(changes, isSmallStep = false) {
  const address = addressWith(changes);
  if (address === (location.hash || "#")) return;
  history[isSmallStep ? "replaceState" : "pushState"](null, "", address);
  dispatchEvent(new PopStateEvent("popstate"));
}

/** The reader's own choice of light or dark, which the back button leaves alone. */
let chosenTheme = "";

export function switchTheme() {
  chosenTheme = document.documentElement.dataset.theme === "dark" ? "light" : "dark";
  go({ theme: chosenTheme }, true);
}

/**
 * Draws now, and whenever the state or the window changes. An element with an ID keeps the focus, and
 * otherwise the focus goes to the view.
 * @param {() => void} draw
 */
export function keepDrawn(draw) {
  const redraw = () => {
    const focused = document.activeElement;
    if (chosenTheme && stateText("theme") !== chosenTheme)
      history.replaceState(null, "", addressWith({ theme: chosenTheme }));
    const { scrollX, scrollY } = window;
    const isDark = matchMedia("(prefers-color-scheme: dark)").matches;
    document.documentElement.dataset.theme = stateChoice("theme", isDark ? ["dark", "light"] : ["light", "dark"]);
    hideTip();
    draw();
    scrollTo(scrollX, scrollY);
    if (!focused || focused === document.body) return;
    const next =
      (focused.isConnected ? focused : document.getElementById(focused.id)) ??
      document.querySelector("main [tabindex='0']") ??
      document.querySelector(".tabs [aria-current]");
    /** @type {HTMLElement | null} */ (next)?.focus({ preventScroll: true });
  };
  addEventListener("popstate", redraw);
  addEventListener("resize", redraw);
  matchMedia("(prefers-color-scheme: dark)").addEventListener("change", redraw);
  redraw();
}

/**
 * @param {Changes} changes
 * @param {import("./dom.js").Attributes} attributes
 * @param {Child[]} children
 */
export function link(changes, attributes, ...children) {
  /** @param {MouseEvent} event */
  const click = (event) => {
    event.stopPropagation();
    if (event.ctrlKey || event.metaKey || event.shiftKey) return;
    event.preventDefault();
    go(changes);
  };
  return h("a", { href: addressWith(changes), click, ...attributes }, ...children);
}

/**
 * A row of links, of which one is chosen.
 * @param {string} key
 * @param {Record<string, string>} labels By value. The first is the default.
 * @param {Changes} also
 */
export function chooser(key, labels, also = {}, kind = "segments", chosen = stateChoice(key, Object.keys(labels))) {
  const links = Object.entries(labels).map(([value, label]) =>
    link({ ...also, [key]: value }, { id: `${key}-${value}`, "aria-current": value === chosen }, label),
  );
  return h("nav", { class: kind, "aria-label": key }, ...links);
}

/**
 * @param {string} key
 * @param {string[]} labels The state is the number of one.
 */
export function menu(key, labels, chosen = Math.max(0, stateNumber(key, labels.length))) {
  const options = labels.map((label, i) => h("option", { selected: i === chosen }, label));
  const change = () => go({ [key]: select.selectedIndex });
  /** @type {HTMLSelectElement} */
  const select = h("select", { id: key, "aria-label": key, change }, ...options);
  return select;
}
