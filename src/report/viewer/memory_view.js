// Each process's memory over the whole recording, and what explains its growth.
import { memory, processes } from "./data.js";
import { card, faint, html } from "./dom.js";
import { sparkline } from "./parts.js";
import { isInScope } from "./query.js";
import { state } from "./state.js";

const SHOWN_MEMORIES = 10;

export function memoryCard() {
  const shown = memory.filter(({ process }) => isInScope({ process, thread: state.thread })).slice(0, SHOWN_MEMORIES);
  if (!shown.length) return undefined;
  const rows = shown.map(({ process, size, notes, hasGrown, bytes }) =>
    html(
      "div.row.memory",
      {},
      html("span.name", {}, processes[process].label),
      bytes.length > 1 ? sparkline(bytes, hasGrown ? "var(--danger)" : "var(--faint)") : html("span", {}),
      html("span", {}, size, ...notes.map((note) => html("div.faint", {}, note))),
    ),
  );
  return card(["Memory", faint("anonymous and swapped, over the whole recording")], rows);
}
