// Ties the views to the state, and the keyboard to both.
import { columns, facts, processes, threads } from "./data.js";
import { byId, hideTooltip, html, redraw } from "./dom.js";
import { drawFlameView, flameGraph, searchBox } from "./flame_view.js";
import { counted, dateAndClock, duration, waitTitle } from "./format.js";
import { heapView } from "./heap_view.js";
import { locksView } from "./locks_view.js";
import { measures } from "./measures.js";
import { overview } from "./overview.js";
import { darkPreference, isDark } from "./palette.js";
import { FILTER_KEYS, totalDuration } from "./query.js";
import { stallsView } from "./stalls_view.js";
import { currentMeasure, dependingOn, hasBaseRecording, onStateChange, parseRange, state, update } from "./state.js";
import { describeRange, drawTimeline, stepRange } from "./timeline.js";

/** The flame graph keeps its own elements. */
const VIEWS = [
  { key: "overview", title: "Overview", build: overview },
  { key: "flame", title: "Flame graph", build: () => [] },
  { key: "locks", title: "Locks", build: locksView },
  { key: "heap", title: "Heap growth", build: heapView },
  { key: "stalls", title: "Stalls", build: stallsView },
];

const helpDialog = /** @type {HTMLDialogElement} */ (byId("help"));

function describeExtent() {
  const windows = columns.reduce((sum, column) => sum + column.windows, 0);
  const parts = [
    facts.host,
    facts.originMs && dateAndClock(0),
    totalDuration(columns) && duration(totalDuration(columns)),
    counted(windows, "window"),
    facts.skipped && `${facts.skipped} more could not be read`,
  ];
  return parts.filter(Boolean).join(" · ");
}

/** @param {string} label @param {Partial<import("./state.js").State>} undo */
function chip(label, undo) {
  return html("button.chip.cut", { title: "Remove this filter", click: () => update(undo) }, label);
}

const drawNavigation = dependingOn(["view", "range", "base", ...FILTER_KEYS], () => {
  const current = VIEWS.find(({ key }) => key === state.view) ?? VIEWS[0];
  const tabs = VIEWS.map(({ key, title }) =>
    html("button", { role: "tab", "aria-selected": key === current.key, click: () => update({ view: key }) }, title),
  );
  redraw(byId("tabs"), tabs);
  const range = parseRange(state.range);
  const base = parseRange(state.base);
  redraw(byId("chips"), [
    range && chip(describeRange(range), { range: "" }),
    base && chip(`base: ${describeRange(base)}`, { base: "" }),
    state.process >= 0 && chip(processes[state.process]?.label ?? "no such process", { process: -1 }),
    state.thread >= 0 && chip(threads[state.thread]?.label ?? "no such thread", { thread: -1 }),
    state.wait && chip(`wait: ${waitTitle(state.wait)}`, { wait: "", idle: facts.ranksIdle }),
    state.idle && !state.wait && chip("with idle waits", { idle: false }),
  ]);
  byId("panel").hidden = current.key === "flame";
  byId("flame-panel").hidden = current.key !== "flame";
  redraw(byId("panel"), current.build());
});

function drawPage() {
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  hideTooltip();
  drawTimeline();
  drawNavigation();
  if (state.view === "flame") drawFlameView();
}

function toggleTheme() {
  update({ theme: isDark() ? "light" : "dark" }, { inPlace: true });
}

function undoOneStep() {
  if (state.view === "flame" && state.zoom) update({ zoom: "" });
  else if (state.view === "flame" && state.search) update({ search: "" });
  else if (state.process >= 0 || state.thread >= 0 || state.wait) {
    update({ process: -1, thread: -1, wait: "", idle: facts.ranksIdle });
  } else update({ range: "" });
}

const SHORTCUTS = new Map([
  ...VIEWS.map(({ key }, index) => /** @type {const} */ ([String(index + 1), () => update({ view: key })])),
  ["[", () => stepRange(-1, false)],
  ["]", () => stepRange(1, false)],
  ["{", () => stepRange(-1, true)],
  ["}", () => stepRange(1, true)],
  [
    "p",
    () => update({ view: "flame", type: measures[(measures.indexOf(currentMeasure()) + 1) % measures.length].key }),
  ],
  ["i", () => update({ invert: !state.invert })],
  ["o", () => update({ own: !state.own })],
  ["w", () => update({ idle: !state.idle })],
  ["d", () => update({ view: "flame", base: state.base ? "" : hasBaseRecording ? "file" : "rest" })],
  ["t", toggleTheme],
  ["?", () => helpDialog.showModal()],
  ["Escape", undoOneStep],
  [
    "/",
    () => {
      update({ view: "flame" });
      searchBox.select();
      searchBox.focus();
    },
  ],
]);

/** Whether the key did something. @param {KeyboardEvent} event */
function handleKey({ key, target, shiftKey }) {
  if (target === searchBox) {
    if (key === "Escape") update({ search: "" });
    if (key === "Escape" || key === "Enter") flameGraph.canvas.focus();
    return key === "Escape" || key === "Enter";
  }
  if (target === byId("timeline") && (key === "ArrowLeft" || key === "ArrowRight")) {
    stepRange(key === "ArrowLeft" ? -1 : 1, shiftKey);
    return true;
  }
  const isForGraph = state.view === "flame" && (target === flameGraph.canvas || target === document.body);
  if (isForGraph && flameGraph.press(key)) return true;
  SHORTCUTS.get(key)?.();
  return SHORTCUTS.has(key);
}

addEventListener("keydown", (event) => {
  // AltGr, which some layouts need for brackets, reads as Ctrl with Alt.
  const isBrowsers = event.metaKey || event.ctrlKey !== event.altKey;
  if (!isBrowsers && !helpDialog.open && handleKey(event)) event.preventDefault();
});
byId("theme").addEventListener("click", toggleTheme);
byId("show-help").addEventListener("click", () => helpDialog.showModal());
darkPreference.addEventListener("change", drawPage);
onStateChange(drawPage);

byId("extent").textContent = describeExtent();
document.title = `Quartet · ${describeExtent()}`;
drawPage();
