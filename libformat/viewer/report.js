// The page of a profile: the timeline and the filters above one of its views.
import { codeView } from "./code.js";
import { fill, h, onKeys } from "./dom.js";
import { findingsView } from "./findings.js";
import { flameView } from "./flame.js";
import { FILTERS, Model } from "./model.js";
import { clockText, percentText } from "./numbers.js";
import { pipelineView } from "./pipeline.js";
import { processView } from "./processes.js";
import { baseName, LEVELS, profileView } from "./profile.js";
import { openPage, pageHeader } from "./shell.js";
import { chooser, go, keepDrawn, link, menu, stateChoice, stateNumber, stateText } from "./state.js";
import { timelineView } from "./timeline.js";

/** @type {(event: ProfileEvent) => string} */
const eventName = ({ name, standIn }) => (standIn ? `${standIn} for ${name}` : name);

/** @param {ProfileData} data */
function profileHeader(data) {
  const lost = data.events.map((event) => percentText(event.lost)).join(", ");
  const cut = data.cut.map((percent) => percentText(percent)).join(", ");
  /** @type {[string, string, boolean?][]} */
  const facts = [
    ["Events", data.events.map(eventName).join(", ") || "none"],
    ["Span", data.span ?? "of the training"],
    ["Lost", lost || "none", data.events.some((event) => event.lost > 0)],
    ["Cut stacks", data.hasStacks ? cut : "no stacks", data.cut.some((percent) => percent >= 1)],
    ["Unnamed", percentText(data.unnamed), data.unnamed >= 1],
  ];
  if (data.totals) facts.splice(2, 0, ["Total", data.totals]);
  if (data.sharesMislead) facts.push(["Caution", "the loads differ much, so make the page with --absolute"]);
  if (data.olderMs) facts.push(["Changes", "are of rates, as shares of the second side's"]);
  if (data.divider) facts.splice(2, 0, ["Divided at", `the bookmark ${data.divider}`]);
  if (data.before) facts.splice(2, 0, ["Before", data.before]);
  if (data.folded)
    facts.push([
      "Folded",
      `frames below ${data.foldedBelow.toPrecision(2)}%, in ${percentText(data.folded)} of the samples; the other frames' totals are exact`,
      true,
    ]);
  return pageHeader(
    `${data.compares ? "Comparison on" : "Profile of"} ${data.host ?? "an unknown host"}`,
    data.machine,
    facts,
    data.notes.length ? [...data.notes, `Made by: ${data.command}`] : [],
  );
}

/**
 * One for each filter, which removes it.
 * @param {Model} model
 */
function filterChips(model) {
  const { intervals, functions } = model.data;
  const [first, last] = model.span()?.map((i) => intervals[i]) ?? [];
  const image = model.image();
  const labels = FILTERS.map((key) => [
    key,
    stateNumber(key) >= 0 ? `${LEVELS[key]} ${model.label(key, stateNumber(key))}` : "",
  ]);
  labels.push(["image", image < 0 ? "" : `Image ${baseName(functions.images[image])}`]);
  labels.unshift(["span", first ? `${clockText(first.from, first.zone)} to ${clockText(last.until, last.zone)}` : ""]);
  return labels.map(
    ([key, label]) =>
      label &&
      link({ [key]: null }, { id: `without-${key}`, class: "chip on", title: "Remove this filter" }, `${label} ×`),
  );
}

/** @param {ProfileData} data */
export function showProfile(data) {
  const model = new Model(data);
  LEVELS.cgroup = data.groupKey[0].toUpperCase() + data.groupKey.slice(1);
  /** @type {Record<string, (model: Model, width: number) => Child[]>} */
  const views = { flame: flameView, profile: profileView, code: codeView, pipeline: pipelineView };
  /** @type {Record<string, string>} */
  const titles = { flame: "Flame graph", profile: "Profile", code: "Code", pipeline: "Pipeline" };
  if (data.metrics) [views.processes, titles.processes] = [processView, "Processes"];
  const [timeline, tabs, main] = [h("section", { id: "timeline-section" }), h("div", { class: "bar grow" }), h("main")];
  /** @type {HTMLInputElement} */
  const search = h("input", {
    id: "search",
    type: "search",
    placeholder: "Search  /",
    "aria-label": "Search",
    input: () => go({ search: search.value, function: null, body: null }, Boolean(stateText("search"))),
    keydown: onKeys({ Enter: () => /** @type {HTMLElement | null} */ (main.querySelector("[tabindex='0']"))?.focus() }),
  });
  openPage([profileHeader(data), findingsView(data), timeline, h("div", { class: "bar toolbar" }, tabs, search), main]);
  keepDrawn(() => {
    const view = stateChoice("view", Object.keys(views));
    const width = main.clientWidth;
    if (search.value !== stateText("search")) search.value = stateText("search");
    search.hidden = view === "code" || view === "pipeline";
    fill(timeline, timelineView(model, width));
    fill(tabs, [
      chooser("view", titles, {}, "tabs"),
      data.events.length > 1 && menu("event", data.events.map(eventName)),
      h("span", { id: "selected", class: "hint" }, model.samplesText(model.slice().samples.all)),
      ...filterChips(model),
    ]);
    fill(main, views[view](model, width));
  });
}
