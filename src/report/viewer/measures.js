// What can be shown: each sample type, with page faults apart from real allocations.
import { CLASS, facts, series, types } from "./data.js";

/**
 * @typedef {object} Measure
 * @property {string} key in the URL
 * @property {number} type
 * @property {string} title
 * @property {string} unit
 * @property {string} color
 * @property {boolean} isGauge
 * @property {boolean} isPageFaults
 * @property {boolean} isMain has a track; a count beside a time or a size has none
 * @property {string} whenEmpty
 */

const NO_ALLOCATIONS =
  "For real allocations, run quartet record -- COMMAND, or start it with LD_PRELOAD=libquartet_alloc.so.";

/** @type {Record<string, {title: string, color: string, whenEmpty: string, count: string, countTitle: string}>} */
const KNOWN_TYPES = {
  cpu: {
    title: "CPU",
    color: "var(--running)",
    whenEmpty: "Nothing ran long enough to be sampled. Off-CPU shows what it waited for.",
    count: "samples",
    countTitle: "CPU samples",
  },
  alloc_space: {
    title: "Allocated",
    color: "var(--allocated)",
    whenEmpty: `No allocation was sampled. A smaller --alloc-interval catches more. ${NO_ALLOCATIONS}`,
    count: "alloc_objects",
    countTitle: "Objects allocated",
  },
  inuse_space: {
    title: "In use",
    color: "var(--wait-network)",
    whenEmpty: `No sampled block was live, and page faults cannot show a live heap. ${NO_ALLOCATIONS}`,
    count: "inuse_objects",
    countTitle: "Objects in use",
  },
  delay: {
    title: "Lock delay",
    color: "var(--wait-lock)",
    whenEmpty: "No thread blocked on a lock. Waits on conditions are under Off-CPU; --lock-frame adds your own locks.",
    count: "contentions",
    countTitle: "Lock contentions",
  },
  off_cpu: {
    title: "Off-CPU",
    color: "var(--wait-condition)",
    whenEmpty: "No thread waited, except idly or for work. The flame graph's Idle button shows those waits.",
    count: "switches",
    countTitle: "Context switches",
  },
};

/** @param {number} type @returns {Measure} */
function describeType(type) {
  const { name, unit, isGauge } = types[type];
  const recorded = Object.entries(KNOWN_TYPES).filter(([main]) => types.some((other) => other.name === main));
  const known = recorded.find(([main, { count }]) => main === name || count === name)?.[1];
  const isMain = known?.count !== name;
  return {
    key: name,
    type,
    title: known ? (isMain ? known.title : known.countTitle) : name,
    unit,
    color: known?.color ?? "var(--accent)",
    isGauge,
    isPageFaults: false,
    isMain,
    whenEmpty: known?.whenEmpty ?? "This profile has no samples here.",
  };
}

function listMeasures() {
  const faulted = new Set(series.type.filter((_, index) => series.kind[index] === CLASS.pageFault));
  return types.flatMap(({ isRecorded }, type) => {
    const plain = describeType(type);
    const title = plain.isMain ? "Page faults" : "Page fault count";
    const faults = { ...plain, key: `${plain.key}.faults`, title, color: "var(--wait-other)", isPageFaults: true };
    return !isRecorded ? [] : faulted.has(type) ? [plain, faults] : [plain];
  });
}

export const measures = listMeasures();
export const mainMeasures = measures.filter((measure) => measure.isMain);
export const defaultMeasure = measures.find((measure) => measure.type === facts.defaultType) ?? measures[0];
export const PAGE_FAULT_NOTE = `Memory first touched, not allocated; this cannot show a leak. ${NO_ALLOCATIONS}`;

/** @param {string} key */
export function findMeasure(key) {
  return measures.find((measure) => measure.key === key);
}

/** @param {string} wait */
export function waitColor(wait) {
  return `var(--wait-${wait})`;
}
