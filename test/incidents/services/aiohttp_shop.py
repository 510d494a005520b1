"""A shop in aiohttp, with idle consumers and a periodic job. Each route has one fault when FAULTY is 1."""

import asyncio
import json
import os

import aiohttp
from aiohttp import web

FAULTY = os.environ["FAULTY"] == "1"
ORDERS = [{"id": n, "lines": list(range(10))} for n in range(30_000 if FAULTY else 100)]


async def consume(queue):
    while True:
        await queue.get()


async def heartbeat():
    while True:
        await asyncio.sleep(0.2)


def build_export():
    return json.dumps(ORDERS, indent=1)


async def fetch_rates(app):
    async with app["session"].get(f"http://127.0.0.1:{os.environ['BACKEND']}/") as reply:
        return await reply.json()


async def health(request):
    return web.json_response({})


async def export(request):
    return web.json_response({"bytes": len(build_export())})


async def quote(request):
    return web.json_response(await fetch_rates(request.app))


async def start(app):
    queue = asyncio.Queue()
    app["session"] = aiohttp.ClientSession()
    app["tasks"] = [asyncio.create_task(job) for job in [heartbeat(), *(consume(queue) for _ in range(20))]]


application = web.Application()
application.on_startup.append(start)
application.add_routes([web.get("/health", health), web.get("/export", export), web.get("/quote", quote)])
web.run_app(application, host="127.0.0.1", port=int(os.environ["PORT"]))
