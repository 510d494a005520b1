// The flame graph's colours, which a canvas cannot take from the style sheet.
import { ORIGIN, frames } from "./data.js";
import { state } from "./state.js";

export const darkPreference = matchMedia("(prefers-color-scheme: dark)");

export function isDark() {
  return state.theme ? state.theme === "dark" : darkPreference.matches;
}

/** Hue, then saturation and lightness for the light theme and for the dark one. */
const TONES = {
  native: [34, 92, 72, 62, 37],
  library: [38, 36, 82, 16, 31],
  runtime: [142, 48, 72, 34, 32],
  kernel: [208, 70, 79, 40, 36],
  "not known": [0, 0, 84, 0, 32],
};

/** @typedef {keyof typeof TONES} FrameKind */

export const FRAME_KINDS = /** @type {FrameKind[]} */ (Object.keys(TONES));

/** @param {number} frame @returns {FrameKind} */
export function frameKind(frame) {
  const origin = frames.origin[frame];
  if (origin === ORIGIN.native) return frames.isPlumbing[frame] ? "library" : "native";
  return origin === ORIGIN.kernel ? "kernel" : origin === ORIGIN.runtime ? "runtime" : "not known";
}

/** @param {FrameKind} kind @param {number} shift from -1 to 1 */
export function kindColor(kind, shift = 0) {
  const [hue, ...levels] = TONES[kind];
  const [saturation, lightness] = levels.slice(isDark() ? 2 : 0);
  return `hsl(${hue + 6 * shift} ${saturation}% ${lightness + 2 * shift}%)`;
}

/** Neighbours of one kind differ a little. @param {number} frame */
export function frameColor(frame) {
  return kindColor(frameKind(frame), ((frames.name[frame] * 5) % 9) / 4 - 1);
}

/** @param {number} change from -1, gone, to 1, new */
export function changeColor(change) {
  const strength = Math.min(Math.abs(change), 1);
  const lightness = isDark() ? 25 + 16 * strength : 91 - 22 * strength;
  return `hsl(${change > 0 ? 2 : 214} ${(isDark() ? 60 : 88) * strength}% ${lightness}%)`;
}

export function inks() {
  return isDark()
    ? { text: "#f2f4f8", neutral: "#333945", match: "#a8409f" }
    : { text: "#14171c", neutral: "#e3e6eb", match: "#ee9be6" };
}
