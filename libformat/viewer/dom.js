// Makes elements. Text only ever becomes a text node or an attribute, never markup.

/** @typedef {Record<string, string | number | boolean | undefined | ((event: any) => void)>} Attributes */

/**
 * @template {Element} T
 * @param {T} element
 * @param {Attributes} attributes A function listens for the event of that name.
 * @param {Child[]} children
 */
function furnish(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else if (value !== undefined && value !== false) element.setAttribute(name, String(value));
  }
  return fill(element, children);
}

/**
 * @template {Element} T
 * @param {T} element
 * @param {Child[]} children
 */
export function fill(element, children) {
  element.replaceChildren();
  for (const child of children) if (child) element.append(child);
  return element;
}

/**
 * @template {keyof HTMLElementTagNameMap} Tag
 * @param {Tag} tag
 * @param {Attributes} attributes
 * @param {Child[]} children
 */
export function h(tag, attributes = {}, ...children) {
  return furnish(document.createElement(tag), attributes, children);
}

/** @type {(tag: string, attributes?: Attributes, ...children: Child[]) => SVGElement} */
export const svg = (tag, attributes = {}, ...children) =>
  furnish(document.createElementNS("http://www.w3.org/2000/svg", tag), attributes, children);

/** @type {(...children: Child[]) => HTMLElement} */
export const hint = (...children) => h("p", { class: "hint" }, ...children);

/** @type {(...children: Child[]) => HTMLElement} */
export const emptyView = (...children) => h("p", { class: "empty" }, ...children);

/** @type {(title: string, ...children: Child[]) => HTMLElement} */
export const panel = (title, ...children) => h("section", { class: "panel" }, h("h2", { title }, title), ...children);

/** @param {[label: string, color: string][]} entries A colour is the name of one in viewer.css. */
export function legend(entries) {
  const items = entries.map(([label, color]) => h("span", {}, h("i", { style: `background:var(--${color})` }), label));
  return h("div", { class: "legend" }, ...items);
}

/** @returns {(name: string) => string} The present value of a colour in viewer.css. */
export function palette() {
  const style = getComputedStyle(document.documentElement);
  /** @type {Map<string, string>} */
  const known = new Map();
  return (name) => {
    if (!known.has(name)) known.set(name, style.getPropertyValue(`--${name}`).trim());
    return known.get(name) ?? "";
  };
}

/**
 * Sizes a canvas for the screen's density, which clears it.
 * @param {HTMLCanvasElement} canvas
 * @param {number} width
 * @param {number} height
 */
export function penFor(canvas, width, height) {
  const scale = Math.min(devicePixelRatio, 16000 / height);
  canvas.width = width * scale;
  canvas.height = height * scale;
  canvas.style.width = `${width}px`;
  canvas.style.height = `${height}px`;
  const pen = /** @type {CanvasRenderingContext2D} */ (canvas.getContext("2d"));
  pen.scale(scale, scale);
  pen.font = "12px system-ui, sans-serif";
  pen.textBaseline = "middle";
  return pen;
}

/**
 * Writes as much of the text as fits.
 * @param {CanvasRenderingContext2D} pen
 * @param {string} text
 * @param {number} x
 * @param {number} y
 * @param {number} room
 */
export function writeWithin(pen, text, x, y, room) {
  if (room < 20) return;
  let shown = text.slice(0, room / 3);
  const width = pen.measureText(shown).width;
  if (width > room) shown = shown.slice(0, Math.floor((shown.length * (room - 10)) / width));
  pen.fillText(shown === text ? text : `${shown}…`, x, y, room);
}

const tooltip = h("div", { id: "tooltip", hidden: true });

/**
 * @param {MouseEvent} event
 * @param {string[]} lines The first is the title. With none, it is hidden.
 */
export function showTip(event, lines) {
  tooltip.hidden = !lines.length;
  document.body.append(
    fill(
      tooltip,
      lines.map((line) => h("div", {}, line)),
    ),
  );
  const below = event.clientY + 18;
  tooltip.style.left = `${Math.max(0, Math.min(event.clientX + 12, innerWidth - tooltip.offsetWidth - 16))}px`;
  tooltip.style.top = `${below + tooltip.offsetHeight < innerHeight ? below : below - tooltip.offsetHeight - 30}px`;
}

export function hideTip() {
  tooltip.hidden = true;
}

/**
 * Follows a drag that has begun. Places are pixels from the element's left edge.
 * @param {PointerEvent} start
 * @param {(from: number, to: number, isDone: boolean) => void} follow
 */
export function followDrag(start, follow) {
  if (start.button) return;
  const left = /** @type {Element} */ (start.currentTarget).getBoundingClientRect().left;
  const listening = new AbortController();
  /** @param {PointerEvent} event */
  const report = (event) => {
    const [from, to] = [start.clientX - left, event.clientX - left].sort((a, b) => a - b);
    if (event.type !== "pointermove") listening.abort();
    follow(from, to, event.type !== "pointermove");
  };
  for (const type of /** @type {const} */ (["pointermove", "pointerup", "pointercancel"]))
    addEventListener(type, report, { signal: listening.signal });
}

/**
 * A listener for keydown. The browser keeps its own shortcuts.
 * @param {Record<string, (event: KeyboardEvent) => void>} actions By the key's name.
 */
export function onKeys(actions) {
  return (/** @type {KeyboardEvent} */ event) => {
    if (!Object.hasOwn(actions, event.key) || event.altKey || event.ctrlKey || event.metaKey) return;
    event.preventDefault();
    event.stopPropagation();
    actions[event.key](event);
  };
}
