// Computes, allocates and sleeps, each under functions of its own.
"use strict";

function mix(value) {
  for (let i = 0; i < 200000; i++) value = (value * 31 + i) | 0;
  return value;
}

function parse(end) {
  let value = 0;
  while (process.cpuUsage().user < end) value = mix(value);
  return value;
}

function handle(end) {
  return parse(end) + 1;
}

function serve(end) {
  return handle(end) + 1;
}

function fillCache() {
  return Array.from({ length: 100 }, () => Buffer.alloc(1 << 20, 1));
}

function pause(milliseconds) {
  Atomics.wait(new Int32Array(new SharedArrayBuffer(4)), 0, 0, milliseconds);
}

console.log("pid", process.pid);
// Compiled now, on a fresh address. After a collection it could get a used one, which has no name for a moment.
pause(0);
serve(process.cpuUsage().user + 1.5e6);
fillCache();
pause(200);

// A worker refuses V8's own flags, so the profiler must not have added any here.
const { Worker } = require("node:worker_threads");
new Worker("console.log('worker 1')", { eval: true, execArgv: process.execArgv });
