// What llvm-mca predicts for the hot loops.
import { instructionHeats } from "./code.js";
import { emptyView, h, hint, panel } from "./dom.js";
import { mostOf, percentText, share, sumOf } from "./numbers.js";
import { baseName } from "./profile.js";
import { link, menu, stateNumber } from "./state.js";
import { meter, table } from "./table.js";

/**
 * @param {string} title
 * @param {Figure[]} figures
 * @param {number} full
 * @param {string} unit
 */
function figurePanel(title, figures, full, unit) {
  const rows = figures.map(({ name, value }) =>
    h("tr", {}, h("td", {}, meter(share(value, full), value.toFixed(2) + unit)), h("td", { class: "text" }, name)),
  );
  return panel(title, rows.length ? h("table", {}, h("tbody", {}, ...rows)) : hint("None."));
}

/** @param {LoopModel} loop */
function loopPanels(loop) {
  /** @type {[number, string][]} */
  const figures = [
    [loop.cycles, "cycles a turn"],
    [loop.ipc, "instructions a cycle"],
    [loop.leastCycles, "cycles if only the ports held it back"],
  ];
  /** @type {import("./table.js").Column<LoopModel["instructions"][0]>[]} */
  const columns = [
    { title: "µops", value: (one) => one.microOps },
    { title: "Latency", value: (one) => one.latency },
    { title: "1/throughput", value: (one) => one.throughput, show: (one) => one.throughput.toFixed(2) },
    { title: "Instruction", isText: true, value: (one) => one.text, show: (one) => h("code", {}, one.text) },
  ];
  return [
    h(
      "div",
      { id: "predicted", class: "figures" },
      ...figures.map(([value, label]) => h("div", {}, h("b", {}, value.toFixed(2)), ` ${label}`)),
    ),
    h(
      "div",
      { class: "split" },
      table("loop-code", columns, loop.instructions),
      h(
        "aside",
        {},
        figurePanel("Share of the cycles held back by", loop.limits, 100, "%"),
        figurePanel("Share of the cycles with dispatch stalled", loop.stalls, 100, "%"),
        figurePanel("Port pressure, in busy cycles a turn", loop.ports, loop.cycles, ""),
      ),
    ),
  ];
}

/**
 * @param {import("./model.js").Model} model
 * @returns {Child[]}
 */
export function pipelineView(model) {
  const { pipeline, bodies } = model.data.code;
  if ("problem" in pipeline) return [emptyView(`No model: ${pipeline.problem}. Then make the report again.`)];
  if (!pipeline.loops.length) return [emptyView("No hot function has a loop to model.")];
  const heats = pipeline.loops.map(({ body, first, last }) =>
    sumOf(
      instructionHeats(model, bodies[body])
        .slice(first, last + 1)
        .map(({ self }) => self),
    ),
  );
  const labels = pipeline.loops.map(({ body }, i) => {
    const fn = bodies[body].function;
    return `${model.data.areCounts ? "" : `${percentText(heats[i])} in `}the loop of ${model.names[fn]}, ${baseName(model.imageOf(fn))}`;
  });
  const chosen = stateNumber("loop", labels.length) < 0 ? heats.indexOf(mostOf(heats)) : stateNumber("loop");
  const loop = pipeline.loops[chosen];
  const doubt = pipeline.isGeneric ? ", which is not the recorded CPU; choose with --pipeline=CPU" : "";
  return [
    h(
      "div",
      { class: "bar" },
      menu("loop", labels, chosen),
      link({ view: "code", function: bodies[loop.body].function }, { class: "chip" }, "Code"),
    ),
    h("p", { class: "notice" }, h("b", {}, `llvm-mca, for ${pipeline.cpu}${doubt}. `), pipeline.caveat),
    ...("problem" in loop.model ? [emptyView(`No model: ${loop.model.problem}.`)] : loopPanels(loop.model)),
  ];
}
