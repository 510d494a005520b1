// How each call site's live heap moves across the windows. A leak rises in nearly all of them.
import { contexts, ownerName, series, texts } from "./data.js";
import { card, emptyLine, faint, html } from "./dom.js";
import { filterNote } from "./filters.js";
import { amount, signedAmount } from "./format.js";
import { describeGaps, whyEmpty } from "./gaps.js";
import { findMeasure } from "./measures.js";
import { memoryCard } from "./memory_view.js";
import { sparkline } from "./parts.js";
import { countedColumns, entryOf, recordedColumns, scanner } from "./query.js";
import { rangeText, showStacks, state } from "./state.js";

const SHOWN_SITES = 50;

/** A site that is absent for a while rises only by coming back larger. @param {Float64Array} bytes */
function countRises(bytes) {
  const present = bytes.filter((value, step) => value || step === 0);
  return present.filter((value, step) => step > 0 && value > present[step - 1]).length;
}

/** The sites that grew most come first. Each ends with its process, whose exit is no release.
 * @param {import("./measures.js").Measure} measure */
export function heapSites(measure) {
  const recorded = recordedColumns(measure);
  const steps = recorded.slice(0, recorded.indexOf(countedColumns(measure)[0]) + 1);
  const scan = scanner(measure);
  /** @type {Map<number, Float64Array>} */
  const byName = new Map();
  /** @type {Map<number, number>} */
  const processOfSite = new Map();
  /** @type {Map<number, number>} */
  const lastStepOfProcess = new Map();
  steps.forEach((column, step) =>
    scan(column, (index, bytes) => {
      const name = ownerName(series.stack[index]);
      const { process } = contexts[series.context[index]];
      entryOf(byName, name, () => new Float64Array(steps.length))[step] += bytes;
      processOfSite.set(name, process);
      lastStepOfProcess.set(process, step);
    }),
  );
  const sites = [...byName].map(([name, all]) => {
    const end = lastStepOfProcess.get(processOfSite.get(name) ?? 0) ?? 0;
    const bytes = all.subarray(0, end + 1);
    const range = end < steps.length - 1 ? rangeText(steps[0].index, steps[end].index) : "";
    const figures = { last: bytes[end], growth: bytes[end] - bytes[0], rises: countRises(bytes) };
    return { name: texts[name], bytes, stepCount: steps.length, rangeUntilExit: range, ...figures };
  });
  return sites.sort((a, b) => b.growth - a.growth || b.last - a.last);
}

function siteCards() {
  const measure = findMeasure("inuse_space");
  if (!measure) return [emptyLine("The input has no heap profile. quartet record -- COMMAND takes one.")];
  const sites = heapSites(measure).slice(0, SHOWN_SITES);
  if (!sites.length) return [emptyLine(whyEmpty(measure))];
  if (sites[0].stepCount < 2)
    return [emptyLine(`${filterNote()}Growth needs two windows or more. Widen the range, or record for longer.`)];

  const titles = ["Growth", "At first", "At last", "Rose in"].map((title) => html("span.number", {}, title));
  const rows = sites.map(({ name, bytes, stepCount, rangeUntilExit, last, growth, rises }) =>
    html(
      "button.row.heap",
      { click: () => showStacks(measure.key, { owner: name, range: rangeUntilExit || state.range }) },
      html("span.name", { title: name }, name, rangeUntilExit && faint(" until its process ended")),
      sparkline(bytes, growth > 0 ? "var(--danger)" : "var(--faint)", stepCount),
      html(growth > 0 ? "b.number.more" : "span.number.faint", {}, signedAmount(growth, measure.unit)),
      html("span.number", {}, amount(bytes[0], measure.unit)),
      html("span.number", {}, amount(last, measure.unit)),
      html("span.number.faint", {}, `${rises} of ${bytes.length - 1}`),
    ),
  );
  const head = html("div.row.heap.head", {}, html("span", {}, "Call site"), html("span", {}, "In use"), ...titles);
  return [
    card(["Live-heap growth", faint("a leak rises in nearly every window; a cache levels off")], [head, ...rows]),
    describeGaps(measure) && emptyLine(describeGaps(measure)),
  ];
}

export function heapView() {
  return [memoryCard(), ...siteCards()];
}
