"""echo.py MILLISECONDS: an asyncio server and its one client. asyncio takes a buffer of 256 KiB for each read."""

import asyncio
import sys
import time


class Echo(asyncio.Protocol):
    """At both ends, so that one message goes back and forth."""

    reads = 0
    bytes_asked_for = 0

    def connection_made(self, transport):
        self.transport = transport

    def data_received(self, data):
        Echo.reads += 1
        Echo.bytes_asked_for += self.transport.max_size
        self.transport.write(data)


async def main():
    loop = asyncio.get_running_loop()
    server = await loop.create_server(Echo, "127.0.0.1", 0)
    client, _ = await loop.create_connection(Echo, *server.sockets[0].getsockname())
    start_ns, start_cpu_ns = time.monotonic_ns(), time.process_time_ns()
    client.write(b"x")
    await asyncio.sleep(int(sys.argv[1]) / 1000)
    client.abort()
    print("wall_ns", time.monotonic_ns() - start_ns)
    print("cpu_ns", time.process_time_ns() - start_cpu_ns)
    print("requests", Echo.reads // 2)
    print("bytes", Echo.bytes_asked_for)


asyncio.run(main())
