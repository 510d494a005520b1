// What threads that wait for other threads are held up by in the end. It follows analysis/bottlenecks.c.
import { contexts, ownerName, processes, series, texts, threads } from "./data.js";
import { card, faint, html } from "./dom.js";
import { duration, share } from "./format.js";
import { findMeasure } from "./measures.js";
import { rankedRow } from "./parts.js";
import { addTo, entryOf, scanSelection } from "./query.js";
import { showStacks, state } from "./state.js";

const SHOWN_BOTTLENECKS = 6;
const SHOWN_CHAINS = 3;
const MAX_CHAIN_STEPS = 6;
const NOTABLE_PROCESS_SHARE = 0.2;
const LEAST_BOTTLENECK_SHARE = 0.01;
const STEP_WORDS = new Map([
  ["running", ["running", "spent that time in"]],
  ["idle", ["idle", "was idle in"]],
  ["unknown", ["not sampled meanwhile", "ended the wait from"]],
]);

/**
 * @typedef {{pid: number, thread: string, state: string, name: string}} Step the last name is followed by its callers
 * @typedef {{waiter: number, steps: Step[], ns: number, runnableNs: number}} Chain
 */

/** None if it is no chain. @param {string} label @returns {Step[]} */
function parseChain(label) {
  const steps = label.split(";").map((text) => /^(\d{1,9}):([^:]*):([^:]*):(.*)$/.exec(text));
  if (steps.length > MAX_CHAIN_STEPS || steps.includes(null)) return [];
  return steps.flatMap((step) =>
    step ? [{ pid: Number(step[1]), thread: step[2], state: step[3], name: step[4] }] : [],
  );
}

/** @param {Step} step */
function stepKey({ pid, thread, state: doing, name }) {
  return [pid, thread, doing, name].join("\n");
}

/** @param {Step[]} steps @param {string} wait */
function leadsToIdleness(steps, wait) {
  const states = [wait, ...steps.map((step) => step.state)];
  const first = states.find((doing) => doing === "idle" || doing === "lock");
  return first === "idle" && ["idle", "timer"].includes(states[steps.length]);
}

/** A last step that waits for a CPU counts as running. @param {Map<string, Chain>} chains @param {Chain} added */
function addChain(chains, { waiter, steps, ns, runnableNs }) {
  const last = steps[steps.length - 1];
  const isRunnable = last.state === "cpu";
  if (isRunnable) last.state = "running";
  const key = [waiter, ...steps.map(stepKey)].join("\n");
  const chain = entryOf(chains, key, () => ({ waiter, steps, ns: 0, runnableNs: 0 }));
  chain.ns += ns;
  chain.runnableNs += isRunnable ? ns : runnableNs;
}

/** @param {Chain[]} chains */
function mergeCrowds(chains) {
  /** @type {Map<string, number>} */
  const totals = new Map();
  for (const { steps, ns } of chains)
    for (const step of steps) for (const pid of [step.pid, -1]) addTo(totals, stepKey({ ...step, pid }), ns);
  /** @param {Step} step */
  const timeOf = (step) => totals.get(stepKey(step)) ?? 0;
  /** @param {Step} step */
  const merge = (step) =>
    timeOf(step) < NOTABLE_PROCESS_SHARE * timeOf({ ...step, pid: -1 }) ? { ...step, pid: 0 } : step;
  /** @type {Map<string, Chain>} */
  const merged = new Map();
  for (const chain of chains) addChain(merged, { ...chain, steps: chain.steps.map(merge) });
  return [...merged.values()].sort((a, b) => b.ns - a.ns);
}

/** @param {import("./measures.js").Measure} measure */
function sumChains(measure) {
  /** @type {Map<string, Chain>} */
  const chains = new Map();
  /** @type {Map<number, number>} */
  const waiters = new Map();
  /** @type {Map<number, number>} */
  const bySeries = new Map();
  scanSelection(measure, (index, ns) => {
    addTo(waiters, ownerName(series.stack[index]), ns);
    if (contexts[series.context[index]].attributes.wait_chain) addTo(bySeries, index, ns);
  });
  for (const [index, ns] of bySeries) {
    const { wait, attributes } = contexts[series.context[index]];
    const steps = parseChain(attributes.wait_chain);
    if (steps.length && (state.idle || !leadsToIdleness(steps, wait)))
      addChain(chains, { waiter: ownerName(series.stack[index]), steps, ns, runnableNs: 0 });
  }
  return { chains: mergeCrowds([...chains.values()]), waiters };
}

/** @param {Step} step */
function describeThread({ pid, thread }) {
  return `${thread} (${pid ? `pid ${pid}` : "many processes"})`;
}

/** @param {Chain} chain @param {number} waiterNs */
function chainLine({ waiter, steps, ns }, waiterNs) {
  const clauses = steps.flatMap((step, index) => [
    ` for ${describeThread(step)}, `,
    `which ${(index === steps.length - 1 && STEP_WORDS.get(step.state)?.[1]) || "waited in"} `,
    html("code", {}, step.name),
  ]);
  return html("p.chain", {}, html("code", {}, texts[waiter]), ` waits ${share(ns, waiterNs)}`, ...clauses);
}

/** @param {Step} step */
function functionOfStep({ name }) {
  return name.split(" < ")[0];
}

/** @param {Step} step */
function stacksButton(step) {
  const { pid, state: doing } = step;
  const process = processes.findIndex((candidate) => candidate.pid === pid);
  const type = doing === "running" && findMeasure("cpu") ? "cpu" : "off_cpu";
  const change = { process, thread: -1, search: `=${functionOfStep(step)}`, idle: state.idle || doing === "idle" };
  return html("p.threads", {}, html("button", { click: () => showStacks(type, change) }, "All stacks of that side"));
}

/** Whether a series is one of the waits that lead to this end. A base recording has other PIDs.
 * @param {string} end a step's key @returns {(seriesIndex: number) => boolean} */
export function leadsTo(end) {
  const measure = findMeasure("off_cpu");
  const ends = new Set(measure && sumChains(measure).chains.map(({ steps }) => stepKey(steps[steps.length - 1])));
  const matches = contexts.map(({ thread, wait, attributes }) => {
    const steps = parseChain(attributes.wait_chain);
    if (!steps.length || (!state.idle && leadsToIdleness(steps, wait))) return false;
    const last = steps[steps.length - 1];
    if (last.state === "cpu") last.state = "running";
    if (threads[thread].isInBase) last.pid = parseInt(end, 10);
    return stepKey(ends.has(stepKey(last)) ? last : { ...last, pid: 0 }) === end;
  });
  return (index) => matches[series.context[index]];
}

export function bottlenecksCard() {
  const measure = findMeasure("off_cpu");
  if (!measure) return undefined;
  const { chains, waiters } = sumChains(measure);
  /** @type {Map<string, {step: Step, chains: Chain[], ns: number}>} */
  const ends = new Map();
  for (const chain of chains) {
    const step = chain.steps[chain.steps.length - 1];
    const end = entryOf(ends, stepKey(step), () => ({ step, chains: /** @type {Chain[]} */ ([]), ns: 0 }));
    end.chains.push(chain);
    end.ns += chain.ns;
  }
  const total = chains.reduce((sum, { ns }) => sum + ns, 0);
  const leastNs = LEAST_BOTTLENECK_SHARE * [...waiters.values()].reduce((sum, ns) => sum + ns, 0);
  const shown = [...ends.values()].filter(({ ns }) => ns >= leastNs).sort((a, b) => b.ns - a.ns);
  const rows = shown.slice(0, SHOWN_BOTTLENECKS).flatMap(({ step, chains: own, ns }) => {
    const runnableNs = own.reduce((sum, chain) => sum + chain.runnableNs, 0);
    const doing = STEP_WORDS.get(step.state)?.[0] ?? `waiting (${step.state})`;
    const runnable = runnableNs >= ns / 10 ? `, but ${share(runnableNs, ns)} of it runnable` : "";
    const note = ` in ${describeThread(step)}, ${doing}${runnable}`;
    const lines = own.slice(0, SHOWN_CHAINS).map((chain) => chainLine(chain, waiters.get(chain.waiter) ?? 0));
    const open = () => showStacks("off_cpu", { chain: stepKey(step), wait: state.wait });
    return [rankedRow(functionOfStep(step), ns, total, measure, open, note), ...lines, stacksButton(step)];
  });
  const heading = ["Waits for other threads", faint(`${duration(total)}, by where they lead`)];
  return rows.length ? card(heading, rows) : undefined;
}
