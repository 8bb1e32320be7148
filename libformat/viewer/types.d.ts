// What the writers in libformat/html, and libtrace's html.c, put into a page. Large tables are
// objects of columns. An empty text is null. Shares are percentages, and times of day are milliseconds.

type PageData = ProfileData | CountersData | TraceData;

/** A finding of opwhy, as doc/why.md describes it. */
interface Finding {
  start: string;
  end: string;
  symptom: { text: string };
  cause: string | null;
  culprit: { process: string | null; job: string } | null;
  function: string | null;
  where: string | null;
  limit: string | null;
  also: { text: string }[];
  victims: { text: string }[];
  changes: string[];
  routine: boolean;
  event?: string;
  command: string;
}

interface ProfileData {
  kind: "profile";
  /** Only opwhy's page has it. */
  why?: { findings: Finding[]; usual: string[]; notes: string[] };
  host: string | null;
  machine: string;
  span: string | null;
  /** The span of a comparison's first side. */
  before: string | null;
  /** The bookmark at which that side ends. */
  divider: string | null;
  totals: string | null;
  /** In a comparison by rate, for how long the older side was recorded; otherwise 0. */
  olderMs: number;
  sharesMislead: boolean;
  command: string | null;
  compares: boolean;
  /** Its samples are the times that each instruction ran. */
  areCounts: boolean;
  /** What the contexts' `cgroup` column really holds: "cgroup", "host", "job" and so on. */
  groupKey: string;
  hasStacks: boolean;
  /** For each event. */
  cut: number[];
  unnamed: number;
  notes: string[];
  events: ProfileEvent[];
  intervals: { from: number; until: number; zone: number; mark: string | null }[];
  /** Who took a sample. An ID is -1 where it was not kept apart. */
  contexts: Record<ContextColumn | "event" | "interval" | "older", number[]> & { cgroups: string[] };
  /** Kinds are those of enum op_function_kind. */
  functions: { name: string[]; image: number[]; kind: number[]; images: string[] };
  /** Depth-first. A node's parent is `rise` levels above the node before it. */
  nodes: { rise: number[]; function: number[] };
  /** A row's node is `step` after that of the row before it. */
  rows: Record<"step" | "context" | "samples" | "weight", number[]>;
  foldedBelow: number;
  folded: number;
  code: Code;
  metrics: Metrics | null;
}

type ProcessKey = "process" | "command" | "user" | "unit" | "container" | "job";

interface Metrics {
  /** By their names in opstat. Each has a number for each interval, or null where it is absent. */
  lanes: Record<string, Record<"values" | "peaks", (number | null)[]>>;
  happenings: { interval: number; time: number; text: string }[];
  absences: string[];
  /** Each is a position in `texts`. */
  processes: Record<ProcessKey | "commandLine", number[]>;
  texts: string[];
  /**
   * What a process did in an interval, in order of interval, and in milliseconds and KiB. `before` is its
   * memory at the start. The process -1 stands for all those that the interval has no room for.
   */
  rows: Record<"interval" | "process" | "cpu" | "delay" | "peak" | "before" | "read" | "written" | "exits", number[]>;
}

type ContextColumn = "cgroup" | "application" | "pid" | "tid" | "cpu";

interface ProfileEvent {
  name: string;
  description: string | null;
  standIn: string | null;
  /** Its samples are microseconds. */
  unit: "samples" | "microseconds" | "bytes";
  samples: number;
  lost: number;
  /** Of each interval; negative if the event does not tell. */
  loads: number[];
}

interface Code {
  /** There were too many contexts, so a hit has its event in place of one. */
  isByEvent: boolean;
  bodies: CodeBody[];
  files: { path: string; lines: Record<number, string>; isNewer: boolean }[];
  /** Why an image has no code. */
  absent: Record<string, string>;
  noSource: boolean;
  pipeline: Problem | { cpu: string; isGeneric: boolean; caveat: string; loops: Loop[] };
}

interface CodeBody {
  function: number;
  /** The address, in hex. */
  start: string;
  /** The file and line where it begins. A file is -1 where it is unknown. */
  home: number;
  entry: number;
  /** A script has no instructions, so each entry of the columns below is a sampled line. */
  isScript: boolean;
  /** The functions that are part of it. */
  inlined: number[];
  size: number[];
  text: string[];
  file: number[];
  line: number[];
  hits: Record<"instruction" | "context" | "isCall" | "samples" | "weight", number[]>;
}

interface Problem {
  problem: string;
}

interface Figure {
  name: string;
  value: number;
}

interface Loop {
  body: number;
  first: number;
  last: number;
  model: Problem | LoopModel;
}

interface LoopModel {
  cycles: number;
  leastCycles: number;
  ipc: number;
  ports: Figure[];
  limits: Figure[];
  stalls: Figure[];
  instructions: { text: string; microOps: number; latency: number; throughput: number }[];
}

interface CountersData {
  kind: "counters";
  host: string | null;
  machine: string;
  target: string;
  intervals: { until: number; seconds: number; zone: number }[];
  marks: { name: string; time: number }[];
  series: Record<string, Series>;
  notes: string[];
}

interface Series {
  kind: "event" | "metric" | "utilization" | "resource";
  scope: string | null;
  id: string | null;
  name: string;
  unit: string | null;
  source: string | null;
  values: (number | null)[];
  /** The least share of an interval that it was counted for, from 0 to 1. */
  counted: number;
  problem: string | null;
}

/** Times are nanoseconds from the trace's start. */
interface TraceData {
  kind: "trace";
  machine: string;
  /** As from optrace --report --format=json. */
  summary: Record<"threads" | "locks" | "files" | "functions" | "regions" | "histograms", SummaryRow[]> & {
    host: string | null;
    start: string;
    event_count: number;
    lost: number;
    notes: { text: string }[];
  };
  from: number;
  until: number;
  /** Neighbours that fit into this time were merged. */
  grain: number;
  texts: string[];
  /** The tracks are states, waits, calls and moments. The lane with tid 0 is the trace's own. */
  lanes: { name: string | null; pid: number; tid: number; tracks: Track[] }[];
}

type SummaryRow = Record<string, any>;
type Track = Record<"step" | "length" | "count" | "label" | "style", number[]>;
type Child = Node | string | false | null | undefined;
