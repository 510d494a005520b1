// Stacks under which the number of suspended tasks only rises.
import { ownerName, processes, taskGrowth, texts } from "./data.js";
import { card, faint, swatch } from "./dom.js";
import { findMeasure } from "./measures.js";
import { rankedRow } from "./parts.js";
import { showStacks, state } from "./state.js";

const SHOWN_TASK_STACKS = 6;

export function taskGrowthCard() {
  const measure = findMeasure("task_wait");
  const shown = taskGrowth.filter(({ process }) => state.process < 0 || process === state.process);
  if (!measure || !shown.length) return undefined;
  const total = shown.reduce((sum, { first, last }) => sum + last - first, 0);
  const rows = shown.slice(0, SHOWN_TASK_STACKS).map(({ process, stack, first, last }) => {
    const name = texts[ownerName(stack)];
    const open = () => showStacks(measure.key, { process, thread: -1, owner: name, idle: true });
    const note = ` from ${first} to ${last} in ${processes[process].label}`;
    return rankedRow(name, last - first, total, { unit: "count", color: measure.color }, open, note);
  });
  return card([swatch(measure.color), "Tasks that pile up", faint("in the whole recording")], rows);
}
