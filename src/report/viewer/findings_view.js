// What is wrong, as the summary says it. Each finding opens the stacks behind it.
import { deadlocks, facts, findings, gaps } from "./data.js";
import { card, emptyLine, faint, html } from "./dom.js";
import { showStacks, update } from "./state.js";

/** @param {(typeof findings)[number]} finding */
function showEvidence({ kind, process, type, owner, labels, idle }) {
  const scope = { range: "", process, thread: -1 };
  if (kind === "deadlock" && deadlocks.length) update({ view: "stalls", ...scope });
  // A long run is named for the function that it stayed in, whose callees may have nearly all of the time.
  else if (kind === "stall" && type === "cpu") showStacks(type, { ...scope, search: `=${owner}` });
  else showStacks(type, { ...scope, owner, labels: labels.join("\n"), idle: idle || facts.ranksIdle });
}

export function findingsCard() {
  const rows = findings.map((finding) =>
    html(
      "button.row.finding",
      { title: "Show the evidence", click: () => showEvidence(finding) },
      html("b", {}, finding.kind),
      html("span", {}, html("code", {}, finding.name), finding.text.slice(finding.name.length)),
    ),
  );
  const none = gaps.length ? "No findings in what was measured." : "No findings.";
  const note = `in the whole recording${rows.length ? "; click one for its evidence" : ""}`;
  return card(["Findings", faint(note)], rows.length ? rows : [emptyLine(none)]);
}
