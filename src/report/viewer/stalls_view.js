// Deadlocks, and the single longest waits and runs.
import { WAITS, deadlocks, longestRuns, longestWaits, ownerName, processes, texts, threads } from "./data.js";
import { card, emptyLine, faint, html, swatch } from "./dom.js";
import { filterNote } from "./filters.js";
import { clock, counted, duration, waitTitle } from "./format.js";
import { waitColor } from "./measures.js";
import { stackList } from "./parts.js";
import { isInScope } from "./query.js";
import { boundsOf, selectedRange } from "./state.js";

const SHOWN_STALLS = 25;

/** @param {number} thread @param {number} startNs @param {number} endNs */
function isSelected(thread, startNs, endNs) {
  const { fromNs, toNs } = boundsOf(selectedRange());
  const isInRange = endNs > fromNs && startNs < toNs;
  return isInRange && isInScope({ thread, process: threads[thread].process });
}

/** @param {boolean} withStacks */
export function deadlockCards(withStacks) {
  const shown = deadlocks.filter(({ members, firstSeenNs, lastSeenNs }) =>
    members.some(({ thread }) => isSelected(thread, firstSeenNs - 1, lastSeenNs)),
  );
  return shown.map(({ members, firstSeenNs, lastSeenNs }) => {
    const { label } = processes[threads[members[0].thread].process];
    const rows = members.flatMap(({ thread, stack, lock, holderTid }) => {
      const wait = `${threads[thread].label} waits for ${lock || "a lock"}, held by thread ${holderTid}, in `;
      const line = html("span", {}, wait, html("code", {}, texts[ownerName(stack)]));
      return [html("div.row", {}, line), withStacks && stackList(stack)];
    });
    const seen = faint(`seen from ${clock(firstSeenNs)} to ${clock(lastSeenNs)}`);
    const alarm = card([`Deadlock of ${counted(members.length, "thread")} in ${label}`, seen], rows);
    alarm.classList.add("alarm");
    return alarm;
  });
}

/** @param {import("./data.js").Stall} stall @param {boolean} isOpen */
function stallRow({ thread, stack, wait, startNs, durationNs, title, cause, cpuNs, peer }, isOpen) {
  const activity = cause || waitTitle(wait) || "running";
  const notes = [peer && `→ ${peer}`, cpuNs && `(${duration(cpuNs)} on a CPU)`, title].filter(Boolean).join(" ");
  const { label } = processes[threads[thread].process];
  const summary = html(
    "summary.row.stall",
    {},
    html("b.number", {}, duration(durationNs)),
    faint(clock(startNs, true)),
    html("span", {}, swatch(WAITS.includes(wait) ? waitColor(wait) : "var(--running)"), activity),
    html("span.cut", { title: `${threads[thread].label} of ${label}` }, threads[thread].label),
    html("span.name", {}, texts[ownerName(stack)], " ", faint(notes)),
  );
  return html("details", isOpen ? { open: "" } : {}, summary, stackList(stack));
}

/** @param {string} title @param {string} note @param {import("./data.js").Stall[]} all */
function stallCard(title, note, all) {
  const shown = all.filter(({ thread, startNs, durationNs }) => isSelected(thread, startNs, startNs + durationNs));
  const rows = shown.slice(0, SHOWN_STALLS).map((stall) => stallRow(stall, shown.length === 1));
  const none = all.length ? `${filterNote()}Only the recording's longest are listed.` : "The input lists none.";
  return card([title, faint(note)], rows.length ? rows : [emptyLine(none)]);
}

export function stallsView() {
  return [
    ...deadlockCards(true),
    stallCard("Longest waits", "other than for work; click one for its stack", longestWaits),
    stallCard("Longest runs", "time without blocking, such as an event loop's stall", longestRuns),
  ];
}
