// How each call site's live heap moves across the windows. A leak rises in nearly all of them.
import { ownerName, series, texts } from "./data.js";
import { card, emptyLine, faint, html } from "./dom.js";
import { amount, signedAmount } from "./format.js";
import { describeGaps, whyEmpty } from "./gaps.js";
import { findMeasure } from "./measures.js";
import { memoryCard } from "./memory_view.js";
import { sparkline } from "./parts.js";
import { countedColumns, entryOf, recordedColumns, scanner } from "./query.js";
import { showStacks } from "./state.js";

const SHOWN_SITES = 50;

/** A site that is absent for a while rises only by coming back larger. @param {Float64Array} bytes */
function countRises(bytes) {
  const present = bytes.filter((value, step) => value || step === 0);
  return present.filter((value, step) => step > 0 && value > present[step - 1]).length;
}

/** The sites that grew most come first. @param {import("./measures.js").Measure} measure */
export function heapSites(measure) {
  const recorded = recordedColumns(measure);
  const steps = recorded.slice(0, recorded.indexOf(countedColumns(measure)[0]) + 1);
  const scan = scanner(measure);
  /** @type {Map<number, Float64Array>} */
  const byName = new Map();
  steps.forEach((column, step) =>
    scan(column, (index, bytes) => {
      entryOf(byName, ownerName(series.stack[index]), () => new Float64Array(steps.length))[step] += bytes;
    }),
  );
  const sites = [...byName].map(([name, bytes]) => ({
    name: texts[name],
    bytes,
    last: bytes[bytes.length - 1],
    growth: bytes[bytes.length - 1] - bytes[0],
    rises: countRises(bytes),
  }));
  return sites.sort((a, b) => b.growth - a.growth || b.last - a.last);
}

function siteCards() {
  const measure = findMeasure("inuse_space");
  if (!measure) return [emptyLine("The input has no heap profile. quartet record -- COMMAND takes one.")];
  const sites = heapSites(measure).slice(0, SHOWN_SITES);
  if (!sites.length) return [emptyLine(whyEmpty(measure))];
  if (sites[0].bytes.length < 2)
    return [emptyLine("Growth needs two windows or more. Widen the range, or record for longer.")];

  const titles = ["Growth", "At first", "At last", "Rose in"].map((title) => html("span.number", {}, title));
  const rows = sites.map(({ name, bytes, last, growth, rises }) =>
    html(
      "button.row.heap",
      { click: () => showStacks(measure.key, { search: `=${name}` }) },
      html("span.name", { title: name }, name),
      sparkline(bytes, growth > 0 ? "var(--danger)" : "var(--faint)"),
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
