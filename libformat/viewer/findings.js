// What opwhy found, with links that set the rest of the page to each finding's time, process and function.
import { h, hint } from "./dom.js";
import { link } from "./state.js";

/**
 * @param {ProfileData} data
 * @param {Finding} finding
 */
function findingLinks(data, finding) {
  const [start, end] = [Date.parse(finding.start), Date.parse(finding.end)];
  const inside = data.intervals.flatMap(({ from, until }, i) => (until > start + 100 && from < end - 100 ? [i] : []));
  const fn = finding.function ? data.functions.name.lastIndexOf(finding.function) : -1;
  const event = data.events.findIndex(({ name }) => name === finding.event);
  const group = finding.culprit?.process ? data.contexts.cgroups.indexOf(finding.culprit.process) : -1;
  const time = { span: inside.length ? `${inside[0]}-${inside.at(-1)}` : null, zoom: null, search: null, cgroup: null };
  const own = { ...time, event: event < 0 ? null : event, cgroup: group < 0 ? null : group };
  const culprit = finding.culprit?.process ?? finding.culprit?.job;
  /** @type {(label: string, target: string, changes: import("./state.js").Changes) => HTMLElement} */
  const chip = (label, target, changes) => {
    const element = link(changes, { class: "chip" }, label);
    element.addEventListener("click", () => document.querySelector(target)?.scrollIntoView());
    return element;
  };
  return h(
    "div",
    { class: "bar" },
    chip("Metric", "#timeline-section", { ...time, event: null }),
    culprit &&
      chip("Process", ".toolbar", {
        ...time,
        view: "processes",
        group: finding.culprit?.process ? "command" : "job",
        search: culprit,
      }),
    chip("Flame graph", ".toolbar", { ...own, view: "flame", search: finding.function }),
    fn >= 0 && chip("Source", ".toolbar", { ...own, view: "code", function: fn, body: null }),
  );
}

/**
 * @param {ProfileData} data
 * @param {Finding} finding
 */
function findingView(data, finding) {
  /** @type {[string, (string | null)[]][]} */
  const parts = [
    ["Cause", [finding.cause]],
    ["Where", [finding.where]],
    ["Limit", [finding.limit]],
    ["Also", finding.also.map(({ text }) => text)],
    ["Effect", finding.victims.map(({ text }) => text)],
    ["Changed", finding.changes],
    ["Routine", [finding.routine ? "The same happened at this time on the days before." : null]],
    ["See", [finding.command]],
  ];
  const rows = parts.flatMap(([title, lines]) =>
    lines.some(Boolean) ? [h("dt", {}, title), h("dd", {}, ...lines.map((line) => h("div", {}, line ?? "")))] : [],
  );
  const span = `${finding.start.slice(0, 19).replace("T", " ")} to ${finding.end.slice(11, 19)}`;
  return h(
    "article",
    {},
    h("h2", {}, h("span", { class: "hint" }, span), " ", finding.symptom.text),
    h("dl", {}, ...rows),
    findingLinks(data, finding),
  );
}

/** @param {ProfileData} data */
export function findingsView(data) {
  if (!data.why) return undefined;
  const { findings, usual, notes } = data.why;
  return h(
    "section",
    { id: "findings" },
    ...findings.map((finding) => findingView(data, finding)),
    !findings.length && h("h2", {}, "Nothing stands out."),
    ...[...usual, ...notes].map((line) => hint(line)),
  );
}
