// Ties the views to the state, and the keyboard to both.
import { columns, facts, types } from "./data.js";
import { byId, hideTooltip, html, redraw } from "./dom.js";
import { filtersInForce } from "./filters.js";
import { drawFlameView, flameGraph, searchBox } from "./flame_view.js";
import { counted, dateAndClock, describeRange, duration } from "./format.js";
import { heapView } from "./heap_view.js";
import { locksView } from "./locks_view.js";
import { measures } from "./measures.js";
import { overview } from "./overview.js";
import { darkPreference, isDark } from "./palette.js";
import { FILTER_KEYS, totalDuration } from "./query.js";
import { stallsView } from "./stalls_view.js";
import { WHOLE_GRAPH, currentMeasure, dependingOn, hasBaseRecording } from "./state.js";
import { onStateChange, parseRange, state, update } from "./state.js";
import { describeUntimed, threadsView } from "./threads_view.js";
import { drawTimeline, stepRange } from "./timeline.js";

/** The flame graph keeps its own elements. */
const VIEWS = [
  { key: "overview", title: "Overview", build: overview },
  { key: "flame", title: "Flame graph", build: () => [] },
  { key: "locks", title: "Locks", build: locksView },
  { key: "heap", title: "Heap growth", build: heapView },
  { key: "stalls", title: "Stalls", build: stallsView },
  { key: "threads", title: "Threads", build: threadsView },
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

function describeComparison() {
  const base = parseRange(state.base);
  const { baseNs } = types[facts.defaultType];
  const recording = `a base recording${baseNs ? ` of ${duration(baseNs)}` : ""}`;
  const rest = parseRange(state.range)?.times ? "the rest of the recording" : "the other windows";
  const other = state.base === "rest" ? rest : base && describeRange(base);
  const against = state.base === "file" ? recording : other;
  if (!against) return [];
  const meaning = state.view === "flame" ? "Red grew and blue shrank." : "Only the flame graph shows the changes.";
  const verdict = state.base === "file" && facts.mainChange && ` In the whole recording: ${facts.mainChange}.`;
  return [html("b", {}, `Compared with ${against}.`), ` ${meaning}`, verdict];
}

/** Where each view was left. @type {Map<string, number>} */
const scrollTops = new Map();
let drawnView = "";

/** @param {(typeof VIEWS)[number]} view */
function drawPanel({ key, build }) {
  const panel = byId("panel");
  scrollTops.set(drawnView, panel.scrollTop);
  if (key !== drawnView) panel.replaceChildren();
  panel.hidden = key === "flame";
  byId("flame-panel").hidden = key !== "flame";
  redraw(panel, build());
  panel.scrollTop = scrollTops.get(key) ?? 0;
  drawnView = key;
}

const GRAPH_KEYS = /** @type {(keyof typeof WHOLE_GRAPH)[]} */ (Object.keys(WHOLE_GRAPH));

const drawNavigation = dependingOn(["view", "range", "base", ...GRAPH_KEYS, ...FILTER_KEYS], () => {
  const current = VIEWS.find(({ key }) => key === state.view) ?? VIEWS[0];
  const tabs = VIEWS.map(({ key, title }) =>
    html("button", { role: "tab", "aria-selected": key === current.key, click: () => update({ view: key }) }, title),
  );
  redraw(byId("tabs"), tabs);
  const base = parseRange(state.base);
  redraw(byId("chips"), [
    ...filtersInForce().map(({ label, undo }) => chip(label, undo)),
    base && chip(`base: ${describeRange(base)}`, { base: "" }),
    state.idle && !state.wait && chip("with idle waits", { idle: false }),
  ]);
  redraw(byId("comparison"), [...describeComparison(), describeUntimed()]);
  drawPanel(current);
});

function drawPage() {
  const hadFocus = document.activeElement !== document.body;
  document.documentElement.dataset.theme = isDark() ? "dark" : "light";
  hideTooltip();
  drawTimeline();
  drawNavigation();
  if (state.view === "flame") drawFlameView();
  // What had the focus may be gone or hidden now.
  if (hadFocus && (document.activeElement === document.body || !document.activeElement?.getClientRects().length)) {
    const candidates = [flameGraph.canvas, byId("panel"), byId("flame-panel")];
    candidates.find((element) => element.getClientRects().length)?.focus({ preventScroll: true });
  }
}

function toggleTheme() {
  update({ theme: isDark() ? "light" : "dark" }, { inPlace: true });
}

function undoOneStep() {
  if (state.view === "flame" && state.zoom) update({ zoom: "" });
  else if (state.view === "flame" && state.search) update({ search: "" });
  else if (state.process >= 0 || state.thread >= 0 || state.wait || GRAPH_KEYS.some((key) => state[key])) {
    update({ process: -1, thread: -1, wait: "", idle: facts.ranksIdle, ...WHOLE_GRAPH });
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
