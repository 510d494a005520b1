// The windows from left to right, with a track for each profile and one for stalls. Gaps in time take no room.
import { WAITS, columns, contexts, deadlocks, facts, longestRuns, longestWaits } from "./data.js";
import { ownerName, series, texts, threads } from "./data.js";
import { byId, faint, hideTooltip, html, redraw, showTooltip, svg, swatch } from "./dom.js";
import { clock, counted, describeRange, duration, waitTitle } from "./format.js";
import { totalWithGaps } from "./gaps.js";
import { mainMeasures, waitColor } from "./measures.js";
import { FILTER_KEYS, columnsIn, countedColumns, isInScope, scanner, totalDuration } from "./query.js";
import { WHOLE_GRAPH, dependingOn, parseRange, rangeText, selectedRange, showStacks, state, update } from "./state.js";

/** @typedef {import("./state.js").ColumnRange} ColumnRange */
/** @typedef {{measure: import("./measures.js").Measure, parts: number[][], totals: number[]}} Track */

const RULER_HEIGHT = 19;
const TRACK_HEIGHT = 29;
const RULER_LABELS = 12;
const RULER_LABEL_WIDTH = 64;
const MARKERS_OF_EACH_KIND = 25;

const meanColumnNs = totalDuration(columns) / columns.length || 1;

/** Where each column starts, and the last ends, in percent. A short or timeless one stays wide enough to click. */
const edges = (() => {
  const sums = [0];
  for (const { durationNs } of columns) sums.push(sums[sums.length - 1] + Math.max(durationNs, meanColumnNs / 8));
  return sums.map((sum) => (100 * sum) / sums[columns.length]);
})();

/** @param {number} ns */
function columnAtTime(ns) {
  const index = columns.findIndex((column) => ns < column.endNs);
  return index < 0 ? columns.length - 1 : index;
}

/** @param {number} ns */
function positionOf(ns) {
  const index = columnAtTime(ns);
  const { startNs, endNs } = columns[index];
  const part = Math.max(0, Math.min((ns - startNs) / (endNs - startNs || 1), 1));
  return edges[index] + part * (edges[index + 1] - edges[index]);
}

/** Each column's parts are its kinds of wait, and last what is not a wait. @returns {Track[]} */
function sumTracks() {
  const slots = contexts.map(({ wait }) => (wait ? WAITS.indexOf(wait) : WAITS.length));
  return mainMeasures.map((measure) => {
    const scan = scanner(measure);
    const parts = columns.map((column) => {
      const sums = new Array(WAITS.length + 1).fill(0);
      scan(column, (index, value) => (sums[slots[series.context[index]]] += value));
      return sums;
    });
    return { measure, parts, totals: parts.map((sums) => sums.reduce((a, b) => a + b)) };
  });
}

const currentTracks = dependingOn(FILTER_KEYS, sumTracks);

/** Heights are rates, so that a short window does not look quiet. @param {Track} track */
function trackGraph({ measure, parts, totals }) {
  const divisors = columns.map(({ durationNs }) => (measure.isGauge ? 1 : Math.max(durationNs, meanColumnNs / 8)));
  const highest = Math.max(...totals.map((total, index) => total / divisors[index])) || 1;
  const gap = columns.length > 120 ? 0 : 0.08;
  const outlines = parts[0].map(() => "");
  parts.forEach((sums, index) => {
    let y = 100;
    sums.forEach((value, slot) => {
      if (value <= 0) return;
      const height = Math.max((88 * value) / divisors[index] / highest, y === 100 ? 3 : 0);
      outlines[slot] += `M${edges[index]} ${y}H${edges[index + 1] - gap}V${(y -= height)}H${edges[index]}Z`;
    });
  });
  return svg(
    "svg",
    { class: "track", viewBox: "0 0 100 100", preserveAspectRatio: "none", "data-track": measure.key },
    ...outlines.map((d, slot) => d && svg("path", { d, fill: WAITS[slot] ? waitColor(WAITS[slot]) : measure.color })),
  );
}

/** @param {import("./data.js").Stall} stall */
function stallMarker({ thread, stack, wait, startNs, durationNs }) {
  const left = positionOf(startNs);
  const color = WAITS.includes(wait) ? waitColor(wait) : "var(--running)";
  const what = wait ? `${waitTitle(wait)} wait` : "run";
  return html(wait ? "button.marker" : "button.marker.run", {
    style: `left: ${left}%; width: ${positionOf(startNs + durationNs) - left}%; background: ${color}`,
    title: `${duration(durationNs)} ${what} in ${texts[ownerName(stack)]}, ${threads[thread].label}`,
    tabindex: -1,
    click: () => {
      const range = rangeText(columnAtTime(startNs), columnAtTime(startNs + durationNs - 1));
      update({ view: "stalls", range, thread, process: -1 });
    },
  });
}

function stallTrack() {
  /** @param {{thread: number}} event */
  const isShown = ({ thread }) => isInScope({ thread, process: threads[thread].process });
  const alarms = deadlocks
    .filter(({ members }) => members.some(isShown))
    .map(({ firstSeenNs, members }) =>
      html("button.marker.deadlock", {
        style: `left: ${positionOf(firstSeenNs)}%`,
        title: `Deadlock of ${counted(members.length, "thread")}`,
        click: () => update({ view: "stalls", range: "" }),
      }),
    );
  // The shortest come last, so that they lie on top.
  const stalls = [longestWaits, longestRuns].flatMap((list) => list.filter(isShown).slice(0, MARKERS_OF_EACH_KIND));
  return html("div.track", {}, ...stalls.map(stallMarker), ...alarms);
}

function ruler() {
  const room = Math.max(1, Math.min(RULER_LABELS, Math.floor(trackArea.clientWidth / RULER_LABEL_WIDTH)));
  const step = Math.ceil(columns.length / room);
  const labelled = facts.originMs ? [...columns.keys()].filter((index) => index % step === 0 && edges[index] < 95) : [];
  const labels = labelled.map((index) =>
    html("span", { style: `left: ${edges[index]}%` }, clock(columns[index].startNs)),
  );
  return html("div.ruler", {}, ...labels);
}

/** @param {ColumnRange} range @returns {[number, number]} */
function edgesOf({ first, last, times }) {
  return times ? [positionOf(times.fromNs), positionOf(times.toNs)] : [edges[first], edges[last + 1]];
}

/** @param {string} kind @param {number} left @param {number} right */
function spanBetween(kind, left, right) {
  return left < right ? html(`div.span.${kind}`, { style: `left: ${left}%; right: ${100 - right}%` }) : undefined;
}

/** @param {string} kind @param {ColumnRange | undefined} range */
function spanOver(kind, range) {
  return range && spanBetween(kind, ...edgesOf(range));
}

const hasStalls = longestWaits.length + longestRuns.length + deadlocks.length > 0;
const trackNames = html("div.track-names");
const trackGraphs = html("div");
const trackSpans = html("div");
const trackArea = html("div.tracks", {}, trackGraphs, trackSpans);
byId("timeline").append(trackNames, trackArea);

/** @param {ColumnRange | undefined} pointed */
function drawSpans(pointed = undefined) {
  const range = parseRange(state.range);
  redraw(trackSpans, [
    range && spanBetween("shade", 0, edgesOf(range)[0]),
    range && spanBetween("shade", edgesOf(range)[1], 100),
    spanOver("base", parseRange(state.base)),
    spanOver("selected", range),
    spanOver("pointed", pointed),
  ]);
}

/** @param {Track} track @param {ColumnRange} range */
function trackTotal({ measure, totals }, range) {
  const chosen = countedColumns(measure, columnsIn(range));
  let total = 0;
  for (const column of chosen) {
    if (column === columns[column.index]) total += totals[column.index];
    else scanner(measure)(column, (_, value) => (total += value));
  }
  return totalWithGaps(measure, total);
}

function redrawGraphs() {
  redraw(trackGraphs, [ruler(), ...currentTracks().map(trackGraph), hasStalls && stallTrack()]);
}

const drawGraphs = dependingOn(FILTER_KEYS, redrawGraphs);
addEventListener("resize", redrawGraphs);

export const drawTimeline = dependingOn(["view", "type", "range", "base", ...FILTER_KEYS], () => {
  const names = currentTracks().map((track) => {
    const { key, color, title } = track.measure;
    const attributes = { "aria-pressed": state.view === "flame" && state.type === key, click: () => showStacks(key, { wait: state.wait }) };
    const total = faint(trackTotal(track, selectedRange()));
    return html("button.track-name", attributes, swatch(color), html("span.cut", {}, title), total);
  });
  const stalls = { "aria-pressed": state.view === "stalls", click: () => update({ view: "stalls" }) };
  redraw(trackNames, [...names, hasStalls && html("button.track-name", stalls, swatch("var(--faint)"), "Stalls")]);
  drawGraphs();
  drawSpans();
});

/** @param {MouseEvent} event */
function locate(event) {
  const bounds = trackArea.getBoundingClientRect();
  const percent = (100 * (event.clientX - bounds.left)) / bounds.width;
  const column = columns.findIndex((_, index) => percent < edges[index + 1]);
  /** @type {Track | undefined} */
  const track = currentTracks()[Math.floor((event.clientY - bounds.top - RULER_HEIGHT) / TRACK_HEIGHT)];
  return { column: column < 0 ? columns.length - 1 : column, track };
}

/** @param {Event} event */
function isOnMarker(event) {
  return event.target instanceof HTMLButtonElement;
}

/** @type {{column: number, x: number} | undefined} */
let dragStart;

trackArea.addEventListener("pointerdown", (event) => {
  if (event.button !== 0 || isOnMarker(event)) return;
  dragStart = { column: locate(event).column, x: event.clientX };
  trackArea.setPointerCapture(event.pointerId);
});

trackArea.addEventListener("pointermove", (event) => {
  const { column } = locate(event);
  const range = /** @type {ColumnRange} */ (parseRange(rangeText(dragStart?.column ?? column, column)));
  drawSpans(range);
  const lines = currentTracks().map((track) => `${track.measure.title}: ${trackTotal(track, range)}`);
  if (isOnMarker(event)) hideTooltip();
  else showTooltip(event, describeRange(range), lines);
});

trackArea.addEventListener("pointerleave", () => {
  hideTooltip();
  drawSpans();
});

trackArea.addEventListener("pointercancel", () => (dragStart = undefined));

trackArea.addEventListener("pointerup", (event) => {
  if (!dragStart) return;
  const { column, track } = locate(event);
  const range = rangeText(dragStart.column, column);
  const isClick = Math.abs(event.clientX - dragStart.x) < 4;
  dragStart = undefined;
  if (event.shiftKey) update({ base: range, view: "flame" });
  else if (isClick && track) update({ range, view: "flame", type: track.measure.key, zoom: "", ...WHOLE_GRAPH });
  else update({ range });
});

/** Moves the selection by one column, or widens it. @param {-1 | 1} step @param {boolean} widens */
export function stepRange(step, widens) {
  const range = parseRange(state.range);
  const edge = range ? (step < 0 ? range.first : range.last) + step : step < 0 ? columns.length - 1 : 0;
  if (edge < 0 || edge >= columns.length) return;
  update({ range: rangeText(edge, range && widens ? (step < 0 ? range.last : range.first) : edge) });
}
