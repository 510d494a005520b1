// Builds elements. Strings only ever become text nodes or attribute values, so no name can turn into markup.

/** @typedef {Node | string | false | undefined} Child */
/** @typedef {Record<string, string | number | boolean | (() => void)>} Attributes functions are listeners */

/** @param {Element} element @param {Attributes} attributes @param {Child[]} children */
function fill(element, attributes, children) {
  for (const [name, value] of Object.entries(attributes)) {
    if (typeof value === "function") element.addEventListener(name, value);
    else element.setAttribute(name, String(value));
  }
  for (const child of children) if (child) element.append(child);
}

/** @param {string} selector such as "div.card.alarm" @param {Attributes} attributes @param {Child[]} children */
export function html(selector, attributes = {}, ...children) {
  const [tag, ...classes] = selector.split(".");
  const element = document.createElement(tag);
  element.className = classes.join(" ");
  fill(element, attributes, children);
  return element;
}

/** @param {string} tag @param {Attributes} attributes @param {Child[]} children */
export function svg(tag, attributes = {}, ...children) {
  const element = document.createElementNS("http://www.w3.org/2000/svg", tag);
  fill(element, attributes, children);
  return element;
}

/** @param {string} id */
export function byId(id) {
  return /** @type {HTMLElement} */ (document.getElementById(id));
}

/** Keeps the keyboard's focus on the button in the same place. @param {HTMLElement} parent @param {Child[]} children */
export function redraw(parent, children) {
  const focused = [...parent.querySelectorAll("button")].findIndex((button) => button === document.activeElement);
  parent.replaceChildren();
  fill(parent, {}, children);
  parent.querySelectorAll("button")[focused]?.focus({ preventScroll: true });
}

/** @param {string} color */
export function swatch(color) {
  return html("i.swatch", { style: `background: ${color}` });
}

/** @param {Child[]} heading @param {Child[]} body */
export function card(heading, body) {
  return html("section.card", {}, html("h2", {}, ...heading), ...body);
}

/** @param {string} text */
export function faint(text) {
  return html("span.faint", {}, text);
}

/** @param {string} text */
export function emptyLine(text) {
  return html("p.empty", {}, text);
}

/** @param {{clientX: number, clientY: number}} pointer @param {string} title @param {(string | false)[]} lines */
export function showTooltip(pointer, title, lines) {
  const tooltip = byId("tooltip");
  redraw(tooltip, [html("b", {}, title), ...lines.map((line) => line && html("div", {}, line))]);
  tooltip.hidden = false;
  tooltip.style.left = "0";
  const fitsBelow = pointer.clientY + 18 + tooltip.offsetHeight < innerHeight;
  tooltip.style.left = `${Math.max(0, Math.min(pointer.clientX + 14, innerWidth - tooltip.offsetWidth - 8))}px`;
  tooltip.style.top = `${pointer.clientY + (fitsBelow ? 18 : -tooltip.offsetHeight - 8)}px`;
}

export function hideTooltip() {
  byId("tooltip").hidden = true;
}
