// The processes that a CPU quota or a garbage collector held back.
import { contexts, ownerName, processes, quotas, series, texts } from "./data.js";
import { card, emptyLine, faint } from "./dom.js";
import { counted, duration, share } from "./format.js";
import { findMeasure } from "./measures.js";
import { rankedRow } from "./parts.js";
import { addTo, entryOf, isInScope, largestFirst, recordedColumns, scanSelection } from "./query.js";
import { showStacks, state } from "./state.js";

const SHOWN_HELD = 3;
const SHOWN_HELD_FUNCTIONS = 3;
const SMALLEST_HELD_SHARE = 0.005;
const CAUSE_TITLES = new Map([
  ["throttled", "Throttled by a CPU quota"],
  ["gc", "Stopped for garbage collection"],
]);

/** @typedef {{process: number, ns: number, threads: Map<number, number>, functions: Map<number, number>}} Held */

/** @param {import("./measures.js").Measure} measure @param {string} cause */
function sumHeld(measure, cause) {
  /** @type {Map<number, Held>} */
  const byProcess = new Map();
  /** @type {import("./query.js").Visitor} */
  const add = (index, ns) => {
    const { process, thread, attributes } = contexts[series.context[index]];
    if (attributes.cause !== cause) return;
    const held = entryOf(byProcess, process, () => ({ process, ns: 0, threads: new Map(), functions: new Map() }));
    held.ns += ns;
    addTo(held.threads, thread, ns);
    addTo(held.functions, ownerName(series.stack[index]), ns);
  };
  scanSelection(measure, add, { idle: true, wait: "" });
  return [...byProcess.values()].sort((a, b) => b.ns - a.ns);
}

/** @param {number} process */
function quotaLine(process) {
  const own = quotas.filter((quota) => quota.process === process).map((quota) => quota.text);
  return emptyLine(own.length ? `A quota of ${own.join(", and one of ")}.` : "The quota is not known.");
}

/** @param {import("./measures.js").Measure} measure @param {string} cause @param {Held} held @param {number} wholeNs */
function heldCard(measure, cause, { process, ns, threads, functions }, wholeNs) {
  const worst = `${threads.size > 1 ? "the worst of them " : ""}${share(largestFirst(threads)[0][1], wholeNs)}`;
  const amount = `${duration(ns)} in ${counted(threads.size, "thread")}${wholeNs ? `, ${worst} of the time` : ""}`;
  const rows = largestFirst(functions)
    .slice(0, SHOWN_HELD_FUNCTIONS)
    .map(([name, value]) =>
      rankedRow(texts[name], value, ns, measure, () =>
        showStacks("off_cpu", { process, owner: texts[name], labels: `cause=${cause}`, idle: true }),
      ),
    );
  return card(
    [CAUSE_TITLES.get(cause), faint(`${processes[process].label}: ${amount}`)],
    [cause === "throttled" && quotaLine(process), ...rows],
  );
}

function unmeasuredCard() {
  const lines = quotas
    .filter(({ process, isUnmeasured }) => isUnmeasured && isInScope({ process, thread: state.thread }))
    .slice(0, SHOWN_HELD)
    .map(({ process, text }) => emptyLine(`${processes[process].label}: ${text}`));
  const title = ["Under a CPU quota that has throttled", faint("for how long was not measured")];
  return lines.length ? [card(title, lines)] : [];
}

export function causeCards() {
  const measure = findMeasure("off_cpu");
  if (!measure) return [];
  const wholeNs = recordedColumns(measure).reduce((sum, column) => sum + (column.recordedNs.get(measure.type) ?? 0), 0);
  const cards = [...CAUSE_TITLES.keys()].flatMap((cause) =>
    sumHeld(measure, cause)
      .filter((held) => held.ns >= SMALLEST_HELD_SHARE * wholeNs)
      .slice(0, SHOWN_HELD)
      .map((held) => heldCard(measure, cause, held, wholeNs)),
  );
  return [...cards, ...unmeasuredCard()];
}
