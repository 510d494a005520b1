"""Saturated nginx's throughput and p99 latency under an agent at its defaults, against no profiler.

Each server has one worker, whose client gets a file of 4 KiB over 50 lasting connections. See service_cost.py.
"""

import string

from comparison import Bench
from loads import Meters, pinned, two_cpus
from service_cost import compare, free_port, server_environment, wait_for_port

CONNECTIONS = 50
REQUEST = "GET /page HTTP/1.1\r\nHost: localhost\r\n\r\n"
PAGE_END = "</html>\n"
SETTINGS = string.Template("""
daemon off;
user root;
worker_processes 1;
pid nginx-$port.pid;
error_log stderr;
events {}
http {
    access_log off;
    client_body_temp_path temporary;
    proxy_temp_path temporary;
    fastcgi_temp_path temporary;
    scgi_temp_path temporary;
    uwsgi_temp_path temporary;
    keepalive_requests 2000000000;
    keepalive_time 1d;
    server { listen 127.0.0.1:$port; root html; }
}
""")


def run(bench: Bench) -> None:
    bench.require("nginx", "taskset")
    folder = bench.processes.folder
    (folder / "html").mkdir()
    (folder / "html/page").write_text(f"<html>{PAGE_END:>4090}")
    servers, load = [], Meters(bench.processes)
    with server_environment(bench) as env:
        for cpu in two_cpus():
            port = free_port()
            (folder / f"{port}.conf").write_text(SETTINGS.substitute(port=port))
            servers.append(bench.processes.start(*pinned(cpu), "nginx", "-p", folder, "-c", f"{port}.conf", env=env))
            wait_for_port(servers[-1], port)
            load.start(cpu, "closed_loop", port, CONNECTIONS, REQUEST, "HTTP/1.1 200 ", PAGE_END)
        compare(bench, servers, load, "ngx_process_events_and_timers")
