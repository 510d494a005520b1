// What was not measured in the selected process, so that an empty view is not taken for a zero.
import { MEASURED, facts, gaps, threads, types } from "./data.js";
import { card, faint, html } from "./dom.js";
import { filterNote } from "./filters.js";
import { amount } from "./format.js";
import { parseRange, state } from "./state.js";

/** @typedef {import("./measures.js").Measure} Measure */

const SHOWN_GAPS = 20;

function selectedGaps() {
  const process = threads[state.thread]?.process ?? state.process;
  return gaps.filter(({ processes }) => process < 0 || !processes.length || processes.includes(process));
}

/** Page faults are what a gap in allocation leaves, and have none of their own. @param {Measure} measure */
function gapsOf({ type, isPageFaults }) {
  return isPageFaults ? [] : selectedGaps().filter(({ profileBits }) => profileBits & types[type].profileBit);
}

/** Whether any of it is. @param {string} typeName */
export function isMeasured(typeName) {
  const type = types.find(({ name }) => name === typeName);
  return Boolean(type?.isRecorded) && type?.measured !== MEASURED.notAtAll;
}

/** @param {Measure} measure @param {number} total */
export function totalWithGaps(measure, total) {
  const text = amount(total, measure.unit);
  if (types[measure.type].measured === MEASURED.notAtAll) return "not measured";
  if (!gapsOf(measure).length) return text;
  return total ? `${text}, partial` : "partly not measured";
}

/** The gaps of one measure, or "". @param {Measure} measure */
export function describeGaps(measure) {
  const sentences = gapsOf(measure).map(({ sentence }) => `${sentence}.`);
  return sentences.slice(0, 3).join(" ") + (sentences.length > 3 ? " The overview lists more." : "");
}

/** @param {Measure} measure */
export function whyEmpty(measure) {
  const caution = facts.hasUnlistedGaps ? " An older batch does not list its gaps." : "";
  const isCut = parseRange(state.range)?.times && !measure.isGauge;
  return filterNote() + (describeGaps(measure) || (isCut ? "No sample is of that time." : measure.whenEmpty + caution));
}

export function gapsCard() {
  const all = selectedGaps();
  const rows = all
    .slice(0, SHOWN_GAPS)
    .map(({ sentence, remedy }) => html("p.gap", {}, sentence, remedy && faint(`Remedy: ${remedy}`)));
  const more = all.length > SHOWN_GAPS && html("p.gap", {}, `${all.length - SHOWN_GAPS} more: select a process`);
  return all.length > 0 && card(["Gaps", faint("what was not measured")], [...rows, more]);
}
