// The sortable table of functions beside the flame graph.
import { frames, stacks, texts } from "./data.js";
import { emptyLine, html, swatch } from "./dom.js";
import { amount, counted, share, signedAmount } from "./format.js";
import { frameKind, kindColor } from "./palette.js";
import { state, update } from "./state.js";

/** @typedef {{name: string, id: number, frame: number, self: number, total: number}} FunctionRow */

const TABLE_ROWS = 200;

/** In a comparison the figures are changes. @param {import("./call_tree.js").CallTree} tree @returns {FunctionRow[]} */
export function sumFunctions(tree) {
  const { profile } = tree;
  const self = new Float64Array(texts.length);
  const total = new Float64Array(texts.length);
  const frameOf = new Uint32Array(texts.length);
  const lastStack = new Int32Array(texts.length).fill(-1); // so that recursion counts once
  for (const stack of profile.stacks) {
    const value = profile.value[stack] - profile.base[stack];
    const end = tree.endOf(stack);
    for (let at = stacks.start[stack]; at < end; at++) {
      const name = frames.name[stacks.frames[at]];
      if (lastStack[name] === stack) continue;
      lastStack[name] = stack;
      frameOf[name] = stacks.frames[at];
      total[name] += value;
    }
    self[frames.name[stacks.frames[end - 1]]] += value;
  }
  const rows = [];
  for (let id = 0; id < texts.length; id++) {
    if (lastStack[id] >= 0) rows.push({ name: texts[id], id, frame: frameOf[id], self: self[id], total: total[id] });
  }
  return rows;
}

/** `state.sort` is a column's name, after a minus for the reverse order. @param {FunctionRow[]} rows */
function sortRows(rows) {
  const column = state.sort.replace("-", "");
  const [first, second] = /** @type {("self" | "total")[]} */ (
    column === "total" ? ["total", "self"] : ["self", "total"]
  );
  if (column === "name") rows.sort((a, b) => (a.name < b.name ? -1 : 1));
  else rows.sort((a, b) => Math.abs(b[first]) - Math.abs(a[first]) || Math.abs(b[second]) - Math.abs(a[second]));
  return column === state.sort ? rows : rows.reverse();
}

/** @param {string} column @param {string} title */
function sortButton(column, title) {
  const isChosen = state.sort.replace("-", "") === column;
  const arrow = (state.sort === column) === (column === "name") ? " ▴" : " ▾";
  return html(
    column === "name" ? "button" : "button.number",
    { "aria-pressed": isChosen, click: () => update({ sort: state.sort === column ? `-${column}` : column }) },
    title + (isChosen ? arrow : ""),
  );
}

/** @param {import("./query.js").Profile} profile @param {number} value */
function figureCell({ measure, total, isComparison }, value) {
  if (isComparison) {
    const tone = value > 0 ? "more" : value < 0 ? "less" : "faint";
    return html(`span.number.${tone}`, {}, signedAmount(value, measure.unit));
  }
  const attributes = { style: `--share: ${(100 * value) / total}%`, title: share(value, total) };
  return html(`span.number.${value ? "filled" : "faint"}`, attributes, value ? amount(value, measure.unit) : "–");
}

/** @param {import("./query.js").Profile} profile @param {FunctionRow[]} all @param {Uint8Array | undefined} matches */
export function functionTable(profile, all, matches) {
  // A search for one exact name comes from a click here, which must not make the other rows vanish.
  const rows = sortRows(all.filter((row) => !matches || state.search.startsWith("=") || matches[row.id]));
  const prefix = profile.isComparison ? "Δ " : "";
  const head = [
    sortButton("self", `${prefix}Self`),
    sortButton("total", `${prefix}Total`),
    sortButton("name", "Function"),
  ];
  return [
    html("div.row.head", {}, ...head),
    ...rows.slice(0, TABLE_ROWS).map((row) => {
      const isChosen = state.search === `=${row.name}`;
      return html(
        "button.row",
        { "aria-pressed": isChosen, click: () => update({ search: isChosen ? "" : `=${row.name}` }) },
        figureCell(profile, row.self),
        figureCell(profile, row.total),
        html("span.name", { title: row.name }, swatch(kindColor(frameKind(row.frame))), row.name),
      );
    }),
    rows.length > TABLE_ROWS && emptyLine(`${counted(rows.length - TABLE_ROWS, "more function")}: search to find one.`),
  ];
}
