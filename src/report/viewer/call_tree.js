// A call tree that splits a node into its children only when they are needed. Most of a large profile is too narrow
// to see, so the work follows the screen's size rather than the profile's.
import { frames, stacks } from "./data.js";
import { addTo, largestFirst } from "./query.js";

/**
 * @typedef {object} CallNode
 * @property {CallNode | undefined} parent
 * @property {number} depth 0 for the root, which has no frame
 * @property {number} frame one of those with its name
 * @property {number} first its stacks, in the tree's order
 * @property {number} end
 * @property {number} width each stack counts with the larger of its value and its base, so that none vanishes
 * @property {number} value
 * @property {number} base
 * @property {CallNode[] | undefined} children
 */

/** @param {CallNode | undefined} parent @param {number} frame @returns {CallNode} */
function newNode(parent, frame) {
  const depth = parent ? parent.depth + 1 : 0;
  return { parent, depth, frame, first: 0, end: 0, width: 0, value: 0, base: 0, children: undefined };
}

export class CallTree {
  /** @param {import("./query.js").Profile} profile @param {{invert: boolean, own: boolean}} shape */
  constructor(profile, { invert, own }) {
    this.profile = profile;
    this.invert = invert;
    this.own = own;
    this.order = profile.stacks.slice();
    this.scratch = new Uint32Array(this.order.length);
    this.root = newNode(undefined, 0);
    for (const stack of this.order) this.count(this.root, stack);
  }

  /** @param {CallNode} node @param {number} stack */
  count(node, stack) {
    const value = this.profile.value[stack];
    const base = this.profile.base[stack];
    node.value += value;
    node.base += base;
    node.width += Math.max(Math.abs(value), Math.abs(base));
    node.end++;
  }

  /** @param {number} stack */
  endOf(stack) {
    return this.own ? stacks.owner[stack] + 1 : stacks.start[stack + 1];
  }

  /** -1 where the stack has ended. @param {number} stack @param {number} level */
  frameAt(stack, level) {
    const start = stacks.start[stack];
    const end = this.endOf(stack);
    return level < end - start ? stacks.frames[this.invert ? end - 1 - level : start + level] : -1;
  }

  /** The widest first. @param {CallNode} node */
  childrenOf(node) {
    if (node.children) return node.children;
    /** @type {Map<number, CallNode>} */
    const byName = new Map();
    /** @type {CallNode[]} */
    const owners = new Array(node.end - node.first);
    const ended = newNode(node, -1);
    let previous = ended;
    for (let i = node.first; i < node.end; i++) {
      const stack = (this.scratch[i] = this.order[i]);
      const frame = this.frameAt(stack, node.depth);
      let child = frame === previous.frame ? previous : frame < 0 ? ended : byName.get(frames.name[frame]);
      if (!child) byName.set(frames.name[frame], (child = newNode(node, frame)));
      this.count(child, stack);
      previous = owners[i - node.first] = child;
    }
    node.children = [...byName.values()].sort((a, b) => b.width - a.width || a.frame - b.frame);
    let next = node.first;
    for (const child of [...node.children, ended]) {
      const count = child.end;
      child.first = child.end = next;
      next += count;
    }
    for (let i = node.first; i < node.end; i++) this.order[owners[i - node.first].end++] = this.scratch[i];
    return node.children;
  }

  /** The deepest node of the path that exists. @param {string} path */
  find(path) {
    let node = this.root;
    for (const name of path ? path.split(".") : []) {
      const child = this.childrenOf(node).find((candidate) => frames.name[candidate.frame] === Number(name));
      if (!child) break;
      node = child;
    }
    return node;
  }

  /** @param {CallNode} node */
  pathOf(node) {
    const names = [];
    for (let at = node; at.parent; at = at.parent) names.push(frames.name[at.frame]);
    return names.reverse().join(".");
  }

  /** The value of the stacks whose leaf this is. @param {CallNode} node */
  selfValue(node) {
    if (this.invert) return node.depth === 1 ? node.value : 0;
    return this.childrenOf(node).reduce((rest, child) => rest - child.value, node.value);
  }

  /** The node's frames, which differ by line, with their values. @param {CallNode} node */
  framesOf(node) {
    /** @type {Map<number, number>} */
    const values = new Map();
    for (const stack of this.order.subarray(node.first, node.end)) {
      addTo(values, this.frameAt(stack, node.depth - 1), this.profile.value[stack]);
    }
    return largestFirst(values);
  }
}
