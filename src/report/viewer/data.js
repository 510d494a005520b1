// The report that page.c embeds, unpacked. Texts, types, frames, stacks, threads and contexts are numbered.

/**
 * @typedef {object} PackedReport
 * @property {number[]} facts
 * @property {number[][]} findings
 * @property {number[][]} gaps
 * @property {string[]} texts
 * @property {number[][]} types
 * @property {number[]} frames
 * @property {number[]} stacks
 * @property {number[][]} processes
 * @property {number[][]} threads
 * @property {number[]} attributes the names of those that each context has, after its thread and its wait
 * @property {number[][]} contexts
 * @property {number[]} series
 * @property {number[]} cells pairs of a series and its value: column after column, then the base's
 * @property {number[][]} columns
 * @property {number[][]} columnTypes
 * @property {number[][]} waits
 * @property {number[][]} runs
 * @property {number[][]} quotas
 * @property {number[][]} memory
 * @property {number[][][]} deadlocks
 * @property {number[][]} taskGrowth
 * @property {number} firstTimedWindow
 * @property {number} untimedInputs
 * @property {number[][]} slices
 */

// These follow enum wait_kind, enum sample_class, enum completeness and enum frame_origin.
export const WAITS = ["cpu", "lock", "condition", "disk", "network", "poll", "timer", "other"];
export const CLASS = { plain: 0, waitForWork: 1, idle: 2 };
export const MEASURED = { fully: 0, partly: 1, notAtAll: 2 };
export const ORIGIN = { native: 0, kernel: 1, runtime: 2, marker: 3 };

/** @type {PackedReport} */
const packed = JSON.parse(document.getElementById("data")?.textContent ?? "");

export const texts = packed.texts;
export const cells = packed.cells;
export const packedSlices = packed.slices;

/** One field of records that lie end to end. @param {number[]} flat @param {number} field @param {number} width */
function unzip(flat, field, width) {
  const values = new Uint32Array(flat.length / width);
  for (let i = 0; i < values.length; i++) values[i] = flat[i * width + field];
  return values;
}

export const facts = {
  originMs: packed.facts[0], // all other times are nanoseconds after this; 0 if the input had no time
  host: texts[packed.facts[1]],
  defaultType: packed.facts[2],
  typeWasChosen: Boolean(packed.facts[3]),
  ranksIdle: Boolean(packed.facts[4]),
  skipped: packed.facts[5],
  losses: texts[packed.facts[6]], // those that have no share
  hasUnlistedGaps: Boolean(packed.facts[7]),
  mainChange: texts[packed.facts[8]], // from the base
  hasFoldedThreads: Boolean(packed.facts[9]),
  hasFoldedStacks: Boolean(packed.facts[10]),
  untimedInputs: packed.untimedInputs,
};

/** `process` is -1 for several. The rest select the samples behind it. */
export const findings = packed.findings.map(([kind, text, name, process, type, owner, label, idle, wait]) => ({
  kind: texts[kind],
  text: texts[text],
  name: texts[name],
  process,
  type: texts[type],
  owner: texts[owner],
  labels: [texts[label], texts[wait] && `wait=${texts[wait]}`].filter(Boolean),
  idle: Boolean(idle),
}));

/** @param {number[]} row */
function unpackType([name, unit, isGauge, windows, baseWindows, baseNs, lost, unnamed, ...rest]) {
  const [lacksSymbols, isPageFaults, profileBit, measured, measuredInBase] = rest;
  return {
    name: texts[name],
    unit: texts[unit],
    isGauge: Boolean(isGauge),
    isPageFaults: Boolean(isPageFaults),
    isRecorded: windows > 0,
    isInBase: baseWindows > 0 && measuredInBase !== MEASURED.notAtAll,
    baseNs,
    lostShare: lost / 1e6,
    unnamedShare: unnamed / 1e6,
    lacksSymbols: Boolean(lacksSymbols),
    profileBit,
    measured,
  };
}

export const types = packed.types.map(unpackType);

/** What was not measured. A gap without processes is one of them all. */
export const gaps = packed.gaps.map(([profileBits, sentence, remedy, ...owners]) => ({
  profileBits,
  sentence: texts[sentence],
  remedy: texts[remedy],
  processes: owners,
}));

export const frames = {
  name: unzip(packed.frames, 0, 7),
  file: unzip(packed.frames, 1, 7),
  line: unzip(packed.frames, 2, 7),
  module: unzip(packed.frames, 3, 7),
  origin: unzip(packed.frames, 4, 7),
  isPlumbing: unzip(packed.frames, 5, 7),
  isInlined: unzip(packed.frames, 6, 7),
};

/** Each is its depth, the frames that it shares with the one before, its owner, that one's caller, and the rest. */
function unpackStacks() {
  const flat = packed.stacks;
  let count = 0;
  let total = 0;
  for (let at = 0; at < flat.length; at += 4 + flat[at] - flat[at + 1]) {
    count++;
    total += flat[at];
  }
  const start = new Uint32Array(count + 1);
  const owner = new Uint32Array(count);
  const caller = new Uint32Array(count);
  const all = new Uint32Array(total);
  for (let stack = 0, at = 0; stack < count; stack++) {
    const depth = flat[at];
    const shared = flat[at + 1];
    const first = start[stack];
    start[stack + 1] = first + depth;
    owner[stack] = first + depth - 1 - flat[at + 2];
    caller[stack] = flat[at + 3];
    at += 4;
    for (let level = 0; level < depth; level++) {
      all[first + level] = level < shared ? all[start[stack - 1] + level] : flat[at++];
    }
  }
  return { count, start, owner, caller, frames: all };
}

/** `start` and `owner` point into `frames`, where each stack runs from its root. `caller` counts from the leaf. */
export const stacks = unpackStacks();

/** The user's own function, as the summary names it. @param {number} stack */
export function ownerName(stack) {
  return frames.name[stacks.frames[stacks.owner[stack]]];
}

/** The next function of the user's own above that one, or 0. @param {number} stack */
export function callerName(stack) {
  const position = stacks.caller[stack];
  return position && frames.name[stacks.frames[stacks.start[stack + 1] - 1 - position]];
}

export const NO_ID = -1;
const FOLDED_ID = -2;

/** @param {number} id */
function idText(id) {
  return id === FOLDED_ID ? "folded" : id;
}

export const processes = packed.processes.map(([pid, comm, title, host]) => ({
  pid,
  host,
  comm: texts[comm],
  title: title === comm ? "" : texts[title],
  label: pid === NO_ID ? "" : `${texts[comm]} (${idText(pid)}${host ? ` on ${texts[host]}` : ""})`,
}));

export const threads = packed.threads.map(([tid, name, process, isInBase]) => ({
  tid,
  process,
  name: texts[name],
  isInBase: Boolean(isInBase),
  label: tid === NO_ID ? texts[name] || "all threads" : `${texts[name] || processes[process].comm} (${idText(tid)})`,
}));

export const contexts = packed.contexts.map(([thread, wait, ...values]) => ({
  thread,
  process: threads[thread].process,
  wait: WAITS[wait] ?? "",
  attributes: Object.fromEntries(packed.attributes.map((name, index) => [texts[name], texts[values[index]]])),
}));

export const series = {
  count: packed.series.length / 4,
  type: unzip(packed.series, 0, 4),
  stack: unzip(packed.series, 1, 4),
  context: unzip(packed.series, 2, 4),
  kind: unzip(packed.series, 3, 4),
};

/** The steps of the timeline: one window each, or several in a long recording. */
export const columns = packed.columns.map(([startNs, endNs, durationNs, windows, endCell], index) => ({
  index,
  startNs,
  endNs,
  durationNs,
  windows,
  firstCell: index ? packed.columns[index - 1][4] : 0,
  endCell,
  /** For how long each type was recorded in it. @type {Map<number, number>} */
  recordedNs: new Map(),
  /** By type, in a part of a column. @type {number[]} */
  untimedShares: [],
}));
for (const [column, type, ns] of packed.columnTypes) columns[column].recordedNs.set(type, ns);

/** From here on every column has its slices. */
export const firstTimedColumn = (() => {
  let index = 0;
  for (let window = 0; index < columns.length && window < packed.firstTimedWindow; index++) window += columns[index].windows;
  return index;
})();

export const baseCells = { firstCell: columns[columns.length - 1].endCell, endCell: cells.length / 2 };

/**
 * @typedef {{thread: number, stack: number, wait: string, startNs: number, durationNs: number, title: string,
 *   cause: string, cpuNs: number, peer: string}} Stall
 */

/** @param {number[]} row @returns {Stall} */
function unpackStall([thread, stack, wait, startNs, durationNs, title, cause, cpuNs, peer]) {
  const names = { wait: texts[wait], title: texts[title], cause: texts[cause], peer: texts[peer] };
  return { thread, stack, startNs, durationNs, cpuNs, ...names };
}

export const longestWaits = packed.waits.map(unpackStall);
export const longestRuns = packed.runs.map(unpackStall);

export const quotas = packed.quotas.map(([process, text, isUnmeasured]) => ({
  process,
  text: texts[text],
  isUnmeasured: Boolean(isUnmeasured),
}));

export const memory = packed.memory.map(([process, size, explained, java, hasGrown, ...bytes]) => ({
  process,
  size: texts[size],
  notes: [texts[explained], texts[java]].filter(Boolean),
  hasGrown: Boolean(hasGrown),
  bytes: Float64Array.from(bytes),
}));

export const deadlocks = packed.deadlocks.map(([[firstSeenNs, lastSeenNs], ...members]) => ({
  firstSeenNs,
  lastSeenNs,
  members: members.map(([thread, stack, lock, holderTid]) => ({ thread, stack, lock: texts[lock], holderTid })),
}));

export const taskGrowth = packed.taskGrowth.map(([process, stack, first, last]) => ({ process, stack, first, last }));
