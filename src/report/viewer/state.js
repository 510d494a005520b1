// All that the reader has chosen. It lives in the URL's fragment, so links and the Back button work.
import { columns, facts, firstTimedColumn, threads, types } from "./data.js";
import { defaultMeasure, findMeasure } from "./measures.js";

export const hasBaseRecording = types.some((type) => type.isInBase);

const DEFAULTS = {
  view: facts.typeWasChosen || hasBaseRecording || threads.length === 1 ? "flame" : "overview",
  type: defaultMeasure.key,
  range: "", // "FIRST-LAST" columns, and perhaps "@FROM-TO" microseconds within them
  base: hasBaseRecording ? "file" : "", // or "rest", or a range
  process: -1,
  thread: -1,
  wait: "",
  idle: facts.ranksIdle,
  // These narrow the flame graph to the figure that was clicked, and end with it.
  owner: "",
  labels: "", // KEY=VALUE, a line each
  members: "", // ranges of threads, such as "3-9.12-12"
  chain: "", // the end that waits lead to
  invert: false,
  own: false,
  search: "",
  zoom: "", // the numbers of names, joined by "."
  sort: "self",
  theme: "",
};

/** @typedef {typeof DEFAULTS} State */

/** @returns {State} */
function readUrl() {
  const given = new URLSearchParams(location.hash.slice(1));
  const entries = Object.entries(DEFAULTS).map(([key, fallback]) => {
    const text = given.get(key);
    if (text === null) return [key, fallback];
    if (typeof fallback === "number") return [key, /^\d+$/.test(text) ? Number(text) : fallback];
    return [key, typeof fallback === "boolean" ? text === "true" : text];
  });
  return Object.fromEntries(entries);
}

export const state = readUrl();
const changes = new EventTarget();

export const WHOLE_GRAPH = { owner: "", labels: "", members: "", chain: "" };
let isTyping = false;

/** A zoom names a path in one tree, so a change of tree drops it. A typed text is one step for the Back button.
 * @param {Partial<State>} change */
export function update(change, { inPlace = false, typed = false } = {}) {
  const { view, type, invert, own } = state;
  const isOtherGraph = (change.type ?? type) !== type || (change.view ?? view) !== view;
  Object.assign(state, isOtherGraph ? WHOLE_GRAPH : {}, change);
  inPlace ||= typed && isTyping && Boolean(state.search);
  isTyping = typed && Boolean(state.search);
  if (change.zoom === undefined && (type !== state.type || invert !== state.invert || own !== state.own)) {
    state.zoom = "";
  }
  const chosen = Object.entries(state).filter(([key, value]) => value !== DEFAULTS[/** @type {keyof State} */ (key)]);
  const fragment = `#${new URLSearchParams(chosen.map(([key, value]) => [key, String(value)]))}`;
  if (fragment !== (location.hash || "#")) history[inPlace ? "replaceState" : "pushState"](null, "", fragment);
  changes.dispatchEvent(new Event("change"));
}

/** @param {() => void} listener */
export function onStateChange(listener) {
  changes.addEventListener("change", listener);
  addEventListener("hashchange", () => {
    isTyping = false;
    Object.assign(state, readUrl());
    listener();
  });
}

export function currentMeasure() {
  return findMeasure(state.type) ?? defaultMeasure;
}

/** Opens the flame graph afresh. @param {string} type @param {Partial<State>} change */
export function showStacks(type, change = {}) {
  update({ view: "flame", type, wait: "", search: "", zoom: "", ...WHOLE_GRAPH, ...change });
}

/** @typedef {{first: number, last: number, times?: {fromNs: number, toNs: number}}} ColumnRange */

/** @param {string} text @returns {ColumnRange | undefined} */
export function parseRange(text) {
  const [, first, last, fromUs, toUs] = (/^(\d+)-(\d+)(?:@(\d+)-(\d+))?$/.exec(text) ?? []).map(Number);
  if (!(first <= last && last < columns.length)) return undefined;
  const [fromNs, toNs] = [1000 * fromUs, 1000 * toUs];
  const isCut = first >= firstTimedColumn && fromNs < toNs && fromNs < columns[first].endNs && toNs > columns[last].startNs;
  return isCut ? { first, last, times: { fromNs, toNs } } : { first, last };
}

/** @param {ColumnRange} range */
export function boundsOf({ first, last, times }) {
  return times ?? { fromNs: columns[first].startNs, toNs: columns[last].endNs };
}

/** "" if no column has any of that time. @param {number} oneNs @param {number} otherNs */
export function timeRangeText(oneNs, otherNs) {
  const fromUs = Math.max(Math.round(Math.min(oneNs, otherNs) / 1000), 0);
  const toUs = Math.max(Math.round(Math.max(oneNs, otherNs) / 1000), fromUs + 1);
  const met = columns.filter(({ startNs, endNs }) => endNs > 1000 * fromUs && startNs < 1000 * toUs);
  const timed = met.filter(({ index }) => index >= firstTimedColumn);
  return timed.length ? `${timed[0].index}-${timed[timed.length - 1].index}@${fromUs}-${toUs}` : "";
}

/** @param {number} one @param {number} other */
export function rangeText(one, other) {
  return `${Math.min(one, other)}-${Math.max(one, other)}`;
}

/** @returns {ColumnRange} */
export function selectedRange() {
  return parseRange(state.range) ?? { first: 0, last: columns.length - 1 };
}

/** Calls `compute` again only when one of these parts of the state has changed.
 * @template T @param {(keyof State)[]} keys @param {() => T} compute @returns {() => T} */
export function dependingOn(keys, compute) {
  /** @type {{stamp: string, value: T} | undefined} */
  let last;
  return () => {
    const stamp = JSON.stringify(keys.map((key) => state[key]));
    if (last?.stamp !== stamp) last = { stamp, value: compute() };
    return last.value;
  };
}
