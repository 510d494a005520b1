// Pieces that several views share.
import { frames, stacks, texts } from "./data.js";
import { faint, html, svg } from "./dom.js";
import { amount, share } from "./format.js";

/** One line of a ranking.
 * @param {string} name @param {number} value @param {number} total @param {{unit: string, color: string}} measure
 * @param {() => void} click */
export function rankedRow(name, value, total, { unit, color }, click, note = "") {
  return html(
    "button.row.ranked",
    { click },
    html("span.meter", {}, html("i", { style: `width: ${(100 * value) / total}%; background: ${color}` })),
    html("span.number", {}, amount(value, unit)),
    html("span.number.faint", {}, share(value, total)),
    html("span.name", { title: name + note }, name, faint(note)),
  );
}

/** @param {string[]} names from the leaf @param {number} own the one to stress */
export function nameList(names, own) {
  return html(
    "ol.stack",
    {},
    ...names.map((name, i) => html(i === own ? "li.name.own" : "li.name", { title: name }, name)),
  );
}

/** @param {number} stack */
export function stackList(stack, fromOwner = false) {
  const end = fromOwner ? stacks.owner[stack] + 1 : stacks.start[stack + 1];
  const names = [...stacks.frames.subarray(stacks.start[stack], end)].map((frame) => texts[frames.name[frame]]);
  return nameList(names.reverse(), end - 1 - stacks.owner[stack]);
}

/** @param {Float64Array} bytes @param {string} color */
export function sparkline(bytes, color, stepCount = bytes.length) {
  const highest = Math.max(...bytes) || 1;
  const points = [...bytes].map((value, step) => `${step} ${100 - (94 * value) / highest}`).join("L");
  return svg(
    "svg",
    { viewBox: `0 0 ${stepCount - 1} 100`, preserveAspectRatio: "none" },
    svg("path", { d: `M0 100L${points}V100Z`, fill: color, opacity: 0.18 }),
    svg("path", { d: `M${points}`, fill: "none", stroke: color, "vector-effect": "non-scaling-stroke" }),
  );
}
