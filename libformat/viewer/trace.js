// The page of optrace: the lanes, and the tables of its summary.
import { fill, h } from "./dom.js";
import { LaneView, placeLanes, waitInView } from "./lanes.js";
import { countText, durationText } from "./numbers.js";
import { openPage, pageHeader } from "./shell.js";
import { chooser, keepDrawn, link, stateChoice } from "./state.js";
import { table } from "./table.js";

/** @typedef {import("./table.js").Column<SummaryRow>} SummaryColumn */

/** @type {(title: string, key: string) => SummaryColumn} */
const numberColumn = (title, key) => ({
  title,
  value: (row) => row[key] ?? 0,
  show: (row) => row[key] !== null && (key.endsWith("_ns") ? durationText : countText)(row[key]),
});

/** @type {(title: string, text: (row: SummaryRow) => string | null) => SummaryColumn} */
const textColumn = (title, text) => ({ title, isText: true, value: (row) => text(row) ?? "" });

function summaryColumns() {
  const times = [
    numberColumn("Total", "total_ns"),
    numberColumn("Longest", "longest_ns"),
    numberColumn("Count", "count"),
    numberColumn("Unfinished", "unfinished"),
  ];
  const name = textColumn("Name", (row) => row.name);
  return {
    threads: [
      numberColumn("Running", "running_ns"),
      numberColumn("Waiting for a CPU", "waiting_ns"),
      numberColumn("Sleeping", "sleeping_ns"),
      numberColumn("Uninterruptible", "uninterruptible_ns"),
      numberColumn("Blocks", "blocks"),
      numberColumn("Preemptions", "preemptions"),
      textColumn("Thread", (row) => `${row.tid} ${row.name ?? ""}`),
    ],
    locks: [
      times[0],
      {
        ...times[1],
        show: (/** @type {SummaryRow} */ row) =>
          link(
            waitInView(row.longest_tid, row.longest_from_ns, row.longest_ns),
            { class: "go", title: "Show this wait" },
            durationText(row.longest_ns),
          ),
      },
      ...times.slice(2),
      textColumn("Kind", (row) => row.kind),
      textColumn("Lock", (row) => row.variable ?? `${row.address} ${row.mapping ?? ""}`),
      textColumn("Longest caller", (row) => row.callers[0]?.stack),
      textColumn(
        "Longest holder",
        ({ holders: [first] }) => first && `${first.tid} ${first.name}, released in ${first.stack}`,
      ),
    ],
    files: [
      ...times.slice(0, 2),
      numberColumn("Reads", "reads"),
      numberColumn("Bytes read", "read_bytes"),
      numberColumn("Writes", "writes"),
      numberColumn("Bytes written", "written_bytes"),
      numberColumn("Errors", "errors"),
      name,
    ],
    functions: [...times, name],
    regions: [...times, name],
  };
}

/** @param {TraceData} data */
export function showTrace(data) {
  const { summary } = data;
  const lanes = new LaneView(data, placeLanes(data));
  const columns = summaryColumns();
  const tables = /** @type {(keyof typeof columns)[]} */ (Object.keys(columns)).filter((name) => summary[name].length);
  const labels = Object.fromEntries(["lanes", ...tables].map((name) => [name, name[0].toUpperCase() + name.slice(1)]));
  const [tabs, main] = [h("div", { class: "bar toolbar" }), h("main")];
  openPage(
    [
      pageHeader(
        `Trace on ${summary.host}`,
        data.machine,
        [
          [
            "Span",
            `${summary.start.replace("T", " ").replace(/\.\d+/, " ")}, for ${durationText(data.until - data.from)}`,
          ],
          ["Threads", countText(summary.threads.length)],
          ["Events", countText(summary.event_count)],
          ["Lost", countText(summary.lost), summary.lost > 0],
        ],
        summary.notes.map(({ text }) => text),
      ),
      tabs,
      main,
    ],
    lanes.keys(),
  );
  keepDrawn(() => {
    const name = tables.find((one) => one === stateChoice("view", Object.keys(labels)));
    fill(tabs, [chooser("view", labels, {}, "tabs")]);
    fill(main, name ? [table(name, columns[name], summary[name], { order: columns[name][0].title })] : lanes.view());
  });
}
