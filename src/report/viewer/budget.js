// Each thread's time as one bar: running, then each kind of wait.
import { CLASS, NO_ID, WAITS, contexts, processes, series, threads } from "./data.js";
import { card, emptyLine, faint, html, swatch } from "./dom.js";
import { amount, counted, duration, share, waitTitle } from "./format.js";
import { isMeasured } from "./gaps.js";
import { findMeasure, waitColor } from "./measures.js";
import { addTo, entryOf, membersText, scanSelection } from "./query.js";
import { showStacks, state, update } from "./state.js";

const SEGMENTS = ["running", ...WAITS];
const IDLE_SHARE = 0.95;
const NEGLIGIBLE_SHARE = 0.001;
const SHOWN_PROCESSES = 30;
const SHOWN_THREADS = 12;
const SHOWN_THREADS_OF_ONE_PROCESS = 500;

class TimeSplit {
  /** @type {Map<string, number>} */
  bySegment = new Map();
  total = 0;
  idle = 0;
  active = 0;
  allocated = 0;

  /** @param {TimeSplit[]} parts */
  static sum(parts) {
    const sum = new TimeSplit();
    for (const part of parts) {
      for (const [segment, ns] of part.bySegment) addTo(sum.bySegment, segment, ns);
      sum.total += part.total;
      sum.idle += part.idle;
      sum.active += part.active;
      sum.allocated += part.allocated;
    }
    return sum;
  }

  /** @param {string} segment @param {number} ns @param {number} kind */
  add(segment, ns, kind) {
    addTo(this.bySegment, segment, ns);
    this.total += ns;
    if (kind === CLASS.idle) this.idle += ns;
    if (kind === CLASS.plain) this.active += ns;
  }

  get isIdle() {
    return this.idle > 0 && this.idle >= IDLE_SHARE * this.total;
  }
}

function splitByThread() {
  /** @type {Map<number, TimeSplit>} */
  const splits = new Map();
  /** @param {string} key @param {(split: TimeSplit, index: number, value: number) => void} add */
  const scan = (key, add) => {
    const measure = findMeasure(key);
    /** @type {import("./query.js").Visitor} */
    const visit = (index, value) => {
      add(
        entryOf(splits, contexts[series.context[index]].thread, () => new TimeSplit()),
        index,
        value,
      );
    };
    if (measure) scanSelection(measure, visit, { idle: true, wait: "" });
  };
  scan("cpu", (split, _, ns) => split.add("running", ns, CLASS.plain));
  scan("off_cpu", (split, i, ns) => split.add(contexts[series.context[i]].wait || "other", ns, series.kind[i]));
  scan("alloc_space", (split, _, bytes) => (split.allocated += bytes));
  return [...splits]
    .filter(([thread, split]) => processes[threads[thread].process].pid !== NO_ID && split.total > 0)
    .sort((a, b) => b[1].active - a[1].active);
}

/** @param {string} segment */
function segmentColor(segment) {
  return segment === "running" ? "var(--running)" : waitColor(segment);
}

/** @typedef {{process?: number, thread?: number, members?: string}} Scope */

/** @param {TimeSplit} split @param {string} segment @param {Scope} scope @param {boolean} isIdle */
function segmentButton(split, segment, scope, isIdle) {
  const ns = split.bySegment.get(segment);
  if (!ns) return undefined;
  const label = `${waitTitle(segment)} ${share(ns, split.total)}`;
  const stacksOf = segment === "running" ? scope : { ...scope, wait: segment, idle: split.idle > 0 };
  const attributes = {
    style: `flex: ${ns / split.total} 1 0; background: ${isIdle ? "var(--idle)" : segmentColor(segment)}`,
    title: `${label}, ${duration(ns)}`,
    "data-segment": segment,
    click: () => showStacks(segment === "running" ? "cpu" : "off_cpu", stacksOf),
  };
  return html(isIdle ? "button.idle" : "button", attributes, ns / split.total > 0.12 && label);
}

/** @param {"process" | "thread" | "thread.idle"} kind @param {string} label @param {TimeSplit} split
 * @param {Scope} scope */
function budgetRow(kind, label, split, scope) {
  const place = { ...scope, members: "" };
  const allocated = { title: "Allocated", click: () => showStacks("alloc_space", scope) };
  return html(
    `div.row.budget.${kind}`,
    {},
    html("button.cut", { title: label, click: () => update(kind === "thread.idle" ? { idle: true } : place) }, label),
    html("span.number.faint", {}, duration(split.total)),
    html("div.bar", {}, ...SEGMENTS.map((segment) => segmentButton(split, segment, scope, kind === "thread.idle"))),
    split.allocated ? html("button.number", allocated, amount(split.allocated, "bytes")) : html("span"),
  );
}

/** @param {number} process @param {[number, TimeSplit][]} members */
function processRows(process, members) {
  const idle = members.filter(([, split]) => split.isIdle && !state.idle && state.thread < 0);
  const active = members.filter(([, split]) => !split.isIdle || !idle.length);
  const limit = state.process < 0 ? SHOWN_THREADS : SHOWN_THREADS_OF_ONE_PROCESS;
  /** @param {[number, TimeSplit][]} some */
  const sum = (some) => TimeSplit.sum(some.map(([, split]) => split));
  const { label, title } = processes[process];
  /** @param {[number, TimeSplit][]} some */
  const scopeOf = (some) => ({
    process,
    members: some.length < members.length ? membersText(some.map(([thread]) => thread)) : "",
  });
  const main = active.length ? active : idle;
  const rest = active.slice(limit);
  return [
    budgetRow("process", title ? `${label} ${title}` : label, sum(main), scopeOf(main)),
    ...(members.length > 1 || state.thread >= 0 ? active.slice(0, limit) : []).map(([thread, split]) =>
      budgetRow("thread", threads[thread].label, split, { thread }),
    ),
    rest.length > 0 && budgetRow("thread", counted(rest.length, "more thread"), sum(rest), scopeOf(rest)),
    idle.length > 0 && budgetRow("thread.idle", counted(idle.length, "idle thread"), sum(idle), scopeOf(idle)),
  ];
}

export function budgetCard() {
  const splits = splitByThread();
  if (!splits.length) return undefined;
  /** @type {Map<number, [number, TimeSplit][]>} */
  const byProcess = new Map();
  for (const entry of splits) entryOf(byProcess, threads[entry[0]].process, () => []).push(entry);
  // This leaves out such processes as a launcher in the moment before its exec.
  const shortestNs = NEGLIGIBLE_SHARE * splits.reduce((ns, [, split]) => Math.max(ns, split.total), 0);
  const ranked = [...byProcess]
    .filter(([, members]) => members.some(([, split]) => split.total >= shortestNs))
    .map(([process, members]) => ({
      process,
      members,
      active: members.reduce((ns, [, split]) => ns + split.active, 0),
    }))
    .sort((a, b) => b.active - a.active);

  const used = SEGMENTS.filter((segment) =>
    ranked.some(({ members }) => members.some(([, split]) => split.bySegment.has(segment))),
  );
  const legend = used.map((segment) => html("span", {}, swatch(segmentColor(segment)), waitTitle(segment)));
  const missing = !isMeasured("cpu") ? "running" : !isMeasured("off_cpu") && "waiting";
  const hidden = ranked.length - SHOWN_PROCESSES;
  return card(
    ["Time budget", faint("click a segment for its stacks"), html("span.legend", {}, ...legend)],
    [
      ...ranked.slice(0, SHOWN_PROCESSES).flatMap(({ process, members }) => processRows(process, members)),
      hidden > 0 && emptyLine(`${counted(hidden, "less active process")}: choose one with quartet report --pid.`),
      missing && emptyLine(`Time spent ${missing} was not measured, and is not in these totals and shares.`),
    ],
  );
}
