// The peers that threads waited for a reply from, and who waited.
import { contexts, ownerName, series, texts } from "./data.js";
import { card, faint, swatch } from "./dom.js";
import { duration } from "./format.js";
import { findMeasure, waitColor } from "./measures.js";
import { rankedRow } from "./parts.js";
import { addTo, entryOf, largestFirst, scanSelection } from "./query.js";
import { showStacks } from "./state.js";

const SHOWN_PEERS = 6;
const SHOWN_WAITERS = 2;

export function peersCard() {
  const measure = findMeasure("off_cpu");
  if (!measure) return undefined;
  /** @type {Map<string, number>} */
  const totals = new Map();
  /** @type {Map<string, Map<number, number>>} */
  const waiters = new Map();
  let total = 0;
  scanSelection(measure, (index, ns) => {
    const { peer, idle } = contexts[series.context[index]].attributes;
    if (!peer || idle) return;
    total += ns;
    addTo(totals, peer, ns);
    const byName = entryOf(waiters, peer, () => new Map());
    addTo(byName, ownerName(series.stack[index]), ns);
  });
  if (!total) return undefined;
  const color = waitColor("network");
  const rows = largestFirst(totals)
    .slice(0, SHOWN_PEERS)
    .map(([peer, ns]) => {
      const names = largestFirst(waiters.get(peer) ?? new Map()).map(([name]) => texts[name]);
      const open = () => showStacks(measure.key, { labels: `peer=${peer}\nidle=` });
      const note = ` ‹ ${names.slice(0, SHOWN_WAITERS).join(", ")}`;
      return rankedRow(peer, ns, total, { unit: measure.unit, color }, open, note);
    });
  return card([swatch(color), "Waits for a reply", faint(duration(total))], rows);
}
