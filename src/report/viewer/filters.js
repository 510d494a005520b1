// The filters in force, as the chips and the empty views name them.
import { facts, processes, threads } from "./data.js";
import { describeRange, waitTitle } from "./format.js";
import { parseRange, state } from "./state.js";

/** @typedef {{label: string, undo: Partial<import("./state.js").State>}} Filter */

/** @returns {Filter[]} */
export function filtersInForce() {
  const range = parseRange(state.range);
  const isGraph = state.view === "flame";
  const labels = state.labels.split("\n").filter((label) => !label.endsWith("="));
  const filters = [
    range && { label: describeRange(range), undo: { range: "" } },
    state.process >= 0 && { label: processes[state.process]?.label ?? "no such process", undo: { process: -1 } },
    state.thread >= 0 && { label: threads[state.thread]?.label ?? "no such thread", undo: { thread: -1 } },
    state.wait && { label: `wait: ${waitTitle(state.wait)}`, undo: { wait: "", idle: facts.ranksIdle } },
    isGraph && state.members && { label: "the threads of that row", undo: { members: "" } },
    isGraph && state.owner && { label: `function: ${state.owner}`, undo: { owner: "" } },
    isGraph && state.labels && { label: labels.join(", ") || "without a label", undo: { labels: "" } },
    isGraph && state.chain && { label: `leads to: ${state.chain.split("\n").pop()}`, undo: { chain: "" } },
  ];
  return filters.flatMap((filter) => filter || []);
}

/** A sentence for an empty view, or "". */
export function filterNote() {
  const labels = filtersInForce().map(({ label }) => label);
  return labels.length ? `Nothing with the filter${labels.length > 1 ? "s" : ""} ${labels.join("; ")}. ` : "";
}
