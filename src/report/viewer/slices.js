// When the values of the last windows came about, and their sums in any range. reading/sample_slices.c lays them out.
import { cells, columns, contexts, firstTimedColumn, packedSlices, series, types } from "./data.js";

// This follows enum slice_timing.
export const TIMING = { measured: 0, sampled: 1, unknown: 2 };

/**
 * @typedef {object} Slice
 * @property {number} owner a series
 * @property {number} countOwner the series of its count, or -1
 * @property {number} startNs
 * @property {number} endNs
 * @property {number} amount
 * @property {number} count
 * @property {number} timing
 * @property {number} sampleNs
 * @property {number} wakerTid
 */

/** A run is its two series and its window. Then each slice is its start after the last one's and its length, in
 * microseconds; its amount, or -1 for its length; its count; its timing; and its sample's time or its waker. */
function unpackSlices() {
  /** @type {Slice[][]} */
  const byColumn = columns.map(() => []);
  const columnOfWindow = columns.flatMap(({ windows, index }) => new Array(windows).fill(index));
  let startNs = 0;
  for (const run of packedSlices) {
    const list = byColumn[columnOfWindow[run[2]]];
    for (let at = 3; at < run.length; at += 6) {
      startNs += 1000 * run[at];
      const lengthNs = 1000 * run[at + 1];
      const timing = run[at + 4];
      list.push({
        owner: run[0],
        countOwner: run[1],
        startNs,
        endNs: startNs + lengthNs,
        amount: run[at + 2] < 0 ? lengthNs : run[at + 2],
        count: run[at + 3],
        timing,
        sampleNs: startNs + (timing === TIMING.sampled ? 1000 * run[at + 5] : 0),
        wakerTid: timing === TIMING.measured ? run[at + 5] : 0,
      });
    }
  }
  return byColumn;
}

/** @type {Slice[][] | undefined} */
let slicesByColumn;

/** @param {number} column */
export function slicesOf(column) {
  slicesByColumn ??= unpackSlices();
  return column < firstTimedColumn ? [] : slicesByColumn[column];
}

/** The thread and the type. @param {Slice} slice */
function laneKey({ owner }) {
  return contexts[series.context[owner]].thread * types.length + series.type[owner];
}

/** Each lane's first and last sample in the range. They take the time there that samples outside it stood for.
 * @param {Slice[]} slices @param {number} fromNs @param {number} toNs */
function findHeirs(slices, fromNs, toNs) {
  /** @type {Map<number, Slice[]>} */
  const heirs = new Map();
  for (const slice of slices) {
    if (slice.timing !== TIMING.sampled || !slice.count || slice.sampleNs < fromNs || slice.sampleNs >= toNs) continue;
    const [first, last] = heirs.get(laneKey(slice)) ?? [slice, slice];
    heirs.set(laneKey(slice), [
      slice.sampleNs < first.sampleNs ? slice : first,
      slice.sampleNs > last.sampleNs ? slice : last,
    ]);
  }
  return heirs;
}

/** @param {(typeof columns)[number]} column @param {number} fromNs @param {number} toNs */
function sumSlices(column, fromNs, toNs) {
  const sums = new Float64Array(series.count);
  const untimed = types.map(() => 0);
  const slices = slicesOf(column.index);
  const heirs = findHeirs(slices, fromNs, toNs);
  for (const slice of slices) {
    const { startNs, endNs, sampleNs, timing } = slice;
    const isInside = sampleNs >= fromNs && sampleNs < toNs;
    const overlapNs = Math.max(Math.min(endNs, toNs) - Math.max(startNs, fromNs), 0);
    const part = endNs > startNs ? overlapNs / (endNs - startNs) : Number(startNs >= fromNs && startNs < toNs);
    const isSampled = timing === TIMING.sampled;
    const heir = part && isSampled && !isInside ? heirs.get(laneKey(slice))?.[Number(sampleNs >= toNs)] : undefined;
    sums[(heir ?? slice).owner] += part * slice.amount;
    if (slice.countOwner >= 0) sums[slice.countOwner] += slice.count * (isSampled ? Number(isInside) : part);
    if (timing === TIMING.unknown) untimed[series.type[slice.owner]] += part * slice.amount;
  }
  for (let cell = column.firstCell; cell < column.endCell; cell++) {
    if (types[series.type[cells[2 * cell]]].isGauge) sums[cells[2 * cell]] = cells[2 * cell + 1];
  }
  return { sums, untimed };
}

/** @type {Map<string, (typeof columns)[number]>} */
const cutColumns = new Map();

/** The part of a column that lies in a range, with cells of its own.
 * @param {(typeof columns)[number]} column @param {number} fromNs @param {number} toNs */
export function cutColumn(column, fromNs, toNs) {
  const [startNs, endNs] = [Math.max(column.startNs, fromNs), Math.min(column.endNs, toNs)];
  const key = `${column.index} ${startNs} ${endNs}`;
  const known = startNs === column.startNs && endNs === column.endNs ? column : cutColumns.get(key);
  if (known) return known;
  const { sums, untimed } = sumSlices(column, startNs, endNs);
  const firstCell = cells.length / 2;
  const totals = types.map(() => 0);
  sums.forEach((sum, index) => {
    if (Math.round(sum)) cells.push(index, Math.round(sum));
    totals[series.type[index]] += sum;
  });
  const part = Math.max(endNs - startNs, 0) / (column.endNs - column.startNs);
  const cut = {
    ...column,
    startNs,
    endNs,
    durationNs: part * column.durationNs,
    firstCell,
    endCell: cells.length / 2,
    recordedNs: new Map([...column.recordedNs].map(([type, ns]) => [type, part * ns])),
    untimedShares: untimed.map((amount, type) => amount / (totals[type] || 1)),
  };
  cutColumns.set(key, cut);
  return cut;
}
