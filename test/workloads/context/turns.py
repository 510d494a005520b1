"""Two requests that take turns on one thread, traced by Datadog's SDK, which publishes OpenTelemetry's context."""

import sys
import time

from ddtrace.trace import tracer


def serve(cpu_s, sleep_s):
    end_s = time.thread_time() + cpu_s
    while time.thread_time() < end_s:
        sum(range(2000))
    time.sleep(sleep_s)


def main():
    rounds, unit_s = int(sys.argv[1]), int(sys.argv[2]) / 1000
    print("ready", flush=True)
    sys.stdin.readline()
    shares = {"first": (3, 1), "second": (2, 2)}
    spans = {name: tracer.start_span(name) for name in shares}
    cpu_ns, wall_ns = dict.fromkeys(shares, 0), dict.fromkeys(shares, 0)
    for _ in range(rounds):
        for name, (cpu, sleep) in shares.items():
            tracer.context_provider.activate(spans[name])
            start_ns, start_cpu_ns = time.monotonic_ns(), time.thread_time_ns()
            serve(cpu * unit_s, sleep * unit_s)
            cpu_ns[name] += time.thread_time_ns() - start_cpu_ns
            wall_ns[name] += time.monotonic_ns() - start_ns
            tracer.context_provider.activate(None)
        serve(unit_s, unit_s)
    for name, span in spans.items():
        print(f"{name}_trace {span.trace_id}\n{name}_span {span.span_id}")
        print(f"{name}_cpu {cpu_ns[name]}\n{name}_wait {wall_ns[name] - cpu_ns[name]}")
    print("done", flush=True)
    sys.stdin.readline()


main()
