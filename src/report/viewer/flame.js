// The flame graph's canvas: layout, drawing, the pointer and the keyboard.
import { frames, texts } from "./data.js";
import { byId, hideTooltip, showTooltip } from "./dom.js";
import { amount, share, signedAmount } from "./format.js";
import { changeColor, frameColor, frameKind, inks } from "./palette.js";
import { state, update } from "./state.js";

/** @typedef {import("./call_tree.js").CallNode} CallNode */
/** @typedef {import("./call_tree.js").CallTree} CallTree */
/** @typedef {{node: CallNode | undefined, x: number, width: number}} Box without a node, those too narrow to draw */

const ROW_HEIGHT = 19;
const NARROWEST_BOX = 1.5;

/** The boxes of each row, from the left. @param {CallTree} tree @param {CallNode} zoomed @param {number} width */
function layOut(tree, zoomed, width) {
  /** @type {Box[][]} */
  const rows = [];
  for (let node = /** @type {CallNode | undefined} */ (zoomed); node; node = node.parent) {
    rows.push([{ node, x: 0, width }]);
  }
  rows.reverse();
  const scale = width / zoomed.width;
  for (;;) {
    /** @type {Box[]} */
    const row = [];
    for (const parent of rows[rows.length - 1]) {
      let x = parent.x;
      let narrow = 0;
      for (const node of parent.node ? tree.childrenOf(parent.node) : []) {
        const boxWidth = node.width * scale;
        if (boxWidth < NARROWEST_BOX) {
          narrow += boxWidth;
        } else {
          row.push({ node, x, width: boxWidth });
          x += boxWidth;
        }
      }
      if (narrow >= 1) row.push({ node: undefined, x, width: narrow });
    }
    if (!row.length) return rows;
    rows.push(row);
  }
}

export class FlameGraph {
  canvas = /** @type {HTMLCanvasElement} */ (byId("flame"));
  scroller = byId("flame-scroll");
  /** @type {CallTree | undefined} */
  tree;
  /** @type {CallNode | undefined} */
  zoomed;
  /** @type {CallNode | undefined} */
  pointed;
  /** @type {Uint8Array | undefined} by name */
  matches;
  /** @type {Box[][]} */
  rows = [];

  constructor() {
    this.canvas.addEventListener("mousemove", (event) => this.hover(event));
    this.canvas.addEventListener("mouseleave", () => {
      hideTooltip();
      this.point(undefined);
    });
    this.canvas.addEventListener("click", (event) => this.zoomTo(this.nodeAt(event)));
    this.canvas.addEventListener("focus", () => this.point(this.pointed ?? this.zoomed));
    this.scroller.addEventListener("scroll", () => this.draw());
    new ResizeObserver(() => this.arrange()).observe(this.scroller);
  }

  /** @param {CallTree} tree @param {Uint8Array | undefined} matches */
  show(tree, matches) {
    if (tree !== this.tree) this.pointed = undefined;
    this.tree = tree;
    this.matches = matches;
    this.zoomed = tree.find(state.zoom);
    this.arrange();
    this.describe();
  }

  arrange() {
    const width = this.scroller.clientWidth;
    if (!this.tree || !this.zoomed || !width) return;
    this.rows = this.zoomed.width ? layOut(this.tree, this.zoomed, width) : [];
    byId("flame-height").style.height = `${this.rows.length * ROW_HEIGHT}px`;
    this.draw();
  }

  draw() {
    const { clientWidth: width, clientHeight: height, scrollTop } = this.scroller;
    const context = /** @type {CanvasRenderingContext2D} */ (this.canvas.getContext("2d"));
    this.canvas.width = Math.round(width * devicePixelRatio);
    this.canvas.height = Math.round(height * devicePixelRatio);
    this.canvas.style.width = `${width}px`;
    this.canvas.style.height = `${height}px`;
    context.scale(devicePixelRatio, devicePixelRatio);
    context.font = `11px ${getComputedStyle(this.canvas).getPropertyValue("--mono")}`;
    context.textBaseline = "middle";
    const pen = { context, ink: inks(), letterWidth: context.measureText("m").width };
    const firstRow = Math.floor(scrollTop / ROW_HEIGHT);
    this.rows.slice(firstRow, firstRow + height / ROW_HEIGHT + 2).forEach((row, index) => {
      for (const box of row) this.drawBox(pen, box, Math.round((firstRow + index) * ROW_HEIGHT - scrollTop));
    });
  }

  /** @param {{context: CanvasRenderingContext2D, ink: ReturnType<typeof inks>, letterWidth: number}} pen
   * @param {Box} box @param {number} y */
  drawBox({ context, ink, letterWidth }, { node, x, width }, y) {
    const left = Math.round(x);
    const drawnWidth = Math.max(Math.round(x + width) - left - 1, 1);
    const isMatch = Boolean(node?.parent && this.matches?.[frames.name[node.frame]]);
    const isBackdrop = (node && node.depth < (this.zoomed?.depth ?? 0)) || (this.matches && !isMatch);
    context.globalAlpha = isBackdrop ? 0.45 : 1;
    if (!node?.parent) context.fillStyle = ink.neutral;
    else if (this.tree?.profile.isComparison) context.fillStyle = changeColor((node.value - node.base) / node.width);
    else context.fillStyle = isMatch ? ink.match : frameColor(node.frame);
    context.fillRect(left, y, drawnWidth, ROW_HEIGHT - 1);
    if (!node) return;

    context.globalAlpha = isBackdrop ? 0.75 : 1;
    context.fillStyle = context.strokeStyle = ink.text;
    if (node === this.pointed) context.strokeRect(left + 0.5, y + 0.5, drawnWidth - 1, ROW_HEIGHT - 2);
    const room = Math.floor((drawnWidth - 6) / letterWidth);
    if (room < 3) return;
    const name = this.nameOf(node);
    context.fillText(name.length > room ? `${name.slice(0, room - 1)}…` : name, left + 4, y + 10, drawnWidth - 5);
    const figure = this.figureOf(node);
    if (name.length + figure.length + 3 > room) return;
    context.globalAlpha *= 0.7;
    context.fillText(figure, left + drawnWidth - 4 - figure.length * letterWidth, y + 10);
  }

  /** @param {CallNode} node */
  nameOf(node) {
    return node.parent ? texts[frames.name[node.frame]] : "all";
  }

  /** @param {CallNode} node */
  figureOf(node) {
    const { measure, isComparison } = /** @type {CallTree} */ (this.tree).profile;
    return isComparison ? signedAmount(node.value - node.base, measure.unit) : amount(node.value, measure.unit);
  }

  /** @param {MouseEvent} event */
  nodeAt({ offsetX, offsetY }) {
    const row = this.rows[Math.floor((offsetY + this.scroller.scrollTop) / ROW_HEIGHT)] ?? [];
    return row.find((box) => offsetX >= box.x && offsetX < box.x + box.width)?.node;
  }

  /** @param {CallNode | undefined} node */
  point(node) {
    if (node === this.pointed) return;
    this.pointed = node;
    this.canvas.style.cursor = node ? "pointer" : "";
    this.draw();
    this.describe();
  }

  /** @param {CallTree} tree @param {CallNode} node */
  valuesOf(tree, node) {
    const { measure, total, isComparison } = tree.profile;
    const value = amount(node.value, measure.unit);
    if (isComparison) return `${this.figureOf(node)}: ${amount(node.base, measure.unit)} in the base, ${value} here`;
    return `${value} (${share(node.value, total)}), self ${amount(tree.selfValue(node), measure.unit)}`;
  }

  /** @param {CallTree} tree @param {CallNode} node */
  placesOf(tree, node) {
    const places = node.parent ? tree.framesOf(node).filter(([frame]) => frames.file[frame]) : [];
    return places.slice(0, 3).map(([frame, value]) => {
      const place = texts[frames.file[frame]] + (frames.line[frame] ? `:${frames.line[frame]}` : "");
      return places.length > 1 ? `${place} (${share(value, node.value)})` : place;
    });
  }

  describe() {
    const { tree } = this;
    const node = this.pointed ?? this.zoomed;
    if (!tree || !node) return;
    const parts = [this.nameOf(node), this.valuesOf(tree, node), ...this.placesOf(tree, node).slice(0, 1)];
    byId("flame-status").textContent = parts.join(" · ");
  }

  /** @param {MouseEvent} event */
  hover(event) {
    const node = this.nodeAt(event);
    this.point(node);
    if (!node || !this.tree) return hideTooltip();
    const origin = [frameKind(node.frame), frames.isInlined[node.frame] && "inlined", texts[frames.module[node.frame]]]
      .filter(Boolean)
      .join(" · ");
    const lines = [this.valuesOf(this.tree, node), ...this.placesOf(this.tree, node), node.depth > 0 && origin];
    showTooltip(event, this.nameOf(node), lines);
  }

  /** @param {CallNode | undefined} node */
  zoomTo(node) {
    if (node && this.tree) update({ zoom: this.tree.pathOf(node) });
  }

  /** Whether the key was one of the graph's. @param {string} key */
  press(key) {
    const node = this.pointed ?? this.zoomed;
    if (!node || !this.rows[node.depth]) return false;
    if (key === "Enter") {
      this.zoomTo(node);
      return true;
    }
    const neighbours = this.rows[node.depth].flatMap((box) => box.node ?? []);
    const moves = new Map([
      ["ArrowUp", node.parent],
      ["ArrowDown", this.rows[node.depth + 1]?.find((box) => box.node?.parent === node)?.node],
      ["ArrowLeft", neighbours[neighbours.indexOf(node) - 1]],
      ["ArrowRight", neighbours[neighbours.indexOf(node) + 1]],
    ]);
    if (!moves.has(key)) return false;
    const target = moves.get(key) ?? node;
    const top = target.depth * ROW_HEIGHT;
    const { scrollTop, clientHeight } = this.scroller;
    this.scroller.scrollTop = Math.min(top, Math.max(scrollTop, top + ROW_HEIGHT - clientHeight));
    this.point(target);
    return true;
  }
}
