// Each contended lock, with its waiters beside its holders.
import { contexts, ownerName, processes, series, texts, threads } from "./data.js";
import { card, emptyLine, faint, html } from "./dom.js";
import { counted, duration } from "./format.js";
import { describeGaps, whyEmpty } from "./gaps.js";
import { findMeasure } from "./measures.js";
import { nameList, rankedRow, stackList } from "./parts.js";
import { addTo, entryOf, largestFirst, scanSelection } from "./query.js";
import { showStacks } from "./state.js";

const SHOWN_LOCKS = 20;
const SHOWN_PARTIES = 6;
const HOLDER_STATES = new Map([
  ["running", "while running"],
  ["waiting", "while itself waiting"],
]);

/**
 * @typedef {{name: string, state: string, pid: string, delay: number, stacks: Map<string, number>}} Holder
 * @typedef {{name: string, process: number, delay: number, waiters: Map<number, number>, holders: Map<string, Holder>,
 *   labels: string, threads: Map<number, number>}} ContendedLock
 */

/** Locks without a name are grouped by the function that held them. @param {import("./measures.js").Measure} measure */
function sumLocks(measure) {
  /** @type {Map<string, ContendedLock>} */
  const locks = new Map();
  scanSelection(measure, (index, ns) => {
    const { process, thread, attributes } = contexts[series.context[index]];
    const { lock: name, holder: holderName, holder_state: holderState, holder_stack: holderStack } = attributes;
    const key = `${process}\n${name}\n${name ? "" : holderName}`;
    const lock = entryOf(locks, key, () => {
      const labels = name ? `lock=${name}` : `lock=\nholder=${holderName}`;
      return { name, process, labels, delay: 0, waiters: new Map(), holders: new Map(), threads: new Map() };
    });
    const pid = attributes.holder_pid;
    const newHolder = () => ({ name: holderName, state: holderState, pid, delay: 0, stacks: new Map() });
    const holder = entryOf(lock.holders, `${holderName}\n${holderState}\n${pid}`, newHolder);
    lock.delay += ns;
    holder.delay += ns;
    addTo(lock.threads, thread, ns);
    addTo(lock.waiters, series.stack[index], ns);
    if (holderStack) addTo(holder.stacks, holderStack, ns);
  });
  return [...locks.values()].sort((a, b) => b.delay - a.delay);
}

/** @param {ContendedLock} lock @param {Holder} holder @param {string} unit */
function holderRows({ name: lockName, delay, process, labels }, { name, state, pid, stacks, delay: heldDelay }, unit) {
  const place = pid && `, in process ${pid}`;
  const isWaiting = state === "waiting";
  const color = state === "running" ? "var(--running)" : isWaiting ? "var(--wait-condition)" : "var(--idle)";
  const label = name ? `${name}${place}, ${HOLDER_STATES.get(state) ?? "in an unknown state"}` : "not known";
  const holder = [lockName && `holder=${name}`, `holder_state=${state}`, `holder_pid=${pid}`].filter(Boolean);
  const open = () => showStacks("delay", { process, labels: [labels, ...holder].join("\n") });
  const names = largestFirst(stacks)[0]?.[0].split(";").reverse();
  return [rankedRow(label, heldDelay, delay, { unit, color }, open), names && nameList(names, names.indexOf(name))];
}

/** Each function with its most common stack. @param {ContendedLock} lock @param {import("./measures.js").Measure} measure */
function waiterRows(lock, measure) {
  /** @type {Map<number, {stack: number, delay: number}>} */
  const byName = new Map();
  for (const [stack, ns] of largestFirst(lock.waiters))
    entryOf(byName, ownerName(stack), () => ({ stack, delay: 0 })).delay += ns;
  const top = [...byName].sort((a, b) => b[1].delay - a[1].delay).slice(0, SHOWN_PARTIES);
  return top.flatMap(([name, { stack, delay }]) => [
    rankedRow(texts[name], delay, lock.delay, measure, () =>
      showStacks("delay", { process: lock.process, labels: lock.labels, owner: texts[name] }),
    ),
    stackList(stack, true),
  ]);
}

/** @param {ContendedLock} lock */
function threadsLine({ process, labels, threads: delays }) {
  const ranked = largestFirst(delays);
  const buttons = ranked.slice(0, SHOWN_PARTIES).map(([thread, ns]) => {
    const click = () => showStacks("delay", { process, thread, labels });
    return html("button", { click }, threads[thread].label, " ", faint(duration(ns)));
  });
  const more = ranked.length > SHOWN_PARTIES && faint(counted(ranked.length - SHOWN_PARTIES, "more thread"));
  return processes[process].label && html("p.threads", {}, faint("Threads that waited:"), ...buttons, more);
}

/** @param {ContendedLock} lock @param {import("./measures.js").Measure} measure */
function lockCard(lock, measure) {
  const waiters = waiterRows(lock, measure);
  const holders = [...lock.holders.values()].sort((a, b) => b.delay - a.delay).slice(0, SHOWN_PARTIES);
  const sides = html(
    "div.sides",
    {},
    html("div", {}, html("h3", {}, "Waiters"), ...waiters),
    html("div", {}, html("h3", {}, "Held by"), ...holders.flatMap((holder) => holderRows(lock, holder, measure.unit))),
  );
  const { label } = processes[lock.process];
  return card(
    [lock.name || "Locks without a name", faint(`${duration(lock.delay)}${label && ` in ${label}`}`)],
    [sides, threadsLine(lock)],
  );
}

export function locksView() {
  const measure = findMeasure("delay");
  if (!measure)
    return [emptyLine("The input has no lock profile. quartet record takes one, unless --profiles omits it.")];
  const locks = sumLocks(measure).slice(0, SHOWN_LOCKS);
  const note = locks.length ? describeGaps(measure) : whyEmpty(measure);
  return [...locks.map((lock) => lockCard(lock, measure)), note && emptyLine(note)];
}
