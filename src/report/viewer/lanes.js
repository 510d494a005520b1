// Each thread's slices in a stretch of time, and their picture.
import { CLASS, WAITS, columns, contexts, processes, series, threads, types } from "./data.js";
import { svg } from "./dom.js";
import { waitColor } from "./measures.js";
import { entryOf, isInScope } from "./query.js";
import { TIMING, slicesOf } from "./slices.js";

/** @typedef {import("./slices.js").Slice} Slice */
/** @typedef {{fromNs: number, toNs: number}} Extent */
/** @typedef {{thread: number, slices: Slice[], activeNs: number, isIdle: boolean}} Lane */

export const LANE_HEIGHT = 20;
export const LANE_STATES = ["running", ...WAITS];
const LANE_STEPS = 1400;
const LANE_LEVELS = 32;
/** For a plain slice, a wait that is placed by a sample, and a wait for work. */
const LANE_OPACITIES = [1, 0.65, 0.22];
const MOST_ARROWS = 150;
const SHORTEST_WAIT_WITH_ARROW = 0.004; // of the extent

/** @param {Slice} slice */
export function stateOf({ owner }) {
  return types[series.type[owner]].name === "cpu" ? "running" : contexts[series.context[owner]].wait || "other";
}

/** @param {string} name */
export function stateColor(name) {
  return name === "running" ? "var(--running)" : waitColor(name);
}

/** The threads in scope that have slices in `extent`. They count as active by their time in `selection`.
 * @param {Extent} extent @param {Extent} selection */
export function gatherLanes(extent, selection) {
  const isShown = types.map(({ name }) => name === "cpu" || name === "off_cpu");
  const hasLane = threads.map(({ tid, process }, thread) => tid >= 0 && isInScope({ thread, process }));
  /** @type {Map<number, Lane>} */
  const lanes = new Map();
  for (const { index } of columns) {
    for (const slice of slicesOf(index)) {
      const { owner, startNs, endNs } = slice;
      if (endNs <= Math.max(startNs, extent.fromNs) || startNs >= extent.toNs) continue;
      const { thread } = contexts[series.context[owner]];
      if (!isShown[series.type[owner]] || !hasLane[thread]) continue;
      const lane = entryOf(lanes, thread, () => ({ thread, slices: [], activeNs: 0, isIdle: true }));
      const overlapNs = Math.max(Math.min(endNs, selection.toNs) - Math.max(startNs, selection.fromNs), 0);
      lane.slices.push(slice);
      if (series.kind[owner] === CLASS.plain) lane.activeNs += (slice.amount * overlapNs) / (endNs - startNs);
      lane.isIdle &&= series.kind[owner] === CLASS.idle;
    }
  }
  return [...lanes.values()];
}

/** @param {Slice} slice */
function layerOf(slice) {
  const name = stateOf(slice);
  const isPlaced = slice.timing === TIMING.unknown || (slice.timing === TIMING.sampled && name !== "running");
  return LANE_STATES.length * (series.kind[slice.owner] ? 2 : Number(isPlaced)) + LANE_STATES.indexOf(name);
}

/** For each layer, the part of each step that it fills. @param {Lane} lane @param {Extent} extent */
function fillSteps(lane, { fromNs, toNs }) {
  /** @type {Map<number, Float32Array>} */
  const layers = new Map();
  const stepNs = (toNs - fromNs) / LANE_STEPS;
  for (const slice of lane.slices) {
    const steps = entryOf(layers, layerOf(slice), () => new Float32Array(LANE_STEPS));
    const density = slice.amount / (slice.endNs - slice.startNs);
    const start = Math.max((slice.startNs - fromNs) / stepNs, 0);
    const end = Math.min((slice.endNs - fromNs) / stepNs, LANE_STEPS);
    for (let step = Math.floor(start); step < end; step++) {
      steps[step] += density * (Math.min(end, step + 1) - Math.max(start, step));
    }
  }
  return [...layers].sort((a, b) => a[0] - b[0]);
}

/** Slices that share a step are stacked by their shares of it. @param {Lane} lane @param {Extent} extent */
export function lanePicture(lane, extent) {
  const filled = new Float32Array(LANE_STEPS);
  /** @param {number} step */
  const levelAt = (step) => LANE_LEVELS - Math.min(Math.round(filled[step] * LANE_LEVELS), LANE_LEVELS);
  const paths = fillSteps(lane, extent).map(([layer, steps]) => {
    let d = "";
    for (let step = 0, start = 0, low = 0, high = 0; step <= LANE_STEPS; step++) {
      const bottom = levelAt(step);
      filled[step] += steps[step];
      const top = levelAt(step);
      if (bottom === low && top === high) continue;
      if (low !== high) d += `M${start} ${low}H${step}V${high}H${start}Z`;
      [start, low, high] = [step, bottom, top];
    }
    const name = LANE_STATES[layer % LANE_STATES.length];
    const opacity = LANE_OPACITIES[Math.floor(layer / LANE_STATES.length)];
    return svg("path", { d, fill: stateColor(name), opacity, "data-state": name });
  });
  const viewBox = `0 0 ${LANE_STEPS} ${LANE_LEVELS}`;
  return svg("svg", { class: "lane", viewBox, preserveAspectRatio: "none", "data-tid": threads[lane.thread].tid }, ...paths);
}

/** @param {number} thread @param {number} tid */
function idOnHostOf(thread, tid) {
  return `${processes[threads[thread].process].host} ${tid}`;
}

const threadsById = new Map(
  threads.flatMap(({ tid, isInBase }, thread) => (isInBase ? [] : [[idOnHostOf(thread, tid), thread]])),
);

/** The thread that ended a wait. @param {Slice} slice */
export function wakerOf({ owner, wakerTid }) {
  return wakerTid ? threadsById.get(idOnHostOf(contexts[series.context[owner]].thread, wakerTid)) : undefined;
}

/** From each waker's lane to the end of the wait, for the longest waits. @param {Lane[]} lanes @param {Extent} extent */
export function wakeArrows(lanes, { fromNs, toNs }) {
  const rows = new Map(lanes.map(({ thread }, row) => [thread, row]));
  const shortestNs = SHORTEST_WAIT_WITH_ARROW * (toNs - fromNs);
  const wakes = lanes.flatMap(({ slices }, row) => {
    const ended = slices.filter(({ wakerTid, startNs, endNs }) => wakerTid && endNs <= toNs && endNs - startNs >= shortestNs);
    return [...new Map(ended.map((slice) => [slice.endNs, slice])).values()].flatMap((slice) => {
      const from = rows.get(wakerOf(slice) ?? -1);
      return from === undefined || from === row ? [] : [{ slice, from, row }];
    });
  });
  wakes.sort((a, b) => b.slice.endNs - b.slice.startNs - (a.slice.endNs - a.slice.startNs));
  const lines = wakes.slice(0, MOST_ARROWS).map(({ slice, from, row }) => {
    const x = `${(100 * (slice.endNs - fromNs)) / (toNs - fromNs)}%`;
    const ends = { x1: x, x2: x, y1: (from + 0.5) * LANE_HEIGHT, y2: (row + 0.5) * LANE_HEIGHT };
    return svg("line", { ...ends, "marker-start": "url(#wake-tail)", "marker-end": "url(#wake-head)" });
  });
  return svg(
    "svg",
    { class: "arrows" },
    svg("marker", { id: "wake-head", orient: "auto", overflow: "visible" }, svg("path", { d: "M2 0L-4 3V-3Z" })),
    svg("marker", { id: "wake-tail", overflow: "visible" }, svg("circle", { r: 1.8 })),
    ...lines,
  );
}
