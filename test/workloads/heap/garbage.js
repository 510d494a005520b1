// Acts on each line of its input, "KIND MILLISECONDS", and prints the bytes that V8's own collections account for.
// It needs --expose-gc.
const readline = require("node:readline");
const v8 = require("node:v8");

const holder = { sink: null, kept: [] };
const text = JSON.stringify(Array.from({ length: 50 }, (_, id) => ({ id, name: `item number ${id}`, tags: ["a", "b"] })));

const kinds = {
  makeObjects() {
    for (let i = 0; i < 10000; i++) holder.sink = { i, pair: [i, i + 0.5] };
  },
  parseJson() {
    for (let i = 0; i < 20; i++) holder.sink = JSON.stringify(JSON.parse(text));
  },
  makeLargeArrays() {
    holder.sink = new Array(200000).fill(0);
  },
  // V8 learns that these live long, and then allocates them straight in its old space.
  fillCache() {
    if (holder.kept.length > 500000) holder.kept = [];
    for (let i = 0; i < 5000; i++) holder.kept.push({ i, a: i, b: i, c: i });
  },
  async awaitPromises() {
    for (let i = 0; i < 2000; i++) holder.sink = await Promise.resolve([i]);
  },
  // Computes between allocations, as a service does.
  serve() {
    let hash = 1;
    for (let i = 0; i < 2000; i++) {
      holder.sink = { i, pair: [i, hash] };
      for (let k = 0; k < 40; k++) hash = (Math.imul(hash, 31) + k) & 0xffffff;
    }
  },
};

async function act(kind, milliseconds) {
  const profiler = new v8.GCProfiler();
  profiler.start();
  gc();
  const before = process.cpuUsage();
  let turns = 0;
  for (const end = Date.now() + milliseconds; Date.now() < end; turns++) await kinds[kind]();
  const { user, system } = process.cpuUsage(before);
  gc();
  const collections = profiler.stop().statistics;
  let bytes = 0;
  for (let i = 1; i < collections.length; i++)
    bytes += collections[i].beforeGC.heapStatistics.usedHeapSize - collections[i - 1].afterGC.heapStatistics.usedHeapSize;
  console.log(`${kind} ${bytes}\nserved ${turns}\ncpu_ns ${1000 * (user + system)}\nfinished`);
}

console.log("ready");
readline.createInterface({ input: process.stdin }).on("line", (line) => act(line.split(" ")[0], +line.split(" ")[1]));
