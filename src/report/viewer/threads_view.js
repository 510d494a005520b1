// The Threads tab: a lane for each thread. A drag selects those milliseconds for every view.
import { CLASS, columns, contexts, facts, firstTimedColumn, ownerName, processes, series, texts, threads } from "./data.js";
import { card, emptyLine, faint, hideTooltip, html, showTooltip, swatch } from "./dom.js";
import { filterNote } from "./filters.js";
import { clock, counted, duration, share, waitTitle } from "./format.js";
import { LANE_HEIGHT, LANE_STATES, gatherLanes, lanePicture, stateColor, stateOf, wakeArrows, wakerOf } from "./lanes.js";
import { mainMeasures } from "./measures.js";
import { topFunctionsCard } from "./overview.js";
import { columnsIn } from "./query.js";
import { TIMING } from "./slices.js";
import { boundsOf, parseRange, selectedRange, showStacks, state, timeRangeText, update } from "./state.js";

/** @typedef {import("./lanes.js").Extent} Extent */
/** @typedef {import("./lanes.js").Lane} Lane */

const SHOWN_LANES = 60;
/** Of a selection's length, on each side, so that a drag can widen it too. */
const LANE_MARGIN = 0.25;
const MOST_TICKS = 10;
const NOTABLY_UNTIMED = 0.05;
const TIMING_NOTES = ["", "Placed by the nearest sample.", "Its time is not known; it shares what the thread has left."];

let laneScrollTop = 0;

/** @param {Extent} extent @param {number} ns */
function percentIn({ fromNs, toNs }, ns) {
  return Math.max(0, Math.min((100 * (ns - fromNs)) / (toNs - fromNs), 100));
}

/** @param {Extent} extent */
function laneRuler(extent) {
  const leastNs = Math.max((extent.toNs - extent.fromNs) / MOST_TICKS, 1e6);
  const decade = 10 ** Math.floor(Math.log10(leastNs));
  const stepNs = decade * ([1, 2, 5].find((factor) => factor * decade >= leastNs) ?? 10);
  const phaseNs = (facts.originMs % (stepNs / 1e6)) * 1e6;
  const labels = [];
  for (let ns = Math.ceil((extent.fromNs + phaseNs) / stepNs) * stepNs - phaseNs; ns < extent.toNs; ns += stepNs) {
    labels.push(html("span", { style: `left: ${percentIn(extent, ns)}%` }, clock(ns, stepNs < 1e9)));
  }
  return html("div.ruler.lane-ruler", {}, ...labels);
}

/** @param {Extent} extent @param {number} fromNs @param {number} toNs */
function spanStyle(extent, fromNs, toNs) {
  return `left: ${percentIn(extent, fromNs)}%; right: ${100 - percentIn(extent, toNs)}%`;
}

/** The largest there, or within a pixel of there. @param {Lane | undefined} lane @param {number} ns */
function sliceAt(lane, ns, pixelNs = 0) {
  /** @param {import("./slices.js").Slice} slice */
  const weight = ({ startNs, endNs, amount }) =>
    (amount * (Math.min(endNs, ns + pixelNs / 2) - Math.max(startNs, ns - pixelNs / 2))) / (endNs - startNs);
  return lane?.slices.filter((slice) => weight(slice) > 0).sort((a, b) => weight(b) - weight(a))[0];
}

/** @param {MouseEvent} event @param {import("./slices.js").Slice} slice */
function showSlice(event, slice) {
  const { owner, startNs, endNs, timing } = slice;
  const { thread, attributes } = contexts[series.context[owner]];
  const waker = wakerOf(slice);
  const notes = [attributes.cause, attributes.peer && `→ ${attributes.peer}`, series.kind[owner] && "for work"];
  showTooltip(event, texts[ownerName(series.stack[owner])], [
    [waitTitle(stateOf(slice)), ...notes].filter(Boolean).join(" · "),
    timing !== TIMING.unknown && `${duration(endNs - startNs)} from ${clock(startNs, true)}`,
    threads[thread].label,
    waker !== undefined && `Woken by ${threads[waker].label}`,
    TIMING_NOTES[timing],
  ]);
}

/** @param {import("./slices.js").Slice} slice */
function showStacksOfSlice(slice) {
  showStacks(stateOf(slice) === "running" ? "cpu" : "off_cpu", {
    range: timeRangeText(slice.startNs, slice.endNs),
    thread: contexts[series.context[slice.owner]].thread,
    idle: state.idle || series.kind[slice.owner] !== CLASS.plain,
  });
}

/** @param {HTMLElement} area @param {Lane[]} lanes @param {Extent} extent */
function followPointer(area, lanes, extent) {
  const pointed = area.appendChild(html("div.span.pointed", { hidden: "" }));
  /** @type {{ns: number, x: number} | undefined} */
  let pressed;
  /** @param {MouseEvent} event */
  const placeOf = (event) => {
    const { left, top, width } = area.getBoundingClientRect();
    const pixelNs = (extent.toNs - extent.fromNs) / width;
    const ns = extent.fromNs + pixelNs * Math.max(0, Math.min(event.clientX - left, width));
    return { ns, slice: sliceAt(lanes[Math.floor((event.clientY - top) / LANE_HEIGHT)], ns, pixelNs) };
  };
  area.addEventListener("pointerdown", (event) => {
    if (event.button !== 0) return;
    pressed = { ns: placeOf(event).ns, x: event.clientX };
    area.setPointerCapture(event.pointerId);
  });
  area.addEventListener("pointermove", (event) => {
    const { ns, slice } = placeOf(event);
    const [fromNs, toNs] = [Math.min(ns, pressed?.ns ?? ns), Math.max(ns, pressed?.ns ?? ns)];
    pointed.hidden = !pressed;
    pointed.setAttribute("style", spanStyle(extent, fromNs, toNs));
    if (pressed) showTooltip(event, duration(toNs - fromNs), [`${clock(fromNs, true)} – ${clock(toNs, true)}`]);
    else if (slice) showSlice(event, slice);
    else hideTooltip();
  });
  area.addEventListener("pointerleave", hideTooltip);
  area.addEventListener("pointercancel", () => (pressed = undefined));
  area.addEventListener("pointerup", (event) => {
    if (!pressed) return;
    const { ns, slice } = placeOf(event);
    const range = timeRangeText(pressed.ns, ns);
    const isClick = Math.abs(event.clientX - pressed.x) < 4;
    pressed = undefined;
    pointed.hidden = true;
    if (isClick && slice) showStacksOfSlice(slice);
    else if (!isClick && range) update(event.shiftKey ? { base: range, view: "flame" } : { range });
  });
}

/** @param {Lane[]} lanes @param {Extent} extent @param {Extent} selection */
function laneChart(lanes, extent, selection) {
  const hasManyProcesses = new Set(lanes.map(({ thread }) => threads[thread].process)).size > 1;
  const names = lanes.map(({ thread }) => {
    const { label, name, process } = threads[thread];
    const { comm } = processes[process];
    const attributes = { title: `${label} of ${processes[process].label}`, click: () => update({ thread }) };
    return html("button.cut.lane-name", attributes, label, hasManyProcesses && name !== comm && faint(` ${comm}`));
  });
  const area = html(
    "div.tracks.lane-area",
    {},
    ...lanes.map((lane) => lanePicture(lane, extent)),
    wakeArrows(lanes, extent),
    html("div.span.shade", { style: spanStyle(extent, extent.fromNs, selection.fromNs) }),
    html("div.span.shade", { style: spanStyle(extent, selection.toNs, extent.toNs) }),
  );
  followPointer(area, lanes, extent);
  const chart = html("div.lanes", { scroll: () => void (laneScrollTop = chart.scrollTop) });
  chart.append(html("div.lane-corner"), laneRuler(extent), html("div", {}, ...names), area);
  queueMicrotask(() => (chart.scrollTop = laneScrollTop));
  return chart;
}

/** Why the first columns have no lanes. */
function describeUntimedColumns() {
  const since = firstTimedColumn < columns.length ? `Lanes begin at ${clock(columns[firstTimedColumn].startNs)}.` : "";
  if (facts.untimedInputs) return `${since} ${since ? "An earlier input" : "The last input"} has no times.`;
  return `${since || "There are no lanes."} For more than the page can hold, give quartet report --from and --to, or --pid.`;
}

/** @param {Extent} extent @param {Extent} selection */
function lanesCard(extent, selection) {
  const all = gatherLanes(extent, selection);
  const busy = all.filter(({ isIdle }) => !isIdle || state.idle || state.thread >= 0);
  const lanes = busy.sort((a, b) => b.activeNs - a.activeNs).slice(0, SHOWN_LANES);
  lanes.sort(({ thread: a }, { thread: b }) => threads[a].process - threads[b].process || threads[a].tid - threads[b].tid);
  const used = new Set(lanes.flatMap(({ slices }) => [...new Set(slices.map(stateOf))]));
  const legend = LANE_STATES.filter((name) => used.has(name)).map((name) =>
    html("span", {}, swatch(stateColor(name)), waitTitle(name)),
  );
  const notes = [
    "Running and paler waits are gathered around their samples, so one block can stand for many short ones.",
    "The palest are waits for work. An arrow comes from a waker.",
    all.length > busy.length && `${counted(all.length - busy.length, "idle thread")} left out; w shows them.`,
    busy.length > lanes.length && `${counted(busy.length - lanes.length, "less active thread")} left out; choose a process.`,
    firstTimedColumn > 0 && describeUntimedColumns(),
  ];
  return card(
    ["Threads", faint("drag to select; click a slice for its stack"), html("span.legend", {}, ...legend)],
    [
      lanes.length ? laneChart(lanes, extent, selection) : emptyLine(`${filterNote()}No thread ran or waited.`),
      html("p.faint.lane-notes", {}, notes.filter(Boolean).join(" ")),
    ],
  );
}

export function threadsView() {
  const range = selectedRange();
  if (range.last < firstTimedColumn) return [emptyLine(describeUntimedColumns())];
  const selection = boundsOf(range);
  const marginNs = range.times ? LANE_MARGIN * (selection.toNs - selection.fromNs) : 0;
  const extent = {
    fromNs: Math.max(selection.fromNs - marginNs, columns[firstTimedColumn].startNs),
    toNs: Math.min(selection.toNs + marginNs, columns[columns.length - 1].endNs),
  };
  const rankings = mainMeasures.filter(({ isGauge }) => !isGauge).map(topFunctionsCard);
  const filled = rankings.filter((ranking) => ranking.querySelector(".ranked"));
  return [lanesCard(extent, selection), html("div.cards", {}, ...filled)];
}

/** A sentence on what a selection inside a window takes as the window's average, or "". */
export function describeUntimed() {
  const range = parseRange(state.range);
  const cut = range?.times ? columnsIn(range) : [];
  const parts = mainMeasures.flatMap(({ type, title }) => {
    const untimedNs = cut.reduce((ns, column) => ns + column.durationNs * (column.untimedShares[type] ?? 0), 0);
    const allNs = cut.reduce((ns, column) => ns + column.durationNs, 0);
    return untimedNs > NOTABLY_UNTIMED * allNs ? [`${share(Math.round((1000 * untimedNs) / allNs), 1000)} of ${title}`] : [];
  });
  return parts.length ? ` Without times, so spread over its window: ${parts.join(", ")}.` : "";
}
