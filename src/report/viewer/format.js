// Amounts and times as text.
import { columns, facts } from "./data.js";

/** @typedef {[string, number][]} Scales */

/** @type {Scales} */
const TIME_SCALES = [
  ["ns", 1],
  ["µs", 1e3],
  ["ms", 1e6],
  ["s", 1e9],
  ["h", 3600e9],
];
/** @type {Scales} */
const SIZE_SCALES = [
  ["B", 1],
  ["KiB", 2 ** 10],
  ["MiB", 2 ** 20],
  ["GiB", 2 ** 30],
  ["TiB", 2 ** 40],
];
const NS_PER_UNIT = new Map([
  ["nanoseconds", 1],
  ["microseconds", 1e3],
  ["milliseconds", 1e6],
  ["seconds", 1e9],
]);

/** A value that lies exactly halfway goes to the even digit, as it does in the summary; toFixed would round it up.
 * @param {number} value @param {number} decimals */
function withDecimals(value, decimals) {
  const isHalfway = Math.abs((value * 2 ** (decimals + 1)) % 2) === 1;
  return (isHalfway ? (2 * Math.round((value * 10 ** decimals) / 2)) / 10 ** decimals : value).toFixed(decimals);
}

/** @param {number} value @param {Scales} scales */
function scaled(value, scales) {
  let step = 0;
  while (step + 1 < scales.length && Math.abs(value) >= scales[step + 1][1] * 0.9995) step++;
  const shown = value / scales[step][1];
  const size = Math.abs(shown);
  return `${withDecimals(shown, step === 0 || size >= 99.95 ? 0 : size >= 9.995 ? 1 : 2)} ${scales[step][0]}`;
}

/** @param {number} ns */
export function duration(ns) {
  return ns === 0 ? "0 s" : scaled(ns, TIME_SCALES);
}

/** @param {number} value @param {string} unit a pprof unit */
export function amount(value, unit) {
  const nsPerUnit = NS_PER_UNIT.get(unit);
  if (nsPerUnit) return duration(value * nsPerUnit);
  if (unit === "bytes") return scaled(value, SIZE_SCALES);
  const digits = String(Math.round(value)).replace(/\B(?=(\d{3})+$)/g, ",");
  return unit === "count" || unit === "" ? digits : `${digits} ${unit}`;
}

/** @param {number} value @param {string} unit */
export function signedAmount(value, unit) {
  return (value > 0 ? "+" : "") + amount(value, unit);
}

/** @param {number} part @param {number} whole */
export function share(part, whole) {
  const percent = whole ? (100 * part) / whole : 0;
  if (percent === 0 || percent === 100) return `${percent}%`;
  if (percent > 0 && percent < 0.05) return "<0.1%";
  return `${withDecimals(percent < 100 ? Math.min(percent, 99.9) : percent, 1)}%`;
}

/** @param {number} ns */
function isoTime(ns) {
  return new Date(facts.originMs + ns / 1e6).toISOString();
}

/** The time of day in UTC. @param {number} ns */
export function clock(ns, withMilliseconds = false) {
  return isoTime(ns).slice(11, withMilliseconds ? 23 : 19);
}

/** @param {number} ns */
export function dateAndClock(ns) {
  return `${isoTime(ns).slice(0, 10)} ${clock(ns)} UTC`;
}

/** @param {number} count @param {string} noun */
export function counted(count, noun) {
  return `${amount(count, "count")} ${noun}${count === 1 ? "" : noun.endsWith("s") ? "es" : "s"}`;
}

/** @param {import("./state.js").ColumnRange} range */
export function describeRange({ first, last, times }) {
  if (times) return `${clock(times.fromNs, true)} – ${clock(times.toNs, true)}, ${duration(times.toNs - times.fromNs)}`;
  const count = columns.slice(first, last + 1).reduce((sum, column) => sum + column.windows, 0);
  const windows = counted(count, "window");
  return facts.originMs ? `${clock(columns[first].startNs)} – ${clock(columns[last].endNs)}, ${windows}` : windows;
}

/** @param {string} wait */
export function waitTitle(wait) {
  return wait === "cpu" ? "runnable" : wait;
}
