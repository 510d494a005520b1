// Which threads of a base recording stand for the selected ones. Another run has other ids, so names must do.
import { processes, threads } from "./data.js";
import { state } from "./state.js";

/** @typedef {(typeof threads)[number]} Thread */

/** From the surest likeness to the loosest. @type {((thread: Thread) => string)[]} */
const PROCESS_LIKENESSES = [
  ({ process }) => String(process),
  ({ process }) => `${processes[process].comm}\n${processes[process].title}`,
  ({ process }) => processes[process].comm,
];

/** @type {((thread: Thread) => string)[]} */
const THREAD_LIKENESSES = [
  ({ process, tid, name }) => `${process}\n${tid}\n${name}`,
  ({ process, name }) => `${processes[process].comm}\n${name}`,
  ({ process, name }) => `${processes[process].comm}\n${name.replace(/\d+/g, "*")}`,
];

/** By thread, the part of its values to compare with. One of four like workers gets a quarter of the base's like ones.
 * @param {boolean[]} isSelected by thread */
export function baseWeights(isSelected) {
  const isByThread = state.thread >= 0 || Boolean(state.members);
  if (!isByThread && state.process < 0) return threads.map(() => 1);
  const levels = (isByThread ? THREAD_LIKENESSES : PROCESS_LIKENESSES).map((likeness) => {
    /** @type {Map<string, {all: Set<number>, selected: Set<number>}>} */
    const groups = new Map();
    threads.forEach((thread, number) => {
      if (thread.isInBase) return;
      const group = groups.get(likeness(thread)) ?? { all: new Set(), selected: new Set() };
      groups.set(likeness(thread), group);
      group.all.add(isByThread ? number : thread.process);
      if (isSelected[number]) group.selected.add(isByThread ? number : thread.process);
    });
    return (/** @type {Thread} */ thread) => groups.get(likeness(thread));
  });
  return threads.map((thread) => {
    const group = thread.isInBase && levels.map((find) => find(thread)).find(Boolean);
    return group ? group.selected.size / group.all.size : 0;
  });
}
