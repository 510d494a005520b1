// The first view: findings, deadlocks, the time budget, the top functions of each profile, and what is missing.
import { bottlenecksCard } from "./bottlenecks.js";
import { budgetCard } from "./budget.js";
import { causeCards } from "./causes.js";
import { callerName, facts, ownerName, series, texts, types } from "./data.js";
import { card, emptyLine, faint, html, swatch } from "./dom.js";
import { findingsCard } from "./findings_view.js";
import { clock, share } from "./format.js";
import { gapsCard, totalWithGaps, whyEmpty } from "./gaps.js";
import { heapSites } from "./heap_view.js";
import { PAGE_FAULT_NOTE, findMeasure, mainMeasures } from "./measures.js";
import { rankedRow } from "./parts.js";
import { peersCard } from "./peers_view.js";
import { addTo, countedColumns, largestFirst, recordedColumns, scanSelection } from "./query.js";
import { deadlockCards } from "./stalls_view.js";
import { showStacks, state, update } from "./state.js";
import { taskGrowthCard } from "./tasks_view.js";

const SHOWN_FUNCTIONS = 6;

/** A helper that many functions use says little by itself.
 * @param {Map<number, number> | undefined} callers @param {number} total */
function describeCallers(callers, total) {
  const main = largestFirst(callers ?? new Map()).filter(([name, value]) => name && value >= total / 10);
  return main.length ? ` ‹ ${main.map(([name]) => texts[name]).join(", ")}` : "";
}

/** When a gauge had the value that is shown. @param {import("./measures.js").Measure} measure */
function describeMoment(measure) {
  const [column] = countedColumns(measure);
  const isLast = !column || column === recordedColumns(measure).pop();
  return isLast ? " at the end" : ` at ${clock(column.endNs)}, and none at the end`;
}

/** @param {import("./measures.js").Measure} measure */
export function topFunctionsCard(measure) {
  /** @type {Map<number, number>} */
  const byName = new Map();
  let total = 0;
  scanSelection(measure, (index, value) => {
    addTo(byName, ownerName(series.stack[index]), value);
    total += value;
  });
  const top = largestFirst(byName).slice(0, SHOWN_FUNCTIONS);
  const callers = new Map(top.map(([name]) => [name, /** @type {Map<number, number>} */ (new Map())]));
  scanSelection(measure, (index, value) => {
    const sums = callers.get(ownerName(series.stack[index]));
    if (sums) addTo(sums, callerName(series.stack[index]), value);
  });
  const rows = top.map(([name, value]) => {
    const open = () => showStacks(measure.key, { owner: texts[name], wait: state.wait });
    return rankedRow(texts[name], value, total, measure, open, describeCallers(callers.get(name), value));
  });
  const idleNote = ["off_cpu", "task_wait"].includes(measure.key) && !state.idle ? " without idle waits" : "";
  const note = measure.isGauge ? describeMoment(measure) : idleNote;
  return card(
    [swatch(measure.color), measure.title, rows.length > 0 && faint(totalWithGaps(measure, total) + note)],
    [...rows, rows.length ? measure.isPageFaults && emptyLine(PAGE_FAULT_NOTE) : emptyLine(whyEmpty(measure))],
  );
}

function growthCard() {
  const measure = findMeasure("inuse_space");
  const sites = measure ? heapSites(measure).filter((site) => site.growth > 0) : [];
  if (!measure || !sites.length) return undefined;
  const total = sites.reduce((sum, site) => sum + site.growth, 0);
  const rows = sites
    .slice(0, SHOWN_FUNCTIONS)
    .map(({ name, growth }) => rankedRow(name, growth, total, measure, () => update({ view: "heap" })));
  return card([swatch(measure.color), "Heap growth", faint("since the first window")], rows);
}

function qualityLine() {
  /** @param {"lostShare" | "unnamedShare"} key */
  const list = (key) =>
    mainMeasures
      .filter((measure) => types[measure.type][key] > 0)
      .map((measure) => `${share(types[measure.type][key], 1)} of ${measure.title}`)
      .join(", ");
  const unnamed = list("unnamedShare");
  const lost = [list("lostShare"), facts.losses].filter(Boolean).join("; ");
  const advice = mainMeasures.some((measure) => types[measure.type].lacksSymbols)
    ? " For names, keep the symbol table, install debug packages or record with --debuginfod."
    : "";
  return html("p.faint", {}, `In the whole recording, lost: ${lost || "0%"}. Unnamed: ${unnamed || "0%"}.${advice}`);
}

function foldingLine() {
  const notes = [
    facts.hasFoldedThreads && "Small processes and threads are folded into their program or pool.",
    facts.hasFoldedStacks && "Rare stacks are folded into their function, under [folded].",
  ].filter(Boolean);
  const remedy = "Totals are kept; quartet report --pid, or --from and --to, gets the detail back.";
  return notes.length > 0 && html("p.faint", {}, [...notes, remedy].join(" "));
}

export function overview() {
  const rankings = html("div.cards", {}, ...mainMeasures.map(topFunctionsCard), peersCard(), growthCard(), taskGrowthCard());
  const culprits = [findingsCard(), gapsCard(), ...deadlockCards(false), ...causeCards()];
  return [...culprits, budgetCard(), bottlenecksCard(), rankings, qualityLine(), foldingLine()];
}
