// The flame graph's tab: its toolbar, the graph and the table.
import { leadsTo } from "./bottlenecks.js";
import { CallTree } from "./call_tree.js";
import { columns, contexts, firstTimedColumn, frames, ownerName, series, stacks, texts, types } from "./data.js";
import { byId, html, redraw, swatch } from "./dom.js";
import { FlameGraph } from "./flame.js";
import { amount, share, signedAmount } from "./format.js";
import { functionTable, sumFunctions } from "./function_table.js";
import { describeGaps, whyEmpty } from "./gaps.js";
import { PAGE_FAULT_NOTE, measures } from "./measures.js";
import { FRAME_KINDS, changeColor, kindColor } from "./palette.js";
import { FILTER_KEYS, selectProfile } from "./query.js";
import { currentMeasure, dependingOn, hasBaseRecording, parseRange, state, update } from "./state.js";

/** @type {(keyof import("./state.js").State)[]} */
const TREE_KEYS = ["type", "range", "base", "invert", "own", "owner", "labels", "members", "chain", ...FILTER_KEYS];

export const flameGraph = new FlameGraph();
export const searchBox = /** @type {HTMLInputElement} */ (byId("search"));
const measureMenu = /** @type {HTMLSelectElement} */ (byId("measure"));
const compareMenu = /** @type {HTMLSelectElement} */ (byId("compare"));

searchBox.addEventListener("input", () => update({ search: searchBox.value }, { typed: true }));
measureMenu.addEventListener("change", () => update({ type: measureMenu.value }));
compareMenu.addEventListener("change", () => update({ base: compareMenu.value }));

/** Whether a series is part of the figure that was clicked. @returns {(seriesIndex: number) => boolean} */
function narrowing() {
  const labels = state.labels ? state.labels.split("\n").map((label) => label.split(/=(.*)/s)) : [];
  const hasLabels = contexts.map(({ wait, attributes }) =>
    labels.every(([key, value]) => (key === "wait" ? wait : attributes[key]) === value),
  );
  const owner = texts.indexOf(state.owner);
  const isInChain = state.chain ? leadsTo(state.chain) : () => true;
  return (index) =>
    hasLabels[series.context[index]] && (!state.owner || ownerName(series.stack[index]) === owner) && isInChain(index);
}

const currentTree = dependingOn(TREE_KEYS, () => {
  byId("flame-scroll").scrollTop = byId("table").scrollTop = 0;
  return new CallTree(selectProfile(currentMeasure(), narrowing()), state);
});
const currentFunctions = dependingOn(TREE_KEYS, () => sumFunctions(currentTree()));

/** Any part of a name in any case, or after "=" the whole name. */
const currentMatches = dependingOn(["search"], () => {
  if (!state.search) return undefined;
  const part = state.search.toLowerCase();
  const whole = state.search.startsWith("=") ? state.search.slice(1) : undefined;
  return Uint8Array.from(texts, (text) => Number(whole ? text === whole : text.toLowerCase().includes(part)));
});

/** @param {CallTree} tree @param {Uint8Array} matches */
function describeMatches(tree, matches) {
  const { profile } = tree;
  let matched = 0;
  let inBase = 0;
  for (const stack of profile.stacks) {
    let at = tree.endOf(stack) - 1;
    while (at >= stacks.start[stack] && !matches[frames.name[stacks.frames[at]]]) at--;
    if (at < stacks.start[stack]) continue;
    matched += profile.value[stack];
    inBase += profile.base[stack];
  }
  const { unit } = profile.measure;
  if (profile.isComparison && (matched || inBase)) {
    return `${signedAmount(matched - inBase, unit)}: ${amount(inBase, unit)} match in the base, ${amount(matched, unit)} here`;
  }
  return matched ? `${amount(matched, unit)} (${share(matched, profile.total)}) match` : "No match";
}

const drawTable = dependingOn([...TREE_KEYS, "search", "sort", "theme"], () => {
  const tree = currentTree();
  const matches = currentMatches();
  byId("matches").textContent = matches ? describeMatches(tree, matches) : "";
  redraw(byId("table"), functionTable(tree.profile, currentFunctions(), matches));
});

/** @param {"invert" | "own" | "idle"} key @param {string} label @param {string} title */
function toggleButton(key, label, title) {
  return html("button", { title, "aria-pressed": state[key], click: () => update({ [key]: !state[key] }) }, label);
}

/** @param {HTMLSelectElement} menu @param {(string[] | false)[]} choices @param {string} chosen */
function fillMenu(menu, choices, chosen) {
  redraw(
    menu,
    choices.map((choice) => choice && html("option", { value: choice[0] }, choice[1])),
  );
  menu.value = chosen;
}

const drawToolbar = dependingOn(["type", "base", "invert", "own", "idle"], () => {
  const { key } = currentMeasure();
  fillMenu(
    measureMenu,
    measures.map((measure) => [measure.key, `${measure.title} · ${types[measure.type].name}`]),
    key,
  );
  const hasRest = columns.length > 1 || firstTimedColumn === 0;
  const bases = [
    ["", "No comparison"],
    hasBaseRecording && ["file", "Compared with the base recording"],
    hasRest && ["rest", `Compared with the ${columns.length > 1 ? "other windows" : "rest of the window"}`],
    Boolean(parseRange(state.base)) && [state.base, "Compared with the marked range"],
  ];
  fillMenu(compareMenu, bases, state.base);
  compareMenu.hidden = !hasBaseRecording && !hasRest;
  redraw(byId("toggles"), [
    toggleButton("invert", "Invert", "Start from the leaves (i)"),
    toggleButton("own", "Own code", "Count the kernel and system libraries as part of their caller (o)"),
    (key === "off_cpu" || key === "switches" || key === "task_wait") &&
      toggleButton("idle", "Idle", "Idle threads and waits for work too (w)"),
  ]);
});

/** @param {import("./query.js").Profile} profile */
function legendOf({ measure, isComparison }) {
  if (state.base === "rest" && !isComparison) return ["Select a range on the timeline to compare it with the rest."];
  if (state.base === "file" && !isComparison) return ["The base has no such profile."];
  if (measure.isPageFaults && !isComparison)
    return [html("span", { title: PAGE_FAULT_NOTE }, "Memory first touched, not allocated")];
  const entries = isComparison
    ? [
        [changeColor(-1), "less than the base"],
        [changeColor(0), "the same"],
        [changeColor(1), "more"],
      ]
    : FRAME_KINDS.map((kind) => [kindColor(kind), kind]);
  return entries.map(([color, label]) => html("span", {}, swatch(color), label));
}

export function drawFlameView() {
  const tree = currentTree();
  const isEmpty = !tree.profile.stacks.length;
  if (searchBox.value !== state.search) searchBox.value = state.search;
  drawToolbar();
  byId("flame-empty").textContent = whyEmpty(tree.profile.measure);
  byId("flame-empty").hidden = !isEmpty;
  byId("flame-scroll").hidden = byId("table").hidden = isEmpty;
  const gaps = isEmpty ? "" : describeGaps(tree.profile.measure);
  redraw(byId("legend"), [...legendOf(tree.profile), gaps && html("span", { title: gaps }, "Partly not measured")]);
  drawTable();
  flameGraph.show(tree, currentMatches());
}
