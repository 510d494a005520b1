// Sums the values that the state selects.
import { baseWeights } from "./base_threads.js";
import { CLASS, baseCells, cells, columns, contexts, series, stacks, threads, types } from "./data.js";
import { cutColumn } from "./slices.js";
import { parseRange, selectedRange, state } from "./state.js";

/** @typedef {import("./measures.js").Measure} Measure */
/** @typedef {{firstCell: number, endCell: number}} CellSpan */
/** @typedef {(seriesIndex: number, value: number) => void} Visitor */

/** @type {("process" | "thread" | "wait" | "idle")[]} */
export const FILTER_KEYS = ["process", "thread", "wait", "idle"];

/** @param {{process: number, thread: number}} owner */
export function isInScope({ process, thread }) {
  return (state.process < 0 || process === state.process) && (state.thread < 0 || thread === state.thread);
}

/** Visits the values of one measure that pass the filters. Returns a function of the cells to visit.
 * @param {Measure} measure @param {{idle?: boolean, wait?: string, anyThread?: boolean}} overrides
 * @returns {(span: CellSpan, visit: Visitor) => void} */
export function scanner(measure, { idle = state.idle, wait = state.wait, anyThread = false } = {}) {
  const wanted = contexts.map(
    (context) => (anyThread || isInScope(context)) && (!wait || !context.wait || context.wait === wait),
  );
  // One kind of wait is chosen by a segment of the time budget, and must add up to it.
  const highestClass = idle ? CLASS.idle : wait ? CLASS.waitForWork : CLASS.plain;
  return ({ firstCell, endCell }, visit) => {
    for (let cell = firstCell; cell < endCell; cell++) {
      const index = cells[2 * cell];
      if (series.type[index] !== measure.type || !wanted[series.context[index]]) continue;
      if (series.kind[index] <= highestClass) visit(index, cells[2 * cell + 1]);
    }
  };
}

/** @param {import("./state.js").ColumnRange} range */
export function columnsIn({ first, last, times }) {
  return columns.slice(first, last + 1).map((column) => (times ? cutColumn(column, times.fromNs, times.toNs) : column));
}

/** @param {import("./state.js").ColumnRange} range */
function columnsOutside({ first, last, times }) {
  const cut = times ? [cutColumn(columns[first], -Infinity, times.fromNs), cutColumn(columns[last], times.toNs, Infinity)] : [];
  return [...columns.slice(0, first), ...cut.filter(({ durationNs }) => durationNs > 0), ...columns.slice(last + 1)];
}

/** @param {typeof columns} chosen */
export function totalDuration(chosen) {
  return chosen.reduce((sum, column) => sum + column.durationNs, 0);
}

/** Whether the selected process or thread has a value of this type. @param {CellSpan} span @param {number} type */
function hasValue({ firstCell, endCell }, type) {
  for (let cell = firstCell; cell < endCell; cell++) {
    const index = cells[2 * cell];
    if (series.type[index] === type && isInScope(contexts[series.context[index]])) return true;
  }
  return false;
}

/** The columns in which the measure was recorded, with or without a value.
 * @param {Measure} measure @param {typeof columns} chosen */
export function recordedColumns(measure, chosen = columnsIn(selectedRange())) {
  return chosen.filter((column) => column.recordedNs.has(measure.type));
}

/** A gauge is never summed: it counts in the last column that has a value.
 * @param {Measure} measure @param {typeof columns} chosen */
export function countedColumns(measure, chosen = columnsIn(selectedRange())) {
  if (!measure.isGauge) return chosen;
  const last = [...chosen].reverse().find((column) => hasValue(column, measure.type));
  return last ? [last] : [];
}

/** @param {Measure} measure @param {Visitor} visit @param {{idle?: boolean, wait?: string}} overrides */
export function scanSelection(measure, visit, overrides = {}) {
  const scan = scanner(measure, overrides);
  for (const column of countedColumns(measure)) scan(column, visit);
}

/** The cells to compare with, and the factor that gives them the time for which the selection has the measure.
 * @param {Measure} measure @returns {{spans: CellSpan[], scale: number} | undefined} */
export function comparison(measure) {
  const range = selectedRange();
  /** @param {typeof columns} some */
  const recordedNs = (some) => some.reduce((sum, column) => sum + (column.recordedNs.get(measure.type) ?? 0), 0);
  /** @param {number} baseNs */
  const scaleFor = (baseNs) => (measure.isGauge || !baseNs ? 1 : recordedNs(columnsIn(range)) / baseNs || 1);
  if (state.base === "file") {
    const { isInBase, baseNs } = types[measure.type];
    return isInBase ? { spans: [baseCells], scale: scaleFor(baseNs) } : undefined;
  }
  const baseRange = parseRange(state.base);
  const rest = columnsOutside(range);
  // For a gauge, the state just before the selection is the one that explains it.
  const others = measure.isGauge && range.first > 0 ? columns.slice(0, range.first) : rest;
  const chosen = baseRange ? columnsIn(baseRange) : state.base === "rest" ? others : [];
  return chosen.length ? { spans: countedColumns(measure, chosen), scale: scaleFor(recordedNs(chosen)) } : undefined;
}

/**
 * @typedef {object} Profile
 * @property {Measure} measure
 * @property {Uint32Array} stacks those that have a value or a base
 * @property {Float64Array} value by stack
 * @property {Float64Array} base by stack; scaled
 * @property {number} total
 * @property {boolean} isComparison
 */

/** @param {number[]} numbers */
export function membersText(numbers) {
  /** @type {number[][]} */
  const ranges = [];
  for (const number of [...numbers].sort((a, b) => a - b)) {
    const last = ranges[ranges.length - 1];
    if (last?.[1] === number - 1) last[1] = number;
    else ranges.push([number, number]);
  }
  return ranges.map((range) => range.join("-")).join(".");
}

/** By thread: whether the flame graph shows it. */
function selectedThreads() {
  const isMember = new Uint8Array(threads.length).fill(state.members ? 0 : 1);
  for (const [first, last] of state.members.split(".").map((range) => range.split("-").map(Number))) {
    isMember.fill(1, first, last + 1);
  }
  return threads.map(({ process }, thread) => Boolean(isMember[thread]) && isInScope({ process, thread }));
}

/** @param {Measure} measure @param {(seriesIndex: number) => boolean} isWanted @returns {Profile} */
export function selectProfile(measure, isWanted) {
  const isSelected = selectedThreads();
  const value = new Float64Array(stacks.count);
  const base = new Float64Array(stacks.count);
  let total = 0;
  scanSelection(measure, (index, part) => {
    if (!isSelected[contexts[series.context[index]].thread] || !isWanted(index)) return;
    value[series.stack[index]] += part;
    total += part;
  });
  const against = comparison(measure);
  if (against) {
    const scan = scanner(measure, { anyThread: true });
    const weights = state.base === "file" ? baseWeights(isSelected) : isSelected.map(Number);
    for (const span of against.spans) {
      scan(span, (index, part) => {
        const weight = weights[contexts[series.context[index]].thread];
        if (weight && isWanted(index)) base[series.stack[index]] += part * against.scale * weight;
      });
    }
  }
  const used = new Uint32Array(stacks.count);
  let count = 0;
  for (let stack = 0; stack < stacks.count; stack++) if (value[stack] || base[stack]) used[count++] = stack;
  return { measure, stacks: used.subarray(0, count), value, base, total, isComparison: Boolean(against) };
}

/** @template K @param {Map<K, number>} sums @param {K} key @param {number} value */
export function addTo(sums, key, value) {
  sums.set(key, (sums.get(key) ?? 0) + value);
}

/** @template K, V @param {Map<K, V>} map @param {K} key @param {() => V} create */
export function entryOf(map, key, create) {
  if (!map.has(key)) map.set(key, create());
  return /** @type {V} */ (map.get(key));
}

/** @template K @param {Map<K, number>} sums */
export function largestFirst(sums) {
  return [...sums].sort((a, b) => Math.abs(b[1]) - Math.abs(a[1]));
}
